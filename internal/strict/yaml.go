package strict

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const quoteTemplates = `quote a value that starts with {{, as in "{{.DiskGb}}Gi"`

var (
	unquotedTemplate = regexp.MustCompile(`(?m)(:|^ *-) +\{\{`)
	indentedByTab    = regexp.MustCompile(`(?m)^ *\t`)

	kindOfTag = map[yaml.Kind]map[string]Kind{
		yaml.ScalarNode:   {"!!null": Null, "!!bool": Bool, "!!int": Number, "!!float": Number, "!!str": Text, "!!timestamp": Text, "!!merge": Text},
		yaml.SequenceNode: {"!!seq": List},
		yaml.MappingNode:  {"!!map": Map},
	}
)

func (b *builder) parseYAML(text string) *Node {
	if len(text) > maxYAMLBytes {
		b.fail(fmt.Errorf("the document is %d bytes long, and the limit for YAML is %d", len(text), maxYAMLBytes))
	}
	root := &Node{}
	for documents := yaml.NewDecoder(strings.NewReader(text)); b.err == nil; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			b.fail(yamlError(err, text))
		} else if next := b.fromYAML(document.Content[0], 0); root.Kind == Null {
			root = next
		} else if next.Kind != Null { // A trailing "---" is no second document.
			b.failOn(document.Line, secondDocument)
		}
	}
	return root
}

// yamlError adds the likely way out to the parser's terse message.
func yamlError(err error, text string) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.HasPrefix(message, "unknown anchor"):
		// The parser's message repeats the value, which may be a password.
		message = "an alias names no anchor; quote a value that starts with *"
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		message = "it is inside a Markdown code fence; remove the lines that start with ```"
	case strings.ContainsRune(text, '\u00A0'):
		message += "; look for a no-break space (U+00A0), as copying from a web page leaves"
	case indentedByTab.MatchString(text):
		message += "; indent with spaces, not tabs"
	case unquotedTemplate.MatchString(text):
		message += "; " + quoteTemplates
	case strings.Contains(message, "mapping values are not allowed"):
		message += `; check the indentation, and quote a value that holds ": "`
	}
	return errors.New("this is not valid YAML: " + message)
}

func (b *builder) fromYAML(source *yaml.Node, depth int) *Node {
	if b.err != nil {
		return &Node{}
	}
	source = cmp.Or(source.Alias, source)
	kind, known := kindOfTag[source.Kind][source.ShortTag()]
	if !known {
		b.failOn(source.Line, "this YAML tag is not supported; quote a value that starts with ! to keep it as text")
	}
	node := b.node(kind, source.Value, source.Line, depth)
	if kind == Map {
		node.Children = b.entries(source, depth+1)
		return node
	}
	for _, item := range source.Content {
		node.Children = append(node.Children, b.fromYAML(item, depth+1))
	}
	return node
}

// entries applies merge keys: a map's own entries win, then those of the earlier source.
func (b *builder) entries(source *yaml.Node, depth int) []*Node {
	own := &Node{Kind: Map}
	maps := []*Node{own}
	for pair := range slices.Chunk(source.Content, 2) {
		key, child := b.fromYAML(pair[0], depth), b.fromYAML(pair[1], depth)
		child.Key, child.Line = key.Text, key.Line
		switch {
		case !key.scalar():
			b.failOn(pair[0].Line, "a key must be text; "+quoteTemplates)
		case pair[0].ShortTag() != "!!merge":
			own.Children = append(own.Children, child)
		case child.Kind == List:
			maps = append(maps, child.Children...)
		default:
			maps = append(maps, child)
		}
	}
	var entries []*Node
	winner := map[string]*Node{}
	for _, m := range maps {
		if m.Kind != Map {
			b.failOn(source.Line, "<< needs a map, or a list of maps")
		}
		for _, child := range m.Children {
			if winner[child.Key] = cmp.Or(winner[child.Key], m); winner[child.Key] == m {
				entries = append(entries, child)
			}
		}
	}
	return entries
}
