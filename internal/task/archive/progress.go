package archive

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"time"
)

// Progress is how far sweeps have come in their search for closed tasks that have no record. A search may take
// several sweeps. Losing it costs only time: the zero value searches all that Temporal has.
type Progress struct {
	// Since is when the tasks begin that may lack a record.
	Since time.Time `json:"since"`
	// Page is where an unfinished search goes on, and Next is what Since becomes at its end.
	Page []byte    `json:"page,omitempty"`
	Next time.Time `json:"next,omitzero"`
}

// Progress returns that of an installation.
func (a Archive) Progress(ctx context.Context, installation string) (Progress, error) {
	name := path.Join(sweepsDir, installation)
	content, err := a.read(ctx, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Progress{}, a.failed("read "+name, err)
	}
	var progress Progress
	if json.Unmarshal(content, &progress) == nil {
		return progress, nil
	}
	return Progress{}, nil
}

// PutProgress stores that of an installation.
func (a Archive) PutProgress(ctx context.Context, installation string, progress Progress) error {
	name := path.Join(sweepsDir, installation)
	content, err := json.Marshal(progress)
	if err != nil {
		return err
	}
	return a.failed("write "+name, a.put(ctx, name, content))
}
