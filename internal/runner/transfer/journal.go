package transfer

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

const (
	reserveSuffix = ".reserve"
	reserveBytes  = 256 << 10
)

// upload names a multipart upload. Its ID is empty until the server has given it.
type upload struct {
	Server string `json:"server,omitempty"`
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
	ID     string `json:"id"`
}

// entry is a line of the journal.
type entry struct {
	upload
	Ended bool `json:"ended,omitempty"`
}

// journal is a file that exists for as long as a destination may hold
// something unfinished. It is safe for concurrent use.
type journal struct {
	path string

	mu    sync.Mutex
	begun bool
	// leftovers is set if an earlier client left the file, or if this one could
	// not remove a temporary file.
	leftovers bool
	// open counts this client's uploads that are neither complete nor aborted.
	open int
}

// begin must succeed before anything is written to a destination.
func (j *journal) begin() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.begun || j.path == "" {
		return nil
	}
	inherited := j.exists()
	err := j.append(nil, true)
	if err == nil {
		err = withDir(filepath.Dir(j.path), syncFile)
	}
	j.begun, j.leftovers = err == nil, j.leftovers || inherited
	return err
}

func (j *journal) started(u upload) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.open++
	return j.note(entry{upload: u})
}

func (j *journal) ended(u upload) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.open--
	_ = j.note(entry{upload: u, Ended: true}) // Without it, Tidy aborts an upload that is gone.
}

func (j *journal) leftFile() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.leftovers = true
}

func (j *journal) note(e entry) error {
	line, err := json.Marshal(e)
	if err != nil || j.path == "" {
		return err
	}
	// The newline comes first, to end a line that a crash has cut short.
	return j.append(append([]byte("\n"), line...), !e.Ended)
}

// Reserve sets room aside for a journal, which the first client to find no other gives back.
func Reserve(journal string) error {
	room := make([]byte, reserveBytes)
	_, _ = rand.Read(room) // It never fails. A filesystem that compresses would make nothing of zeros.
	return os.WriteFile(journal+reserveSuffix, room, 0o644)
}

func (j *journal) append(data []byte, durable bool) error {
	err := j.write(data, durable)
	if full(err) && os.Remove(j.path+reserveSuffix) == nil {
		err = j.write(data, durable)
	}
	// A task that has filled its workspace must still be able to store its outputs.
	if err == nil || full(err) {
		return nil
	}
	return fmt.Errorf("write the journal of transfers: %w", err)
}

func full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func (j *journal) write(data []byte, durable bool) error {
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err == nil {
		if _, err = file.Write(data); err == nil && durable {
			err = syncFile(file)
		}
		err = errors.Join(err, file.Close())
	}
	return err
}

// unfinished returns the uploads that were started and not ended.
func (j *journal) unfinished() ([]upload, error) {
	data, err := os.ReadFile(j.path)
	if err != nil {
		return nil, fmt.Errorf("read the journal of transfers: %w", err)
	}
	open := map[upload]bool{}
	for line := range bytes.Lines(data) {
		var e entry
		switch {
		case json.Unmarshal(line, &e) != nil: // No part is sent before its line is whole.
		case e.Ended:
			delete(open, e.upload)
		default:
			open[e.upload] = true
		}
	}
	return slices.Collect(maps.Keys(open)), nil
}

func (j *journal) exists() bool {
	_, err := os.Lstat(j.path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (j *journal) untidy() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.leftovers || j.open > 0 || !j.begun && j.exists()
}

func (j *journal) remove() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := os.Remove(j.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the journal of transfers: %w", err)
	}
	j.begun, j.leftovers, j.open = false, false, 0
	return nil
}
