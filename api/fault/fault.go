// Package fault describes what is wrong with a document that a person wrote.
// A reader collects every fault before it refuses, so one round of edits is
// enough.
package fault

import (
	"fmt"
	"slices"
	"strings"
)

// Limit is the number of faults that a List keeps.
const Limit = 100

// Path locates a field, such as "executors[0].image". The empty Path is the
// whole document.
type Path string

// Field returns the path of a field or map entry of p.
func (p Path) Field(name string) Path {
	if p == "" {
		return Path(name)
	}
	return p + "." + Path(name)
}

// Index returns the path of an element of the list at p.
func (p Path) Index(i int) Path {
	return Path(fmt.Sprintf("%s[%d]", p, i))
}

// Fault is one thing that is wrong, and where.
type Fault struct {
	Path    Path   `json:"field,omitempty"`
	Message string `json:"message"`
}

// String returns "path: message".
func (f Fault) String() string {
	if f.Path == "" {
		return f.Message
	}
	return string(f.Path) + ": " + f.Message
}

// List is an error made of faults. Find it with errors.As.
type List []Fault //nolint:errname // It is a list first, and an error only when it is not empty.

// Add records a fault, unless the list has it already or is full.
func (l *List) Add(path Path, format string, args ...any) {
	l.Merge(List{{Path: path, Message: fmt.Sprintf(format, args...)}})
}

// Merge records each fault of other as Add does.
func (l *List) Merge(other List) {
	for _, f := range other {
		if len(*l) < Limit && !slices.Contains(*l, f) {
			*l = append(*l, f)
		}
	}
}

// Err returns the list as an error, or nil when it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

// Error lists the faults, one on each line.
func (l List) Error() string {
	lines := make([]string, len(l))
	for i, f := range l {
		lines[i] = f.String()
	}
	if len(l) == Limit {
		lines = append(lines, fmt.Sprintf("(only the first %d faults are shown)", Limit))
	}
	return strings.Join(lines, "\n")
}
