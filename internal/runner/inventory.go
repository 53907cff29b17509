package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// inventory lists as many stored files as a Report holds, and counts them all.
// It is safe for concurrent use.
type inventory struct {
	mu           sync.Mutex
	listed       []tes.OutputFileLog
	listedBytes  int
	files, bytes int64
}

func (v *inventory) add(file tes.OutputFileLog, size int64) {
	file.SizeBytes = strconv.FormatInt(size, 10)
	cost := protocol.ListedBytes(file)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.files++
	v.bytes += size
	if v.listedBytes+cost <= protocol.MaxOutputListBytes {
		v.listed = append(v.listed, file)
		v.listedBytes += cost
	}
}

func (v *inventory) report(notes []string) protocol.Report {
	slices.SortFunc(v.listed, func(a, b tes.OutputFileLog) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.URL, b.URL))
	})
	if int64(len(v.listed)) < v.files {
		notes = append(notes, fmt.Sprintf("uploaded %d files of %d bytes in all; %d of them are listed", v.files, v.bytes, len(v.listed)))
	}
	return protocol.Report{Outputs: v.listed, Notes: notes, Usage: protocol.Usage{OutputBytes: v.bytes}}
}
