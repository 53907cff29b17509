package strict

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/clip"
)

// maxListedKeys is the most keys worth listing beside an unknown one.
const maxListedKeys = 12

type decoder struct {
	root    fault.Path
	anyCase bool
	exact   map[reflect.Type]bool
	prepare map[reflect.Type]func(*Node) (*Node, error)
	special map[specialKey]func(*Node) string
	fields  map[reflect.Type][]field
	faults  fault.List
}

func newDecoder(opts []Option) *decoder {
	d := &decoder{
		exact:   map[reflect.Type]bool{},
		prepare: map[reflect.Type]func(*Node) (*Node, error){},
		special: map[specialKey]func(*Node) string{},
		fields:  map[reflect.Type][]field{},
	}
	for _, opt := range opts {
		opt(d)
	}
	return d
}

func (d *decoder) fail(n *Node, at fault.Path, message string) {
	if at == "" {
		message = "the document " + message
	}
	if n.Line > 0 {
		message += fmt.Sprintf(" (line %d)", n.Line)
	}
	d.faults.Add(at, "%s", message)
}

func (d *decoder) value(n *Node, at fault.Path, v reflect.Value) {
	if n == nil || n.Kind == Null || len(d.faults) == fault.Limit {
		return
	}
	if err := d.set(n, at, v); err != nil {
		d.fail(n, at, err.Error())
	}
}

// set returns the fault of n itself. Those of its children go to the list.
func (d *decoder) set(n *Node, at fault.Path, v reflect.Value) (err error) {
	if rewrite := d.prepare[v.Type()]; rewrite != nil {
		if n, err = rewrite(n); err != nil || n == nil || n.Kind == Null {
			return err
		}
	}
	if d.anyCase && d.exact[v.Type()] {
		d.anyCase = false
		defer func() { d.anyCase = true }()
	}
	switch target := v.Addr().Interface().(type) {
	case **Node:
		*target = n
		return nil
	case json.Unmarshaler, encoding.TextUnmarshaler, *[]byte, *any:
		return d.opaque(n, at, v)
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, at, v.Elem())
	case kind == reflect.Struct && n.Kind == Map:
		d.object(n, at, v)
	case kind == reflect.Map && n.Kind == Map:
		d.dictionary(n, at, v)
	case kind == reflect.Slice && n.Kind == List:
		d.list(n, at, v)
	case kind == reflect.Struct, kind == reflect.Map:
		return fmt.Errorf("must be a map of keys and values, not %s", n.Kind)
	case kind == reflect.Slice:
		return fmt.Errorf("must be a list such as [a, b], not %s", n.Kind)
	default:
		return setScalar(n, at, v)
	}
	return nil
}

func (d *decoder) object(n *Node, at fault.Path, v reflect.Value) {
	if d.fields[v.Type()] == nil {
		d.fields[v.Type()] = fieldsOf(v.Type(), nil)
	}
	known, seen := d.fields[v.Type()], map[string]bool{}
	for _, child := range n.Children {
		if len(d.faults) == fault.Limit {
			return
		}
		folded := Fold(child.Key)
		i := slices.IndexFunc(known, func(f field) bool { return f.name == child.Key || d.anyCase && f.folded == folded })
		if objection := d.special[specialKey{v.Type(), folded}]; objection != nil {
			if message := objection(child); message != "" {
				d.fail(child, at.Field(shown(child.Key)), message)
			}
		} else if i < 0 {
			d.fail(child, at.Field(shown(child.Key)), "is an unknown key"+advise(child.Key, known))
		} else if f := known[i]; d.first(seen, f.name, child, at) {
			d.value(child, at.Field(f.name), f.in(v))
		}
	}
}

func advise(unknown string, known []field) string {
	var names []string
	for _, f := range known {
		names = append(names, f.name)
	}
	advice := Suggest(unknown, names)
	if advice == "" && len(names) > 0 && len(names) <= maxListedKeys {
		return "; the keys here are " + strings.Join(names, ", ")
	}
	return advice
}

// first notes a key in seen, and reports a fault if it was there already.
func (d *decoder) first(seen map[string]bool, key string, n *Node, parent fault.Path) bool {
	if seen[key] {
		d.fail(n, parent.Field(shown(key)), "is a duplicate key; keep only one")
		return false
	}
	seen[key] = true
	return true
}

func (d *decoder) dictionary(n *Node, at fault.Path, v reflect.Value) {
	merged, seen := reflect.MakeMap(v.Type()), map[string]bool{}
	for key, value := range v.Seq2() {
		merged.SetMapIndex(key, value)
	}
	for _, child := range n.Children {
		if d.first(seen, child.Key, child, at) {
			value := reflect.New(v.Type().Elem()).Elem()
			d.value(child, at.Field(shown(child.Key)), value)
			merged.SetMapIndex(reflect.ValueOf(child.Key).Convert(v.Type().Key()), value)
		}
	}
	v.Set(merged)
}

// list leaves a zero value for an element that it cannot read, so that later
// checks count the elements as the document does.
func (d *decoder) list(n *Node, at fault.Path, v reflect.Value) {
	v.Set(reflect.MakeSlice(v.Type(), len(n.Children), len(n.Children)))
	for i, child := range n.Children {
		if child.Kind == Null {
			d.fail(child, at.Index(i), "is null; remove it, or quote it if it is meant as text")
		}
		d.value(child, at.Index(i), v.Index(i))
	}
}

// shown makes text from a document safe to put in a one-line message.
func shown(text string) string {
	const limit = 100
	text = clip.To(text, limit)
	if quoted := strconv.Quote(text); text == "" || quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}
