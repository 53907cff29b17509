package tree

import (
	"fmt"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/stowage-dev/stowage/internal/runner/paths"
)

var (
	// doubleStar splits a name around its first ** that is not escaped.
	doubleStar = regexp.MustCompile(`(?s)^((?:\\.|[^\\])*?)\*\*+(.*)$`)
	// bracket finds a bracket, a brace or an escaped character.
	bracket = regexp.MustCompile(`(?s)\\.|[][{}]`)
)

// Glob yields the paths that match an absolute pattern, by the rules of a
// shell with braces, where ** also matches slashes. A real name that holds
// brackets or braces comes first. No path is yielded twice, or after a
// directory that holds it. Glob yields an error for each directory that it
// cannot read, and goes on.
func (t *Tree) Glob(text string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		s := search{tree: t, yield: yield, compiled: map[string]*regexp.Regexp{}}
		if strings.ContainsAny(text, "[{") || strings.Contains(text, "**") {
			s.seen = map[string]bool{}
		}
		s.enter("/", path.Clean(text), nil)
		if s.malformed != nil && !s.matched {
			s.fail(s.malformed)
		}
	}
}

type search struct {
	tree     *Tree
	yield    func(string, error) bool
	compiled map[string]*regexp.Regexp
	// seen is nil if the pattern has only one way to reach each path.
	seen map[string]bool
	// malformed is an error only if nothing matches: a[9-1]* may be a real name's start.
	malformed        error
	matched, stopped bool
}

// visit is a directory that a search has reached.
type visit struct {
	name  string
	place Place
	// trail is where each directory on the way really is, this one included.
	trail []string
}

func (s *search) fail(err error) {
	if !s.stopped && !Absent(err) && !Unreadable(err) {
		s.stopped = !s.yield("", err)
	}
}

// enter goes on with the rest of a pattern from a path that has matched so far.
func (s *search) enter(name, rest string, trail []string) {
	for above := name; above != "/"; above = path.Dir(above) {
		if s.seen[above] {
			return
		}
	}
	switch {
	case s.stopped:
	case rest == "":
		if s.seen != nil {
			s.seen[name] = true
		}
		s.matched, s.stopped = true, !s.yield(name, nil)
	default:
		place, err := s.tree.Locate(name)
		if err != nil {
			s.fail(err)
			return
		}
		s.match(visit{name: name, place: place, trail: append(slices.Clip(trail), place.Path)}, rest)
	}
}

// match takes the first component of a pattern.
func (s *search) match(dir visit, text string) {
	text = strings.TrimLeft(text, "/")
	first, rest, _ := strings.Cut(text, "/")
	if strings.ContainsAny(first, "*?") {
		if quoted := quoteBrackets(first); quoted != first {
			s.match(dir, quoted+"/"+rest)
		}
	} else if strings.ContainsAny(first, "[{") || !strings.Contains(first, `\`) {
		_, err := dir.place.Child(first).Lstat()
		if err == nil {
			s.enter(path.Join(dir.name, first), rest, dir.trail)
			return
		}
		if !strings.ContainsAny(first, "[{") {
			s.fail(err)
			return
		}
	}
	if s.matchBraces(dir, text) {
		return
	}
	switch around := doubleStar.FindStringSubmatch(first); {
	case around == nil:
		s.matchNames(dir, first, rest)
	case around[1] != "":
		s.match(dir, around[1]+"*"+around[2]+"/"+rest)
		s.match(dir, around[1]+"*/**/*"+around[2]+"/"+rest)
	case around[2] != "" || rest == "":
		s.matchBelow(dir, "*"+around[2]+"/"+rest)
	default:
		s.matchBelow(dir, rest)
	}
}

// matchBraces tries each alternative of the first component, if it has any.
func (s *search) matchBraces(dir visit, text string) bool {
	head := text[:bracesEnd(text)]
	word := &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: head}}}
	syntax.SplitBraces(word)
	for alternative, err := range expand.BracesSeq(nil, word) {
		switch {
		case err != nil:
			s.fail(fmt.Errorf("the pattern %q: %w", head, err))
		case alternative.Lit() == head:
			return false
		default:
			s.match(dir, alternative.Lit()+text[len(head):])
		}
	}
	return true
}

func (s *search) matchNames(dir visit, first, rest string) {
	expression := s.compile(first)
	if expression == nil {
		return
	}
	// Only a literal dot matches a leading one.
	dotted := strings.HasPrefix(strings.TrimPrefix(first, `\`), ".")
	for name := range s.names(dir) {
		if (dotted || name[0] != '.') && expression.MatchString(name) {
			s.enter(path.Join(dir.name, name), rest, dir.trail)
		}
	}
}

// matchBelow matches a pattern in a directory and in each one below it.
func (s *search) matchBelow(dir visit, text string) {
	s.match(dir, text)
	for name := range s.names(dir) {
		if name[0] != '.' && s.leadsDown(dir, name) {
			s.enter(path.Join(dir.name, name), "**/"+text, dir.trail)
		}
	}
}

// leadsDown reports whether an entry may be a directory, and closes no loop.
func (s *search) leadsDown(dir visit, name string) bool {
	place := dir.place.Child(name)
	info, err := place.Lstat()
	if err == nil && info.Mode().Type() != fs.ModeSymlink {
		return info.IsDir()
	}
	if place, err = s.tree.Locate(place.Path); err != nil {
		s.fail(err)
		return false
	}
	return !slices.ContainsFunc(dir.trail, func(above string) bool { return paths.Within(place.Path, above) })
}

func (s *search) names(dir visit) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name, err := range dir.place.Names() {
			if err != nil {
				s.fail(err)
			} else if s.stopped || !yield(name) {
				return
			}
		}
	}
}

// compile returns nil for a malformed component.
func (s *search) compile(component string) *regexp.Regexp {
	compiled, known := s.compiled[component]
	if known {
		return compiled
	}
	expression, err := pattern.Regexp(component, pattern.EntireString)
	if err == nil {
		compiled, err = regexp.Compile(expression)
	}
	if err != nil {
		s.malformed = fmt.Errorf("the pattern %q is malformed: %w", component, err)
	}
	s.compiled[component] = compiled
	return compiled
}

// quoteBrackets escapes the brackets and braces of a component that opens any.
func quoteBrackets(component string) string {
	if !strings.ContainsAny(component, "[{") {
		return component
	}
	return bracket.ReplaceAllStringFunc(component, func(found string) string { return `\` + strings.TrimPrefix(found, `\`) })
}

// bracesEnd returns where the first component ends, if no slash between braces ends it.
func bracesEnd(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			depth = max(0, depth-1)
		case '/':
			if depth == 0 {
				return i
			}
		}
	}
	if depth > 0 {
		return strings.Index(text+"/", "/")
	}
	return len(text)
}
