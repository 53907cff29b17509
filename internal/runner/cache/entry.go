package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	recordSuffix, dataSuffix = ".json", ".data"
	maxRecordBytes           = 4 << 10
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
	// Written is the data's modification time. It is zero until the data is there.
	Written   time.Time `json:"written,omitzero"`
	CRC32C    uint32    `json:"crc32c,omitempty"`
	Abandoned time.Time `json:"abandoned,omitzero"`
}

// entry is an open record.
type entry struct {
	record
	// path lacks a suffix.
	path string
	file *os.File
	// used is the record's modification time: that of the last hit, or of the last heartbeat of one who holds the lock.
	used time.Time
	// unlock may be called more than once.
	unlock func()
}

func (e *entry) holds(file File) bool { return !e.Written.IsZero() && e.Size == file.Size }

func (e *entry) write(r record) error {
	e.record = r
	encoded, _ := json.Marshal(r) // Numbers and these times always encode.
	_, err := e.file.WriteAt(encoded, 0)
	return cmp.Or(err, e.file.Truncate(int64(len(encoded))))
}

// read checks a copy against its checksum. A clone is never read, so it is checked only for having been written to.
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
	if info.Size() != e.Size || !info.ModTime().Equal(e.Written) {
		return errDamaged
	}
	if e.touch(); dst.clone(data) == nil {
		return nil
	}
	sum, err := copyAndSum(ctx, io.NewOffsetWriter(dst, 0), data, e.Size, progress)
	if err == nil && sum != e.CRC32C {
		err = errDamaged
	}
	return err
}

// store makes src the data, if it is the version for which room was set aside. The record is written last, once the data is on disk.
func (e *entry) store(ctx context.Context, src *os.File, same bool, progress func()) error {
	err := errAbandoned
	if info, statErr := src.Stat(); statErr == nil && same && info.Size() == e.Size {
		err = e.storeData(ctx, src, progress)
	}
	if err != nil && ctx.Err() == nil {
		_ = e.write(record{Abandoned: time.Now()}) // Without it, the next worker tries too.
	}
	return err
}

func (e *entry) storeData(ctx context.Context, src *os.File, progress func()) error {
	part, err := os.CreateTemp(filepath.Dir(e.path), filepath.Base(e.path)+".*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	defer part.Close()
	_ = part.Chmod(0o444) // A filesystem with fixed modes refuses this, and may still serve.
	var dst io.Writer = &syncingWriter{file: part}
	if clone(part, src) == nil {
		dst = io.Discard
	}
	sum, err := copyAndSum(ctx, dst, src, e.Size, progress)
	// Once ctx has ended, the caller may have let an executor at src.
	if err := cmp.Or(err, part.Sync(), ctx.Err()); err != nil {
		return err
	}
	info, err := part.Stat()
	if err == nil {
		err = os.Rename(part.Name(), e.path+dataSuffix)
	}
	if err != nil {
		return err
	}
	return e.write(record{Size: e.Size, Written: info.ModTime(), CRC32C: sum})
}
