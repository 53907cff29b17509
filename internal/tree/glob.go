package tree

import (
	"fmt"
	"iter"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Glob yields the paths that match an absolute pattern, by the rules of a
// POSIX shell. It yields an error for each directory that it cannot read, and
// goes on.
func (t *Tree) Glob(pattern string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var parts []component
		for text := range strings.SplitSeq(strings.TrimPrefix(path.Clean(pattern), "/"), "/") {
			part, err := compile(text)
			if err != nil {
				yield("", err)
				return
			}
			parts = append(parts, part)
		}
		t.glob("/", parts, yield)
	}
}

func (t *Tree) glob(dir string, parts []component, yield func(string, error) bool) bool {
	if len(parts) == 0 {
		return yield(dir, nil)
	}
	for name, err := range t.matches(dir, parts[0]) {
		switch {
		case Absent(err) || Unreadable(err):
		case err != nil:
			return yield("", err)
		case !t.glob(path.Join(dir, name), parts[1:], yield):
			return false
		}
	}
	return true
}

func (t *Tree) matches(dir string, part component) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		place, err := t.Locate(dir)
		switch {
		case err != nil:
			yield("", err)
		case part.pattern == nil:
			_, err := place.Child(part.text).Lstat()
			yield(part.text, err)
		default:
			for name, err := range place.Names() {
				if (err != nil || part.match(name)) && !yield(name, err) {
					return
				}
			}
		}
	}
}

// component is the part of a pattern between two slashes.
type component struct {
	text string
	// pattern is nil when text has no special character.
	pattern *regexp.Regexp
}

func (c component) match(name string) bool {
	// Only a literal dot matches a leading one.
	if strings.HasPrefix(name, ".") && !strings.HasPrefix(strings.TrimPrefix(c.text, `\`), ".") {
		return false
	}
	return c.pattern.MatchString(name)
}

// compile translates to a regular expression, because path.Match knows
// neither [!x] nor [:alpha:], and refuses a bracket that is never closed.
func compile(text string) (component, error) {
	if !strings.ContainsAny(text, `*?[\`) {
		return component{text: text}, nil
	}
	var expression strings.Builder
	for rest := text; rest != ""; {
		var piece string
		switch class, after, closed := bracket(rest); {
		case closed:
			piece, rest = class, after
		case rest[0] == '*':
			piece, rest = ".*", rest[1:]
		case rest[0] == '?':
			piece, rest = ".", rest[1:]
		default:
			piece, rest = literal(rest)
		}
		expression.WriteString(piece)
	}
	pattern, err := regexp.Compile("(?s)^" + expression.String() + "$")
	if err != nil {
		return component{}, fmt.Errorf("the pattern %q has a reversed range or an unknown class", text)
	}
	return component{text: text, pattern: pattern}, nil
}

// bracket translates the bracket expression that text starts with, if any.
func bracket(text string) (class, rest string, closed bool) {
	rest, ok := strings.CutPrefix(text, "[")
	if !ok {
		return "", "", false
	}
	class = "["
	if strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "^") {
		class, rest = "[^", rest[1:]
	}
	for first := true; rest != ""; first = false {
		var piece string
		switch end := strings.Index(rest, ":]"); {
		case rest[0] == ']' && !first:
			return class + "]", rest[1:], true
		case strings.HasPrefix(rest, "[:") && end > 1:
			piece, rest = rest[:end+2], rest[end+2:]
		case rest[0] == '-':
			piece, rest = "-", rest[1:]
		default:
			piece, rest = literal(rest)
		}
		class += piece
	}
	return "", "", false
}

// literal translates the first character of text, which may be escaped.
func literal(text string) (piece, rest string) {
	if len(text) > 1 && text[0] == '\\' {
		text = text[1:]
	}
	r, size := utf8.DecodeRuneInString(text)
	return fmt.Sprintf(`\x{%x}`, r), text[size:]
}
