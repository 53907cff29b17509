package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// gates is the directory in which the containers of one Pod wait for each
// other. A gate is a locked file. Its holder opens it by writing a Report and
// letting go; if the holder is killed the kernel lets go for it, so no one
// waits on a container that has died, and no one polls while a step runs.
type gates string

type gate struct{ file *os.File }

// hold makes a gate, which is locked before it can be seen.
func (g gates) hold(name string) (*gate, error) {
	file, err := os.CreateTemp(string(g), ".gate-")
	if err == nil {
		err = errors.Join(file.Chmod(0o644), unix.Flock(int(file.Fd()), unix.LOCK_EX), os.Rename(file.Name(), filepath.Join(string(g), name)))
	}
	if err != nil {
		return nil, fmt.Errorf("make the gate %s: %w", name, err)
	}
	return &gate{file: file}, nil
}

// open lets the waiters through. Only the first call counts.
func (g *gate) open(report protocol.Report) {
	// A report that cannot be written reads as the holder's death.
	_ = protocol.NewLogWriter(g.file).Report(report)
	_ = g.file.Close()
}

// find waits until a gate has been made. That can take as long as an image pull.
func (g gates) find(ctx context.Context, name string) (*os.File, error) {
	for pause := 2 * time.Millisecond; ; pause = min(pause*5/4, time.Second) {
		// Executors can write here, so this must not follow a link or block on a pipe.
		file, err := os.OpenFile(filepath.Join(string(g), name), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// await passes the gate of that name.
func (g gates) await(ctx context.Context, name string) protocol.Report {
	file, err := g.find(ctx, name)
	if err != nil {
		return conclude(ctx, protocol.Report{}, err)
	}
	if report := pass(ctx, file); report != nil {
		return *report
	}
	return protocol.Report{Interrupted: true}
}

// pass waits for a gate to open, and returns its holder's Report. That is nil
// if the holder died or ctx ended.
func pass(ctx context.Context, file *os.File) *protocol.Report {
	opened := make(chan *protocol.Report, 1)
	go func() {
		for errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH), unix.EINTR) {
			continue
		}
		opened <- readReport(file)
	}()
	select {
	case report := <-opened:
		return report
	case <-ctx.Done():
		return nil
	}
}
