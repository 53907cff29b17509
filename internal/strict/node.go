package strict

import (
	"slices"
	"strings"
)

// Kind is what a Node looks like, as a message names it. A scalar's field decides what it means.
type Kind string

// The kinds of Node.
const (
	Null   Kind = ""
	Bool   Kind = "true or false"
	Number Kind = "a number"
	Text   Kind = "text"
	List   Kind = "a list"
	Map    Kind = "a map"
)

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
