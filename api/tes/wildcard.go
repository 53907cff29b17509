package tes

import (
	"path"
	"strings"
)

// Wildcard reports whether Path is a pattern. A bracket or a brace counts only
// beside a PathPrefix, because ordinary file names hold those too.
func (out Output) Wildcard() bool {
	return strings.ContainsAny(out.Path, "*?") || (out.PathPrefix != "" && strings.ContainsAny(out.Path, "[{"))
}

// Dir returns the deepest directory that is sure to hold the whole output.
func (out Output) Dir() string {
	clean := path.Clean(out.Path)
	switch {
	case out.Wildcard():
		return path.Dir(clean[:strings.IndexAny(clean+"*", `*?[{\`)] + "x")
	case out.Type == Directory:
		return clean
	default:
		return path.Dir(clean)
	}
}
