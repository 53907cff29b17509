package strict

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Fold returns the form in which AnyCase compares keys.
func Fold(key string) string {
	return strings.ToLower(strings.ReplaceAll(key, "_", ""))
}

// field is a struct field as encoding/json sees it.
type field struct {
	name, folded string
	index        []int
}

// fieldsOf lists embedded fields last, so that an outer field of the same name is found first.
func fieldsOf(t reflect.Type, prefix []int) []field {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var own, embedded []field
	for f := range t.Fields() {
		index := slices.Concat(prefix, f.Index)
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.Anonymous && name == "" {
			embedded = append(embedded, fieldsOf(f.Type, index)...)
		} else if name = cmp.Or(name, f.Name); f.IsExported() && name != "-" {
			own = append(own, field{name, Fold(name), index})
		}
	}
	return append(own, embedded...)
}

// in returns the field of v. An embedded pointer on the way is replaced by a
// copy, since another value may share it.
func (f field) in(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			private := reflect.New(v.Type().Elem())
			if !v.IsNil() {
				private.Elem().Set(v.Elem())
			}
			v.Set(private)
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}
