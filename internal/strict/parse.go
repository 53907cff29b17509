package strict

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
)

// The limits of a document. Values and text are counted with aliases expanded.
const (
	// MaxBytes bounds a document.
	MaxBytes = tes.MaxLargeTaskBytes
	// maxYAMLBytes is lower because the YAML parser builds its whole tree, at
	// up to 200 bytes for each byte read, before a value can be counted.
	maxYAMLBytes = 3 << 19
	maxValues    = 1 << 19
	maxDepth     = 100
)

const secondDocument = "a second document starts here; put each in a file of its own"

// ErrEmpty is the error for a document with nothing but blanks and comments.
var ErrEmpty = errors.New("the document is empty")

// Parse reads the syntax of one JSON or YAML document.
func Parse(data []byte) (*Node, error) {
	text, err := Normalize(data)
	if err != nil {
		return nil, err
	}
	b := builder{numbered: strings.Contains(strings.TrimRight(text, "\n"), "\n")}
	parse := b.parseYAML
	if IsJSON(text) {
		parse = b.parseJSON
	}
	switch root := parse(text); {
	case b.err != nil:
		return nil, b.err
	case root.Kind == Null:
		return nil, ErrEmpty
	default:
		return root, nil
	}
}

// builder makes a document's nodes, and holds it to the limits.
type builder struct {
	numbered      bool
	values, bytes int
	// err is the first error. Once it is set, a parser must go no deeper.
	err error
}

func (b *builder) fail(err error) { b.err = cmp.Or(b.err, err) }

func (b *builder) failOn(line int, message string) { b.fail(fmt.Errorf("line %d: %s", line, message)) }

func (b *builder) node(kind Kind, text string, line, depth int) *Node {
	b.values++
	b.bytes += len(text)
	switch {
	case depth > maxDepth:
		b.failOn(line, fmt.Sprintf("values are nested more than %d deep, or an alias contains itself", maxDepth))
	case b.values > maxValues || b.bytes > MaxBytes:
		b.fail(fmt.Errorf("the document is too large: with any aliases expanded, the limits are %d values and %d bytes", maxValues, MaxBytes))
	case !b.numbered:
		line = 0
	}
	return &Node{Kind: kind, Text: text, Line: line}
}
