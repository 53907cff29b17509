package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// This file saves the outputs of an executor that is killed along with its step
// program, as happens under cgroup v2 when memory runs out.
//
// An open directory keeps a container's filesystem alive after its last process.
// So before the command starts, the executor sends its root directory to another
// container of the Pod, which copies the outputs out if the executor dies.
const (
	salvageSocket = "salvage"
	// maxMessageBytes is about the largest datagram that Linux takes by default.
	maxMessageBytes = 200 << 10
	// An eviction kills all containers at once. This is how long it is given to
	// arrive before an executor is believed to have died alone.
	deathGrace = time.Second
	// partnerTimeout bounds the wait of an executor and its salvager for each other's start.
	partnerTimeout = time.Minute
)

// rootMessage comes with an executor's root directory, and says how to copy from it.
type rootMessage struct {
	Assignment protocol.Assignment `json:"assignment"`
	Unwritable map[string]bool     `json:"stranded"`
}

// shareRoot does nothing if the mounts cover every path.
func (f *copier) shareRoot(c Container) {
	if !f.assignment.InTurn && !f.assignment.Salvaged || len(f.unmounted) == 0 {
		return
	}
	if err := sendRoot(c, rootMessage{Assignment: f.assignment, Unwritable: f.unwritable}); err != nil {
		f.notes.add("outputs in directories that the image fills cannot be saved if this container is killed: %v", err)
	}
}

func sendRoot(c Container, sent rootMessage) error {
	message, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	root, err := os.Open(c.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	return unix.Sendmsg(socket, message, unix.UnixRights(int(root.Fd())), &unix.SockaddrUnix{Name: filepath.Join(c.Task.shared(), salvageSocket)}, 0)
}

// salvager receives the root directories of a Pod's executors.
type salvager struct {
	task   Dir
	socket int
}

func newSalvager(task Dir, shared string) (*salvager, error) {
	name := filepath.Join(shared, salvageSocket)
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(unix.Bind(socket, &unix.SockaddrUnix{Name: name}), os.Chmod(name, 0o666))
	}
	if err != nil {
		return nil, fmt.Errorf("listen at %s: %w", name, err)
	}
	return &salvager{task: task, socket: socket}, nil
}

func (s *salvager) close() { _ = unix.Close(s.socket) }

// receive returns a nil root if the executor sent none.
func (s *salvager) receive() (root *os.File, sent rootMessage) {
	message, rights := make([]byte, maxMessageBytes), make([]byte, unix.CmsgSpace(4))
	n, rightsBytes, _, _, err := unix.Recvmsg(s.socket, message, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, sent
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsBytes])
	for _, control := range controls {
		if descriptors, _ := unix.ParseUnixRights(&control); len(descriptors) > 0 && json.Unmarshal(message[:n], &sent) == nil {
			return os.NewFile(uintptr(descriptors[0]), "the executor's root"), sent
		}
	}
	return nil, sent
}

// await passes an executor's done gate, and returns its report. For an executor
// that died it copies the outputs out and writes the record, so that no retry
// runs the command again.
func (s *salvager) await(ctx context.Context, done *os.File, manifest protocol.Manifest, executor int) protocol.Report {
	passed := pass(ctx, done)
	root, sent := s.receive()
	defer root.Close()
	if passed != nil {
		return *passed
	}
	select {
	case <-ctx.Done():
		return protocol.Report{Interrupted: true}
	case <-time.After(deathGrace):
	}
	// If the Pod is lost too, only this record can earn the task more memory, and little else kills a container alone.
	report := protocol.Report{ExitCode: protocol.ExitKilled, OutOfMemory: manifest.Task.Resources.MaxRAMGb() > 0}
	if root != nil {
		if err := s.copyOut(ctx, root, &manifest.Task, sent); err != nil {
			report.Uncopied = err.Error()
		}
	}
	if inDir(s.task.files(), tree.Place.SyncAll) == nil && ctx.Err() == nil {
		_ = resultOf(s.task, manifest, executor).write(report) // Without it, a retry starts afresh.
	}
	return report
}

func (s *salvager) copyOut(ctx context.Context, root *os.File, task *tes.Task, sent rootMessage) error {
	dead := Container{Root: fmt.Sprintf("/proc/self/fd/%d", root.Fd()), Task: s.task}
	f, err := newCopier(dead, task, sent.Assignment, new(messages))
	if err != nil {
		return err
	}
	defer f.close()
	f.unwritable = sent.Unwritable
	return errors.Join(f.copyOut(ctx), f.save())
}

// Salvage watches over the executor of a Pod that has no worker. Nothing that
// goes wrong here is the task's failure.
func Salvage(ctx context.Context, task Dir, executor int) protocol.Report {
	manifest, err := readManifest(task)
	if err != nil {
		return protocol.Report{Notes: []string{err.Error()}}
	}
	g := gates(task.shared())
	s, err := newSalvager(task, string(g))
	if err != nil {
		return protocol.Report{Notes: []string{err.Error()}}
	}
	defer s.close()
	if ready, err := g.hold(gateReady); err == nil {
		ready.open(protocol.Report{})
	}
	starting, cancel := context.WithTimeout(ctx, partnerTimeout)
	defer cancel()
	done, err := g.find(starting, gateDone(executor))
	if err != nil {
		return protocol.Report{Notes: []string{"the executor did not start"}}
	}
	return protocol.Report{Uncopied: s.await(ctx, done, manifest, executor).Uncopied}
}

// ExecBesideSalvager is Exec once the Pod's salvager listens.
func ExecBesideSalvager(ctx context.Context, c Container, assignment protocol.Assignment, log *protocol.LogWriter) protocol.Report {
	g := gates(c.Task.shared())
	done, err := g.hold(gateDone(assignment.Executor))
	if err != nil {
		return failed(err)
	}
	defer done.open(protocol.Report{})
	starting, cancel := context.WithTimeout(ctx, partnerTimeout)
	defer cancel()
	g.await(starting, gateReady) // The command runs even if it never does.
	return Exec(ctx, c, assignment, log)
}
