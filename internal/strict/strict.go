// Package strict reads JSON and YAML documents that people wrote. It forgives
// what cannot change the meaning (encodings, line ends, comments, quotes
// around a number) and refuses what could (unknown or repeated keys, a value
// of the wrong kind). It reports every fault by field path, and still fills in
// what is valid, so that later checks can add theirs to the same list.
package strict

import (
	"reflect"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/api/fault"
)

// Decode reads a document into a value by its json tags. See DecodeNode.
func Decode[T any](data []byte, into *T, opts ...Option) fault.List {
	root, err := Parse(data)
	if err != nil {
		return fault.List{{Path: newDecoder(opts).root, Message: err.Error()}}
	}
	return DecodeNode(root, into, opts...)
}

// DecodeNode reads a parsed document over what into already holds: structs and
// maps merge, lists and pointers are replaced whole, and null changes nothing.
// It never writes to memory that into points at, so into may be a shallow copy.
// A field of type *Node receives its part of the document as it is.
func DecodeNode[T any](node *Node, into *T, opts ...Option) fault.List {
	d := newDecoder(opts)
	d.value(node, d.root, reflect.ValueOf(into).Elem())
	return d.faults
}

// Combine lists the faults of decoding, then those of later checks. It leaves
// out a later fault that only follows from a field that could not be read.
func Combine(decoding, later fault.List) fault.List {
	all := slices.Clone(decoding)
	for _, f := range later {
		if !slices.ContainsFunc(decoding, func(cause fault.Fault) bool { return explains(cause.Path, f.Path) }) {
			all.Merge(fault.List{f})
		}
	}
	return all
}

// explains reports whether later is the unread field, a part of it, or the
// list or object that directly holds it.
func explains(unread, later fault.Path) bool {
	if unread == "" {
		return true
	}
	if rest, ok := strings.CutPrefix(string(later), string(unread)); ok {
		return rest == "" || rest[0] == '.' || rest[0] == '['
	}
	parent := strings.LastIndexAny(string(unread), ".[")
	return parent > 0 && unread[:parent] == later
}
