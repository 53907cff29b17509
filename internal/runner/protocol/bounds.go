package protocol

import (
	"encoding/json"
	"fmt"
	"sort"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
)

const (
	// MaxTailBytes is the most that a Report keeps of each stream, whatever
	// Manifest.TailBytes asks for.
	MaxTailBytes = 64 << 10
	// MaxErrorBytes bounds a Report's Error, as JSON.
	MaxErrorBytes = 4 << 10

	maxReportBytes = 512 << 10
	// maxOffset is beyond any real stream, and far enough from overflow.
	maxOffset = 1 << 60
)

// Bounded returns the report cut down to every bound, with at most tailBytes
// of each stream.
func (r Report) Bounded(tailBytes int) Report {
	// Mounts, Outputs and Entries share one budget, as no step reports two of them.
	mounts, used := fit(r.Mounts, MaxOutputListBytes)
	if len(mounts) < len(r.Mounts) {
		r.Error = fmt.Sprintf("the task's mount points take more than %d bytes; put its paths below fewer directories", MaxOutputListBytes)
		r.Remount, r.Mounts = false, nil
	}
	r.Outputs, _ = fit(r.Outputs, MaxOutputListBytes-used)
	if kept, _ := fit(r.Entries, MaxOutputListBytes-used); len(kept) < len(r.Entries) {
		r.Entries, r.Notes = kept, append([]string{fmt.Sprintf("only %d of %d files are listed", len(kept), len(r.Entries))}, r.Notes...)
	}
	r.NoCache, r.Pod = clip(r.NoCache, MaxNoteBytes), clip(r.Pod, MaxNoteBytes)
	r.Error, r.Uncopied = clip(r.Error, MaxErrorBytes), clip(r.Uncopied, MaxErrorBytes)
	r.Notes = boundedNotes(r.Notes)
	r.Stdout, r.Stderr = boundedTail(r.Stdout, tailBytes), boundedTail(r.Stderr, tailBytes)
	r.StartTime, r.EndTime = encodable(r.StartTime), encodable(r.EndTime)
	return r
}

// ListedBytes returns what an item adds to the JSON form of a list.
func ListedBytes[T string | tes.OutputFileLog | CacheEntry](item T) int {
	encoded, _ := json.Marshal(item) // Strings always encode.
	return len(encoded) + len(",")
}

// fit returns the items that fit a budget, and how much of it they use.
func fit[T string | tes.OutputFileLog | CacheEntry](items []T, budget int) (kept []T, used int) {
	for i, item := range items {
		size := ListedBytes(item)
		if used+size > budget {
			return items[:i:i], used
		}
		used += size
	}
	return items, used
}

func boundedNotes(notes []string) []string {
	var kept []string
	for i, note := range notes {
		if i == MaxNotes-1 && len(notes) > MaxNotes {
			return append(kept, fmt.Sprintf("%d more notes were left out", len(notes)-i))
		}
		kept = append(kept, clip(note, MaxNoteBytes))
	}
	return kept
}

// clip shortens text until its JSON form fits. It drops the middle, because a
// message starts with the place and ends with the cause.
func clip(text string, limit int) string {
	if len(text) <= limit && ListedBytes(text) <= limit {
		return text
	}
	ends := func(n int) string { return strings.ToValidUTF8(text[:n]+"…"+text[len(text)-n:], "") }
	tooLong := sort.Search(min(len(text), limit)/2, func(n int) bool { return ListedBytes(ends(n)) > limit })
	return ends(tooLong - 1)
}

func boundedTail(e tes.Excerpt, tailBytes int) tes.Excerpt {
	if !plausible(&e) {
		e.Offset = 0
	}
	return lastBytes(e, min(tailBytes, MaxTailBytes))
}

func plausible(e *tes.Excerpt) bool { return e != nil && e.Offset >= 0 && e.Offset <= maxOffset }

// encodable drops a time that JSON can read but not write, such as one whose
// zone is 24 hours ahead.
func encodable(t time.Time) time.Time {
	if _, err := t.MarshalJSON(); err != nil {
		return time.Time{}
	}
	return t
}
