package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// IsJSON reports whether Parse takes normalized text for JSON, which it decides
// by the first key. Broken JSON is never retried as YAML, which would accept
// some of it with another meaning.
func IsJSON(text string) bool {
	var opened byte
	for i := 0; i < len(text); i++ {
		if length := commentLength(text[i:]); length > 0 {
			i += length - 1
			continue
		}
		switch c := text[i]; c {
		case ' ', '\t', '\n':
		case '[', '{':
			opened = c
		default:
			return opened != 0 && (c == '"' || c == '}' || c == ']')
		}
	}
	return opened != 0
}

// commentLength measures the comment that text starts with, if any.
func commentLength(text string) int {
	switch {
	case strings.HasPrefix(text, "#"), strings.HasPrefix(text, "//"):
		comment, _, _ := strings.Cut(text, "\n")
		return len(comment)
	case strings.HasPrefix(text, "/*"):
		if end := strings.Index(text[2:], "*/"); end >= 0 {
			return end + len("/**/")
		}
	}
	return 0
}

// standardJSON turns comments and trailing commas into spaces, so that every
// other byte keeps its line.
func standardJSON(text string) []byte {
	out := []byte(text)
	last, beforeLast := 0, 0 // The latest two bytes that count.
	for i := 0; i < len(out); i++ {
		if length := commentLength(text[i:]); length > 0 {
			blank(out[i : i+length])
			i += length - 1
			continue
		}
		switch out[i] {
		case ' ', '\t', '\n':
			continue
		case '/':
			return out // An unclosed comment, which the parser will point at.
		case '"':
			i = closingQuote(text, i)
		case '}', ']':
			if out[last] == ',' && out[beforeLast] != '[' && out[beforeLast] != '{' {
				out[last] = ' '
			}
		}
		last, beforeLast = i, last
	}
	return out
}

func blank(text []byte) {
	for i, c := range text {
		if c != '\n' {
			text[i] = ' '
		}
	}
}

func closingQuote(text string, opening int) int {
	i := opening + 1
	for ; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i
}

// jsonParser reads tokens, since json.Unmarshal keeps neither lines nor repeated keys.
type jsonParser struct {
	*builder
	data    []byte
	tokens  *json.Decoder
	offset  int64
	current int // The line at offset.
}

func (b *builder) parseJSON(text string) (*Node, error) {
	data := standardJSON(text)
	p := jsonParser{builder: b, data: data, tokens: json.NewDecoder(bytes.NewReader(data)), current: 1}
	p.tokens.UseNumber()
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	rest := bytes.TrimLeft(data[p.offset:], " \t\n")
	switch line := 1 + bytes.Count(data[:len(data)-len(rest)], []byte("\n")); {
	case len(rest) == 0:
		return root, nil
	case rest[0] == '{' || bytes.HasPrefix(rest, []byte("---")):
		return nil, onLine(line, errSeveral)
	default:
		return nil, onLine(line, errors.New("there is text after the end of the JSON document"))
	}
}

func (p *jsonParser) next() (json.Token, error) {
	token, err := p.tokens.Token()
	end := p.tokens.InputOffset()
	p.current += bytes.Count(p.data[p.offset:end], []byte("\n"))
	p.offset = end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the JSON ends too early; a closing quote, bracket or brace is missing")
	case err != nil:
		return nil, onLine(p.current, fmt.Errorf("this is not valid JSON: %w", err))
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*Node, error) {
	token, err := p.next()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return p.collection(Map, depth)
		}
		return p.collection(List, depth)
	case string:
		return p.node(Text, token, p.current, depth)
	case json.Number:
		return p.node(Number, token.String(), p.current, depth)
	case bool:
		return p.node(Bool, strconv.FormatBool(token), p.current, depth)
	default:
		return p.node(Null, "", p.current, depth)
	}
}

func (p *jsonParser) collection(kind Kind, depth int) (*Node, error) {
	parent, err := p.node(kind, "", p.current, depth)
	if err != nil {
		return nil, err
	}
	for p.tokens.More() {
		var key json.Token
		if kind == Map {
			if key, err = p.next(); err != nil {
				return nil, err
			}
		}
		child, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		child.Key, _ = key.(string)
		parent.Children = append(parent.Children, child)
	}
	_, err = p.next()
	return parent, err
}
