package strict

import (
	"encoding/json"
	"reflect"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/fault"
)

// examples replace the errors of types whose own speak of Go, not of the document.
var examples = map[reflect.Type]string{
	reflect.TypeFor[resource.Quantity](): `a quantity such as "500m" or "20Gi"`,
	reflect.TypeFor[metav1.Duration]():   `a duration with a unit, such as "30s" or "5m"`,
	reflect.TypeFor[metav1.Time]():       `a time such as "2030-01-31T12:00:00Z"`,
	reflect.TypeFor[time.Time]():         `a time such as "2030-01-31T12:00:00Z"`,
}

// hugeQuantity matches what resource.ParseQuantity could take minutes to expand.
var hugeQuantity = regexp.MustCompile(`[eE][-+]?\d{4}|\d{100}`)

// opaque reads a type that decodes itself, by way of JSON.
func (d *decoder) opaque(n *Node, at fault.Path, v reflect.Value) {
	target := reflect.New(v.Type())
	example, explained := examples[v.Type()]
	if explained && hugeQuantity.MatchString(n.Text) {
		d.fail(n, at, "%v", mustBe(example, n))
		return
	}
	switch err := json.Unmarshal(d.appendJSON(nil, n, at), target.Interface()); {
	case err == nil:
		v.Set(target.Elem())
	case explained:
		d.fail(n, at, "%v", mustBe(example, n))
	default:
		d.fail(n, at, "is not valid: %v", err)
	}
}

// appendJSON writes a scalar that JSON cannot spell, such as 010, as a string.
// So the result decodes to the same values as the document would have.
func (d *decoder) appendJSON(out []byte, n *Node, at fault.Path) []byte {
	switch {
	case n.Kind == Null:
		return append(out, "null"...)
	case n.Kind == List:
		out = append(out, '[')
		for i, child := range n.Children {
			out = d.appendJSON(separate(out, i), child, at.Index(i))
		}
		return append(out, ']')
	case n.Kind == Map:
		out = append(out, '{')
		seen := map[string]bool{}
		for i, child := range n.Children {
			if d.first(seen, child.Key, child, at) {
				out = append(appendString(separate(out, i), child.Key), ':')
				out = d.appendJSON(out, child, at.Field(shown(child.Key)))
			}
		}
		return append(out, '}')
	case n.Kind != Text && json.Valid([]byte(n.Text)):
		return append(out, n.Text...)
	default:
		return appendString(out, n.Text)
	}
}

func separate(out []byte, position int) []byte {
	if position > 0 {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // Every string can be marshalled.
	return append(out, quoted...)
}
