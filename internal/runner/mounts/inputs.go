package mounts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stowage-dev/stowage/api/tes"
)

// Copies take the node's own disk, so these bound each input that is copied into a container, and all of them.
const (
	MaxCopyBytes   = 64 << 20
	maxCopiedBytes = 512 << 20
)

// Large takes the sizes of a task's input files, by index, and returns those to mount so that the rest can be copied.
func Large(sizes map[int]int64) (large Set) {
	var total int64
	for _, i := range slices.SortedFunc(maps.Keys(sizes), func(a, b int) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), a-b) }) {
		if total += sizes[i]; sizes[i] > MaxCopyBytes || total > maxCopiedBytes {
			large.Add(i)
		}
	}
	return large
}

// Inputs is what only staging can tell of a task's inputs.
type Inputs struct {
	// Large holds the files that are too large to copy.
	Large Set `json:"large,omitempty"`
	// Mistyped holds the directories that are not typed as such, and the files that are.
	Mistyped Set `json:"mistyped,omitempty"`
}

// Has reports whether an input is in either set.
func (known Inputs) Has(input int) bool { return known.Large.Has(input) || known.Mistyped.Has(input) }

// Overlaps reports whether one of some inputs is.
func (known Inputs) Overlaps(inputs Set) bool {
	return known.Large.Overlaps(inputs) || known.Mistyped.Overlaps(inputs)
}

// Correct returns the task with each input's true type, and with the large ones streamable, which Choose mounts.
func (known Inputs) Correct(task tes.Task) *tes.Task {
	task.Inputs = slices.Clone(task.Inputs)
	for i := range task.Inputs {
		in := &task.Inputs[i]
		if known.Large.Has(i) {
			in.Streamable = true
		}
		if mistyped := known.Mistyped.Has(i); mistyped && in.Type == tes.Directory {
			in.Type = tes.File
		} else if mistyped {
			in.Type = tes.Directory
		}
	}
	return &task
}
