package strict

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const quoteTemplates = `quote a value that starts with {{, as in "{{.DiskGb}}Gi"`

var (
	unquotedTemplate = regexp.MustCompile(`(?m)(:|^ *-) +\{\{`)
	indentedByTab    = regexp.MustCompile(`(?m)^ *\t`)

	kindOfTag = map[string]Kind{
		"!!null": Null, "!!bool": Bool, "!!int": Number, "!!float": Number,
		"!!str": Text, "!!timestamp": Text, "!!merge": Text, "!!seq": List, "!!map": Map,
	}
)

func (b *builder) parseYAML(text string) (*Node, error) {
	if len(text) > maxYAMLBytes {
		return nil, fmt.Errorf("the document is %d bytes long, and the limit for YAML is %d", len(text), maxYAMLBytes)
	}
	root := &Node{}
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, yamlError(err, text)
		}
		switch next, err := b.fromYAML(document.Content[0], 0); {
		case err != nil:
			return nil, err
		case next.Kind == Null: // A leading or trailing "---" is no second document.
		case root.Kind != Null:
			return nil, onLine(document.Line, errSeveral)
		default:
			root = next
		}
	}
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

func (b *builder) fromYAML(source *yaml.Node, depth int) (*Node, error) {
	if source.Kind == yaml.AliasNode {
		source = source.Alias
	}
	kind, known := kindOfTag[source.ShortTag()]
	if collection := kind == List || kind == Map; !known || collection == (source.Kind == yaml.ScalarNode) ||
		(kind == Map) != (source.Kind == yaml.MappingNode) {
		return nil, onLine(source.Line, errors.New("this YAML tag is not supported; quote a value that starts with ! to keep it as text"))
	}
	node, err := b.node(kind, source.Value, source.Line, depth)
	if err != nil {
		return nil, err
	}
	if kind == Map {
		node.Children, err = b.entries(source.Content, depth+1)
		return node, err
	}
	for _, item := range source.Content {
		child, err := b.fromYAML(item, depth+1)
		if err != nil {
			return nil, err
		}
		node.Children = append(node.Children, child)
	}
	return node, nil
}

func (b *builder) entries(pairs []*yaml.Node, depth int) ([]*Node, error) {
	var own, merged []*Node
	for i := 0; i+1 < len(pairs); i += 2 {
		key, err := b.fromYAML(pairs[i], depth)
		if err != nil {
			return nil, err
		}
		if !key.scalar() {
			return nil, onLine(pairs[i].Line, errors.New("a key must be text; "+quoteTemplates))
		}
		child, err := b.fromYAML(pairs[i+1], depth)
		if err != nil {
			return nil, err
		}
		child.Key, child.Line = key.Text, key.Line
		switch {
		case pairs[i].ShortTag() != "!!merge":
			own = append(own, child)
		case child.Kind == List:
			merged = append(merged, child.Children...)
		default:
			merged = append(merged, child)
		}
	}
	if len(merged) == 0 {
		return own, nil
	}
	return inherit(own, merged, pairs[0].Line)
}

// inherit applies merge keys: a map's own entries win, then the earlier source.
func inherit(own, sources []*Node, line int) ([]*Node, error) {
	taken := map[string]bool{}
	for _, child := range own {
		taken[child.Key] = true
	}
	for _, source := range sources {
		if source.Kind != Map {
			return nil, onLine(line, errors.New("<< needs a map, or a list of maps"))
		}
		for _, child := range source.Children {
			if !taken[child.Key] {
				own = append(own, child)
			}
		}
		for _, child := range source.Children {
			taken[child.Key] = true
		}
	}
	return own, nil
}
