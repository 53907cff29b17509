package strict

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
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
	faults  fault.List
}

func newDecoder(opts []Option) *decoder {
	d := &decoder{
		exact:   map[reflect.Type]bool{},
		prepare: map[reflect.Type]func(*Node) (*Node, error){},
		special: map[specialKey]func(*Node) string{},
	}
	for _, opt := range opts {
		opt(d)
	}
	return d
}

func (d *decoder) fail(n *Node, at fault.Path, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if at == "" {
		message = "the document " + message
	}
	if n.Line > 0 {
		message += fmt.Sprintf(" (line %d)", n.Line)
	}
	d.faults.Add(at, "%s", message)
}

func (d *decoder) value(n *Node, at fault.Path, v reflect.Value) {
	if n = d.prepared(n, at, v.Type()); n == nil || n.Kind == Null || len(d.faults) == fault.Limit {
		return
	}
	if d.anyCase && d.exact[v.Type()] {
		d.anyCase = false
		defer func() { d.anyCase = true }()
	}
	switch target := v.Addr().Interface().(type) {
	case **Node:
		*target = n
		return
	case json.Unmarshaler, encoding.TextUnmarshaler, *[]byte, *any:
		d.opaque(n, at, v)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, at, v.Elem())
	case reflect.Struct:
		d.object(n, at, v)
	case reflect.Map:
		d.dictionary(n, at, v)
	case reflect.Slice:
		d.list(n, at, v)
	default:
		if err := setScalar(n, at, v); err != nil {
			d.fail(n, at, "%v", err)
		}
	}
}

func (d *decoder) prepared(n *Node, at fault.Path, t reflect.Type) *Node {
	rewrite := d.prepare[t]
	if rewrite == nil || n == nil || n.Kind == Null {
		return n
	}
	rewritten, err := rewrite(n)
	if err != nil {
		d.fail(n, at, "%v", err)
		return nil
	}
	return rewritten
}

func (d *decoder) object(n *Node, at fault.Path, v reflect.Value) {
	if n.Kind != Map {
		d.fail(n, at, "must be a map of keys and values, not %s", n.Kind)
		return
	}
	known, seen := fieldsOf(v.Type()), map[string]bool{}
	for _, child := range n.Children {
		if len(d.faults) == fault.Limit {
			return
		}
		if objection := d.special[specialKey{v.Type(), Fold(child.Key)}]; objection != nil {
			if message := objection(child); message != "" {
				d.fail(child, at.Field(shown(child.Key)), "%s", message)
			}
		} else if f, found := known.find(child.Key, d.anyCase); !found {
			d.unknown(child, at, known.names())
		} else if d.first(seen, f.name, child, at) {
			d.value(child, at.Field(f.name), f.in(v))
		}
	}
}

func (d *decoder) unknown(n *Node, parent fault.Path, known []string) {
	advice := Suggest(n.Key, known)
	if advice == "" && len(known) > 0 && len(known) <= maxListedKeys {
		advice = "; the keys here are " + strings.Join(known, ", ")
	}
	d.fail(n, parent.Field(shown(n.Key)), "is an unknown key%s", advice)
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
	if n.Kind != Map {
		d.fail(n, at, "must be a map of keys and values, not %s", n.Kind)
		return
	}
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
	if n.Kind != List {
		d.fail(n, at, "must be a list such as [a, b], not %s", n.Kind)
		return
	}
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
