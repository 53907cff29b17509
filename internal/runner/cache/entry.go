package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	recordSuffix, dataSuffix = ".json", ".data"
	maxRecordBytes           = 16 << 10
	maxNameRunes             = 2000
	// abandonedFor is for how long nobody waits for a file that could not be stored. Its fetchers would otherwise run one after another.
	abandonedFor = 30 * time.Second
)

var (
	errAbandoned = errors.New("the last fetch of the file could not be stored")
	errDamaged   = errors.New("its data does not match its record")
)

// record describes an entry's data. One that cannot be read is empty.
type record struct {
	Size int64 `json:"size"`
	// Stored is zero until the data is there. ModTime is the data's, which is its source's, so any write changes it.
	Stored    time.Time `json:"stored,omitzero"`
	ModTime   time.Time `json:"modTime,omitzero"`
	CRC32C    uint32    `json:"crc32c,omitempty"`
	Scope     string    `json:"scope,omitempty"`
	Name      string    `json:"name,omitempty"`
	Abandoned time.Time `json:"abandoned,omitzero"`
}

// entry is an open record.
type entry struct {
	record
	// path lacks a suffix.
	path, scope string
	file        *os.File
	// used is the record's modification time: that of the last hit, or of the last heartbeat of one who holds the lock.
	used time.Time
	// unlock may be called more than once.
	unlock func()
}

func (e *entry) holds(file File) bool { return !e.Stored.IsZero() && e.Size == file.Size }

func (e *entry) write(r record) error {
	e.record = r
	encoded, _ := json.Marshal(r) // Numbers and these times always encode.
	_, err := e.file.WriteAt(encoded, 0)
	return cmp.Or(err, e.file.Truncate(int64(len(encoded))))
}

// read checks a copy against its checksum. A link or a clone is never read, so it is checked only for having been written to.
func (e *entry) read(ctx context.Context, dst *output, progress func()) error {
	data, err := os.OpenFile(e.path+dataSuffix, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer data.Close()
	info, err := data.Stat()
	if err != nil {
		return err
	}
	if info.Size() != e.Size || !info.ModTime().Equal(e.ModTime) {
		return errDamaged
	}
	copied := io.Discard
	if e.touch(); dst != nil {
		if dst.tryLink(data.Name()) || dst.clone(ctx, data, e.Size, progress) == nil {
			return nil
		}
		copied = io.NewOffsetWriter(dst, 0)
	}
	sum, err := copyAndSum(ctx, copied, data, e.Size, progress)
	if err == nil && sum != e.CRC32C {
		err = errDamaged
	}
	return err
}

// store makes src the data, if it is the version for which room was set aside.
func (e *entry) store(ctx context.Context, file File, src *os.File, same bool, progress func()) error {
	err := errAbandoned
	if info, statErr := src.Stat(); statErr == nil && same && info.Size() == e.Size {
		err = e.publish(ctx, file, func(part *os.File) (uint32, error) {
			var dst io.Writer = &syncingWriter{file: part}
			if clone(ctx, part, src, e.Size, progress) == nil {
				dst = io.Discard
			}
			return copyAndSum(ctx, dst, src, e.Size, progress)
		})
	}
	if err != nil && ctx.Err() == nil {
		_ = e.write(record{Abandoned: time.Now()}) // Without it, the next worker tries too.
	}
	return err
}

// publish has fill write the data and return its checksum. The record is written last, once the data is on disk.
func (e *entry) publish(ctx context.Context, file File, fill func(part *os.File) (uint32, error)) error {
	part, err := os.CreateTemp(filepath.Dir(e.path), filepath.Base(e.path)+".*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	defer part.Close()
	sum, err := fill(part)
	// Once ctx has ended, the caller may have let an executor at what fill read.
	if err := cmp.Or(err, part.Sync(), ctx.Err()); err != nil {
		return err
	}
	mode := fs.FileMode(0o444)
	if file.Executable {
		mode |= 0o111
	}
	// A link shows both. A filesystem that refuses them may still serve.
	_, _ = part.Chmod(mode), os.Chtimes(part.Name(), time.Time{}, file.ModTime)
	info, err := part.Stat()
	if err == nil {
		err = os.Rename(part.Name(), e.path+dataSuffix)
	}
	if err != nil {
		return err
	}
	return e.write(record{Size: e.Size, Stored: time.Now(), ModTime: info.ModTime(), CRC32C: sum, Scope: e.scope, Name: fmt.Sprintf("%.*s", maxNameRunes, file.Name)})
}
