package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	recordSuffix, dataSuffix = ".json", ".data"
	maxRecordBytes           = 4 << 10
	// abandonedFor is for how long nobody waits for a file that could not be stored. Its fetchers would otherwise run one after another.
	abandonedFor = 10 * time.Minute
	// stalledFetch is for how long a fetcher may write nothing, and still have others wait. It may be checking what it has.
	stalledFetch = 5 * time.Minute
)

var (
	errLocked    = errors.New("another worker has the entry")
	errAbandoned = errors.New("the last fetch of the file could not be stored")
	errDamaged   = errors.New("its data does not match its record")
)

type lockKind int

const (
	shared    lockKind = unix.LOCK_SH
	exclusive lockKind = unix.LOCK_EX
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
	// used is the record's modification time: that of the last hit, or of the fetcher's last heartbeat.
	used time.Time
}

// lock returns an entry that stays locked until ctx ends. With errLocked, it returns one that has only its time of use.
func (c *Cache) lock(ctx context.Context, key string, how lockKind) (*entry, error) {
	e := &entry{path: filepath.Join(c.dir, key)}
	file, err := c.open(key + recordSuffix)
	if err != nil {
		return nil, err
	}
	e.file = file
	err = unix.Flock(int(file.Fd()), int(how)|unix.LOCK_NB)
	info, statErr := file.Stat()
	if statErr == nil {
		e.used = info.ModTime()
	}
	// An eviction may have removed the record between the opening and the lock.
	if named, _ := os.Stat(file.Name()); errors.Is(err, unix.EWOULDBLOCK) || err == nil && !os.SameFile(info, named) {
		err = errLocked
	}
	if err != nil {
		e.unlock()
		return e, err
	}
	context.AfterFunc(ctx, e.unlock)
	if json.NewDecoder(io.LimitReader(file, maxRecordBytes)).Decode(&e.record) != nil {
		e.record = record{}
	}
	return e, nil
}

// open opens or makes a file that the workers of every profile can write, whichever user they run as.
func (c *Cache) open(name string) (*os.File, error) {
	if err := os.Mkdir(c.dir, 0o700); err == nil {
		_ = os.Chmod(c.dir, fs.ModePerm) // A filesystem with fixed modes refuses this, and may still serve.
	}
	file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err == nil {
		_ = file.Chmod(0o666) // Its owner has done that, if this worker is not.
	}
	return file, err
}

func (e *entry) unlock() { _ = e.file.Close() } // It may be closed already.

func (e *entry) holds(file File) bool { return !e.Written.IsZero() && e.Size == file.Size }

func (e *entry) write(r record) error {
	e.record = r
	encoded, _ := json.Marshal(r) // Numbers and these times always encode.
	_, err := e.file.WriteAt(encoded, 0)
	return cmp.Or(err, e.file.Truncate(int64(len(encoded))))
}

// touch sets the time of use by the filesystem's own clock, which is the same for every node.
func (e *entry) touch() {
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, e.path+recordSuffix, nil, 0) // At worst, the entry is evicted early.
}

// heartbeat shows those who wait that the fetch to dst goes on, until ctx ends.
func (e *entry) heartbeat(ctx context.Context, dst *os.File, interval time.Duration) {
	for pause(ctx, interval) == nil {
		if info, err := dst.Stat(); err == nil && time.Since(info.ModTime()) < stalledFetch {
			e.touch()
		}
	}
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
