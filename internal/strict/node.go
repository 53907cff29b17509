package strict

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The limits of a document. Values and text are counted with aliases expanded.
const (
	// MaxBytes bounds a document.
	MaxBytes = 4 << 20
	// maxYAMLBytes is lower because the YAML parser builds its whole tree, at
	// up to 200 bytes for each byte read, before a value can be counted.
	maxYAMLBytes = 3 << 19
	maxValues    = 1 << 19
	maxDepth     = 100
)

// ErrEmpty is the error for a document with nothing but blanks and comments.
var ErrEmpty = errors.New("the document is empty")

var errSeveral = errors.New("a second document starts here; put each in a file of its own")

// Kind is what a Node looks like. A scalar's field decides what it means.
type Kind int

// The kinds of Node.
const (
	Null Kind = iota
	Bool
	Number
	Text
	List
	Map
)

// String names the kind as a message would.
func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "text", "a list", "a map"}[k]
}

// Node is one value of a document, with aliases and merge keys resolved.
type Node struct {
	Kind Kind
	// Text is a scalar as it was written, less its quotes and escapes.
	Text string
	// Key names a child of a Map.
	Key string
	// Line is where the value or its key starts, or 0 in a one-line document.
	Line     int
	Children []*Node
}

// Blank reports whether n holds nothing but null, false and empty text.
func (n *Node) Blank() bool {
	switch n.Kind {
	case Bool:
		return strings.EqualFold(n.Text, "false")
	case Number, Text:
		return n.Text == ""
	default:
		return !slices.ContainsFunc(n.Children, func(child *Node) bool { return !child.Blank() })
	}
}

func (n *Node) scalar() bool { return n.Kind != List && n.Kind != Map }

// Parse reads the syntax of one JSON or YAML document.
func Parse(data []byte) (*Node, error) {
	text, err := Normalize(data)
	if err != nil {
		return nil, err
	}
	b := builder{numbered: strings.Contains(strings.TrimRight(text, "\n"), "\n")}
	var root *Node
	if IsJSON(text) {
		root, err = b.parseJSON(text)
	} else {
		root, err = b.parseYAML(text)
	}
	if err == nil && root.Kind == Null {
		return nil, ErrEmpty
	}
	return root, err
}

// builder makes a document's nodes, and holds it to the limits.
type builder struct {
	numbered      bool
	values, bytes int
}

func (b *builder) node(kind Kind, text string, line, depth int) (*Node, error) {
	b.values++
	b.bytes += len(text)
	switch {
	case depth > maxDepth:
		return nil, onLine(line, fmt.Errorf("values are nested more than %d deep, or an alias contains itself", maxDepth))
	case b.values > maxValues || b.bytes > MaxBytes:
		return nil, fmt.Errorf("the document is too large: with any aliases expanded, the limits are %d values and %d bytes", maxValues, MaxBytes)
	}
	return &Node{Kind: kind, Text: text, Line: b.line(line)}, nil
}

func (b *builder) line(line int) int {
	if b.numbered {
		return line
	}
	return 0
}

func onLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }
