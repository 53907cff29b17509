package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

const (
	// The pause between two passes grows with a task's age, since a bucket charges for each request.
	shortestLogPause = 500 * time.Millisecond
	longestLogPause  = 5 * time.Second
	// lastPassTime is how long a result may wait for its log. What is left then is saved by the task's release.
	lastPassTime = time.Second
	// logRetryWindow is short, as the next pass or the workflow tries again.
	logRetryWindow = 5 * time.Second
	// maxLogFiles bounds what an executor can cause by adding files of its own.
	maxLogFiles = 4096
)

// SaveLogs copies the logs of all of the task's attempts to the archive. No executor may be running.
func (w Worker) SaveLogs(ctx context.Context, manifest protocol.Manifest) protocol.Report {
	err := w.newLogSaver(manifest).pass(ctx, true)
	return conclude(ctx, protocol.Report{Untidy: errors.Is(err, errArchive) && !refused(err)}, err)
}

var errArchive = errors.New("write to the archive")

// refused reports whether the archive has answered that it does not take the task's writes. Any other failure may pass.
func refused(err error) bool {
	_, answered := errors.AsType[transfer.StatusError](err)
	return answered && !transfer.MayPass(err) || errors.Is(err, transfer.ErrNoCredentials) || errors.Is(err, fs.ErrPermission)
}

// logSaver copies what has been added to a task's log files to the archive.
type logSaver struct {
	root Dir
	logs protocol.Logs
	// saved holds, by stream, how many bytes the archive has.
	saved map[protocol.LogName]int64
	total int64
	// failed is set once a pass has. One of its writes may yet land, and replace a block that has grown since.
	failed atomic.Bool
}

func (w Worker) newLogSaver(manifest protocol.Manifest) *logSaver {
	return &logSaver{root: w.Root, logs: *manifest.Logs, saved: map[protocol.LogName]int64{}}
}

// saveLogsLive makes passes until ended is closed, and then a last one. The function that it returns waits a little for that, and reports whether it succeeded.
func (w Worker) saveLogsLive(ctx context.Context, manifest protocol.Manifest, ended <-chan struct{}) (await func() bool) {
	if manifest.Logs == nil || !manifest.Logs.Live {
		return func() bool { return false }
	}
	s, done := w.newLogSaver(manifest), make(chan bool, 1)
	// An evicted Pod's last moments are when its log matters most.
	passing, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for began := time.Now(); ; {
			select {
			case <-time.After(min(max(time.Since(began)/60, shortestLogPause), longestLogPause)):
				if s.pass(passing, false) != nil {
					s.failed.Store(true)
				}
			case <-ended:
				needless := ctx.Err() == nil && w.Attempt.Number == 0 && s.fitInTails(manifest.TailBytes)
				done <- !needless && s.pass(passing, false) == nil
				return
			}
		}
	}()
	return func() bool {
		defer stop()
		if s.failed.Load() {
			return false
		}
		select {
		case saved := <-done:
			return saved && !s.failed.Load()
		case <-time.After(lastPassTime):
			return false
		}
	}
}

// fitInTails reports whether the task's record will hold all of its output, so that the archive need not.
func (s *logSaver) fitInTails(tailBytes int) bool {
	fits := true
	err := s.eachFile(func(_ protocol.LogName, _ *os.File, size int64) error {
		fits = fits && size <= int64(tailBytes)
		return nil
	})
	return fits && err == nil
}

// pass saves what is new. With last set, it marks each stream's final block as finished.
func (s *logSaver) pass(ctx context.Context, last bool) error {
	settings, root := protocol.Transfers{RetryWindow: logRetryWindow, AllowedDirs: []string{protocol.ArchiveMount}}, protocol.ArchiveMount
	if s.logs.Endpoint != nil {
		settings.Endpoints, root = []protocol.Endpoint{*s.logs.Endpoint}, strings.TrimSuffix(s.logs.URL, "/")
	}
	client := transfer.New(settings, transfer.Options{Task: path.Base(s.logs.Dir)})
	defer client.Close()
	err := s.eachFile(func(name protocol.LogName, file *os.File, size int64) error {
		for size = min(size, s.saved[name]+s.logs.MaxBytes-s.total); s.saved[name] < size; {
			index := s.saved[name] / protocol.LogBlockBytes
			start := index * protocol.LogBlockBytes
			length := min(size-start, protocol.LogBlockBytes)
			url := root + "/" + path.Join(s.logs.Dir, name.Block(index, last || length == protocol.LogBlockBytes))
			if err := putBlock(ctx, client, url, io.NewSectionReader(file, start, length)); err != nil {
				return fmt.Errorf("%w %s: %w", errArchive, s.logs.URL, err)
			}
			s.total += start + length - s.saved[name]
			s.saved[name] = start + length
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := client.Flush(); err != nil {
		return fmt.Errorf("%w %s: %w", errArchive, s.logs.URL, err)
	}
	return nil
}

func putBlock(ctx context.Context, client *transfer.Client, url string, block io.Reader) error {
	memory, err := unix.MemfdCreate("log", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(memory), "log")
	defer file.Close()
	_, err = io.Copy(file, block)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err == nil {
		err = file.Chmod(tree.FileMode)
	}
	if err != nil {
		return err
	}
	return client.Put(ctx, url, file)
}

// eachFile visits the log files of every attempt, the oldest first. It leaves out whatever else an executor has put there.
func (s *logSaver) eachFile(visit func(_ protocol.LogName, _ *os.File, size int64) error) error {
	err := inDir(string(s.root), func(task tree.Place) error {
		places, err := findLogFiles(task)
		for _, place := range places {
			if err == nil {
				err = visitLogFile(place, visit)
			}
		}
		return err
	})
	if _, gone := os.Lstat(string(s.root)); tree.Absent(gone) {
		return nil
	}
	return err
}

func visitLogFile(place tree.Place, visit func(protocol.LogName, *os.File, int64) error) error {
	info, err := place.Lstat()
	if err != nil || !info.Mode().IsRegular() {
		return nil // An executor has removed or replaced it.
	}
	file, err := place.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	// The link that an executor may have put in its place meanwhile could lead to the task's other files.
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) {
		return err
	}
	name, _, _ := protocol.ParseLogName(path.Base(place.Path))
	return visit(name, file, info.Size())
}

func findLogFiles(task tree.Place) (places []tree.Place, _ error) {
	attempts := []tree.Place{task}
	for name, err := range task.Names() {
		if err != nil {
			return nil, err
		}
		if _, found := protocol.AttemptOf(name); found {
			attempts = append(attempts, task.Child(name))
		}
	}
	for _, attempt := range attempts {
		dir := attempt.Child(protocol.DirResults).Child(protocol.DirLogs)
		for name, err := range dir.Names() {
			if err != nil && !tree.Absent(err) {
				return nil, err
			}
			if _, block, found := protocol.ParseLogName(name); found && block < 0 && len(places) < maxLogFiles {
				places = append(places, dir.Child(name))
			}
		}
	}
	slices.SortFunc(places, func(a, b tree.Place) int { return strings.Compare(path.Base(a.Path), path.Base(b.Path)) })
	return places, nil
}
