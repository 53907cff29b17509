package tes

import (
	"path"
	"strings"
)

// Wildcard reports whether Path is a pattern. A bracket counts only beside a
// PathPrefix, because ordinary file names hold brackets too.
func (out Output) Wildcard() bool {
	return strings.ContainsAny(out.Path, "*?") || (out.PathPrefix != "" && strings.Contains(out.Path, "["))
}

// Dir returns the deepest directory that is sure to hold the whole output.
func (out Output) Dir() string {
	clean := path.Clean(out.Path)
	switch {
	case out.Wildcard():
		return path.Dir(clean[:strings.IndexAny(clean+"*", `*?[\`)] + "x")
	case out.Type == Directory:
		return clean
	default:
		return path.Dir(clean)
	}
}
