package protocol

import (
	"bytes"

	"github.com/stowage-dev/stowage/api/tes"
)

// Tail keeps the end of a stream.
type Tail struct {
	// Limit is the number of bytes to keep.
	Limit int
	kept  tes.Excerpt
}

// Write implements io.Writer, and never fails.
func (t *Tail) Write(data []byte) (int, error) {
	t.kept.Data = append(t.kept.Data, data...)
	t.kept = lastBytes(t.kept, t.Limit)
	return len(data), nil
}

// Excerpt returns the last Limit bytes that were written.
func (t *Tail) Excerpt() tes.Excerpt {
	return tes.Excerpt{Offset: t.kept.Offset, Data: bytes.Clone(t.kept.Data)}
}

// add appends a frame, or starts afresh from one that does not follow on.
func (t *Tail) add(frame *tes.Excerpt) {
	if frame == nil {
		return
	}
	if frame.Offset != t.kept.End() {
		t.kept = tes.Excerpt{Offset: frame.Offset}
	}
	_, _ = t.Write(frame.Data)
}

func lastBytes(e tes.Excerpt, limit int) tes.Excerpt {
	extra := max(0, len(e.Data)-max(0, limit))
	if extra == len(e.Data) {
		return tes.Excerpt{Offset: e.End()}
	}
	return tes.Excerpt{Offset: e.Offset + int64(extra), Data: e.Data[extra:]}
}
