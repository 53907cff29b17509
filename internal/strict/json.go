package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/jsonc"
)

var (
	// stringOrComment matches all that can hold a #, whether or not it is closed.
	stringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|#.*|//.*|/\*(?s:.*?)(?:\*/|$)`)
	jsonStart       = regexp.MustCompile(`^\s*[\[{][\s\[{]*(["}\]]|$)`)
)

// IsJSON reports whether Parse takes normalized text for JSON, which it decides
// by the first key. Broken JSON is never retried as YAML, which would accept
// some of it with another meaning.
func IsJSON(text string) bool {
	return jsonStart.Match(jsonc.ToJSON(slashComments(text[:min(len(text), maxYAMLBytes)])))
}

// slashComments respells # comments, since jsonc knows only // and /* */.
func slashComments(text string) []byte {
	if !strings.Contains(text, "#") {
		return []byte(text)
	}
	return stringOrComment.ReplaceAllFunc([]byte(text), func(match []byte) []byte {
		if match[0] == '#' {
			return append([]byte(" //"), match...)
		}
		return match
	})
}

// jsonParser reads tokens, since json.Unmarshal keeps neither lines nor repeated keys.
type jsonParser struct {
	*builder
	// standard is written, with spaces in place of its comments and trailing commas.
	written, standard []byte
	tokens            *json.Decoder
	// line is that of offset, the end of the latest token.
	line   int
	offset int64
}

func (b *builder) parseJSON(text string) *Node {
	p := jsonParser{builder: b, written: slashComments(text), line: 1}
	p.standard = jsonc.ToJSON(p.written)
	p.tokens = json.NewDecoder(bytes.NewReader(p.standard))
	p.tokens.UseNumber()
	root := p.value(0)
	rest := p.after(p.standard)
	switch line := 1 + bytes.Count(bytes.TrimSuffix(p.standard, rest), []byte("\n")); {
	case bytes.HasPrefix(rest, []byte("{")), bytes.HasPrefix(rest, []byte("---")):
		b.failOn(line, secondDocument)
	case len(rest) > 0:
		b.failOn(line, "there is text after the end of the JSON document")
	}
	return root
}

// after returns what follows the latest token in text, less the blanks between.
func (p *jsonParser) after(text []byte) []byte {
	return bytes.TrimLeft(text[p.offset:], " \t\n")
}

func (p *jsonParser) next() json.Token {
	token, err := p.tokens.Token()
	end := p.tokens.InputOffset()
	p.line, p.offset = p.line+bytes.Count(p.standard[p.offset:end], []byte("\n")), end
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		p.fail(errors.New("the JSON ends too early; a closing quote, bracket or brace is missing"))
	} else if err != nil {
		p.failOn(p.line, "this is not valid JSON: "+err.Error())
	}
	return token
}

func (p *jsonParser) value(depth int) *Node {
	switch token := p.next().(type) {
	case json.Delim:
		if token == '{' {
			return p.collection(Map, depth)
		}
		return p.collection(List, depth)
	case string:
		return p.node(Text, token, p.line, depth)
	case json.Number:
		return p.node(Number, token.String(), p.line, depth)
	case bool:
		return p.node(Bool, strconv.FormatBool(token), p.line, depth)
	default:
		return p.node(Null, "", p.line, depth)
	}
}

func (p *jsonParser) collection(kind Kind, depth int) *Node {
	parent := p.node(kind, "", p.line, depth)
	if bytes.HasPrefix(p.after(p.written), []byte(",")) { // jsonc takes [,] for [].
		p.failOn(p.line, "this is not valid JSON: a value is missing before a comma")
	}
	for p.err == nil && p.tokens.More() {
		var key string
		if kind == Map {
			key, _ = p.next().(string)
		}
		child := p.value(depth + 1)
		child.Key = key
		parent.Children = append(parent.Children, child)
	}
	p.next() // The closing bracket.
	return parent
}
