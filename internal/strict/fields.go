package strict

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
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

type fields []field

var fieldsByType sync.Map

func fieldsOf(t reflect.Type) fields {
	if cached, ok := fieldsByType.Load(t); ok {
		return cached.(fields)
	}
	all := collectFields(t, nil)
	// The first match wins, so an outer field hides an embedded one.
	slices.SortStableFunc(all, func(a, b field) int { return cmp.Compare(len(a.index), len(b.index)) })
	fieldsByType.Store(t, all)
	return all
}

func collectFields(t reflect.Type, prefix []int) fields {
	var all fields
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		index := slices.Concat(prefix, f.Index)
		inner := f.Type
		if inner.Kind() == reflect.Pointer && f.IsExported() {
			inner = inner.Elem()
		}
		switch {
		case name == "-":
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			all = append(all, collectFields(inner, index)...)
		case f.IsExported():
			name = cmp.Or(name, f.Name)
			all = append(all, field{name: name, folded: Fold(name), index: index})
		}
	}
	return all
}

func (all fields) find(key string, anyCase bool) (field, bool) {
	i := slices.IndexFunc(all, func(f field) bool { return f.name == key })
	if i < 0 && anyCase {
		folded := Fold(key)
		i = slices.IndexFunc(all, func(f field) bool { return f.folded == folded })
	}
	if i < 0 {
		return field{}, false
	}
	return all[i], true
}

func (all fields) names() []string {
	names := make([]string, len(all))
	for i, f := range all {
		names[i] = f.name
	}
	return names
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
			v = private.Elem()
		}
		v = v.Field(i)
	}
	return v
}
