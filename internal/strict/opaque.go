package strict

import (
	"bytes"
	"encoding/json"
	"fmt"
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
func (d *decoder) opaque(n *Node, at fault.Path, v reflect.Value) error {
	target := reflect.New(v.Type())
	example, explained := examples[v.Type()]
	if explained && hugeQuantity.MatchString(n.Text) {
		return mustBe(example, n)
	}
	if err := json.Unmarshal(d.appendJSON(nil, n, at), target.Interface()); err != nil && explained {
		return mustBe(example, n)
	} else if err != nil {
		return fmt.Errorf("is not valid: %w", err)
	}
	v.Set(target.Elem())
	return nil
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
			out = append(d.appendJSON(out, child, at.Index(i)), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case n.Kind == Map:
		out = append(out, '{')
		seen := map[string]bool{}
		for _, child := range n.Children {
			if d.first(seen, child.Key, child, at) {
				out = append(appendString(out, child.Key), ':')
				out = append(d.appendJSON(out, child, at.Field(shown(child.Key))), ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case n.Kind != Text && json.Valid([]byte(n.Text)):
		return append(out, n.Text...)
	default:
		return appendString(out, n.Text)
	}
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // Every string can be marshalled.
	return append(out, quoted...)
}
