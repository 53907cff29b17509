// Package paths compares slash-separated paths by whole components, so that
// /data never matches /database.
package paths

import (
	"path"
	"strings"
)

// Rel returns name relative to dir ("." for dir itself), and whether name is
// dir or lies below it. Both must be absolute.
func Rel(dir, name string) (string, bool) {
	dir, name = path.Clean(dir), path.Clean(name)
	if dir == name {
		return ".", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// Within reports whether name is dir or lies below it.
func Within(dir, name string) bool {
	_, within := Rel(dir, name)
	return within
}

// Overlap reports whether either path is within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// Descent lists the paths from the top-level directory of name down to name.
// It is empty for the root.
func Descent(name string) []string {
	name = path.Clean(name)
	var steps []string
	for i := 1; i < len(name); i++ {
		if name[i] == '/' {
			steps = append(steps, name[:i])
		}
	}
	if name != "/" {
		steps = append(steps, name)
	}
	return steps
}
