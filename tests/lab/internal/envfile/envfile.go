// Package envfile writes and reads a file of variables that a shell can source.
package envfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// A single-quoted word cannot hold a quote, so it is closed around one.
	escapedQuote = `'\''`
	// PATH is extended, not replaced: the shell that sources the file keeps its own.
	inheritedPath = `:"$PATH"`
)

// Format renders vars as one export a line. No value may hold a line break.
func Format(vars map[string]string) string {
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		word := "'" + strings.ReplaceAll(vars[name], "'", escapedQuote) + "'"
		if name == "PATH" {
			word += inheritedPath
		}
		fmt.Fprintf(&file, "export %s=%s\n", name, word)
	}
	return file.String()
}

// Parse is the inverse of Format.
func Parse(file string) (map[string]string, error) {
	vars := map[string]string{}
	for line := range strings.Lines(file) {
		line = strings.TrimSuffix(line, "\n")
		assignment, exported := strings.CutPrefix(strings.TrimSuffix(line, inheritedPath), "export ")
		name, value, opened := strings.Cut(assignment, "='")
		value, closed := strings.CutSuffix(value, "'")
		if !exported || !opened || !closed {
			return nil, fmt.Errorf("%q is not of the form export NAME='value'", line)
		}
		vars[name] = strings.ReplaceAll(value, escapedQuote, "'")
	}
	return vars, nil
}
