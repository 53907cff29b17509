package funnel

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stowage-dev/stowage/internal/strict"
)

// These edit a YAML syntax tree, in which a map's Content alternates keys and values.

func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if strings.Contains(text, "{{") {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

func sequence(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items}
}

// position returns the index of a key in n.Content, or -1.
func position(n *yaml.Node, key string) int {
	if n != nil && n.Kind == yaml.MappingNode {
		for i := 0; i < len(n.Content); i += 2 {
			if strict.Fold(n.Content[i].Value) == strict.Fold(key) {
				return i
			}
		}
	}
	return -1
}

// lookup returns the value at the end of a path of keys, or nil.
func lookup(n *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		i := position(n, key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

func textAt(n *yaml.Node, path ...string) string {
	if value := lookup(n, path...); value != nil {
		return value.Value
	}
	return ""
}

// put sets the value at a path, and makes the maps on the way. A nil value changes nothing.
func put(n, value *yaml.Node, path ...string) {
	if value == nil {
		return
	}
	if len(path) > 1 {
		inner := lookup(n, path[0])
		if inner == nil || inner.Kind != yaml.MappingNode {
			inner = mapping()
		}
		put(inner, value, path[1:]...)
		value = inner
	}
	if i := position(n, path[0]); i >= 0 {
		n.Content[i+1] = value
	} else {
		n.Content = append(n.Content, scalar(path[0]), value)
	}
}

func remove(n *yaml.Node, key string) {
	if i := position(n, key); i >= 0 {
		n.Content = slices.Delete(n.Content, i, i+2)
	}
}

// replaceKeys puts one entry where the first of the old ones stood, under all their comments.
func replaceKeys(n *yaml.Node, old []string, key string, value *yaml.Node) {
	at := len(n.Content)
	var comments []string
	for _, name := range old {
		if i := position(n, name); i >= 0 {
			for _, part := range n.Content[i : i+2] {
				comments = append(comments, part.HeadComment, part.LineComment, part.FootComment)
			}
			at = min(at, i)
			remove(n, name)
		}
	}
	heading := scalar(key)
	heading.HeadComment = strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
	n.Content = slices.Insert(n.Content, at, heading, value)
}
