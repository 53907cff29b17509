package zfs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Stream says what a stream of "zfs send" must hold.
type Stream struct {
	// GUID is the snapshot's. From is that of the snapshot to which it adds, or zero for a full stream.
	GUID, From uint64
	Kind       Kind
	// Raw is set if the blocks are still encrypted.
	Raw bool
	// resumed is set for the rest of a stream. ZFS compares its GUIDs with the part that it has.
	resumed bool
}

// beginRecord is the start of a stream's first record.
type beginRecord struct {
	Type, PayloadBytes      uint32
	Magic, Version, Created uint64
	Objset, Flags           uint32
	GUID, From              uint64
}

const (
	streamMagic = 0x2f5bacbac
	// The lowest two bits of the version tell one snapshot from a package of datasets and properties. Features follow.
	layoutMask, oneSnapshot = 3, 1
	featureResumed          = 1 << (2 + 20)
	featureRedacted         = 1 << (2 + 21)
	featureRaw              = 1 << (2 + 24)
	flagClone               = 1
)

var objsetKinds = map[uint32]Kind{2: Filesystem, 3: Zvol}

// check reads the start of a stream. "zfs receive" would take a package's properties,
// such as a mountpoint, and would look for a clone's origin among everyone's snapshots.
func (s Stream) check(start []byte) error {
	var begin beginRecord
	var problem string
	switch _, err := binary.Decode(start, binary.LittleEndian, &begin); {
	case err != nil, begin.Type != 0, begin.Magic != streamMagic:
		problem = "is not one of ZFS"
	case begin.Version&layoutMask != oneSnapshot:
		problem = "carries properties or further datasets"
	case begin.Flags&flagClone != 0, begin.Version&featureRedacted != 0, (begin.Version&featureResumed != 0) != s.resumed:
		problem = "depends on a dataset that is not in the backup"
	case objsetKinds[begin.Objset] != s.Kind:
		problem = fmt.Sprintf("does not hold a %s", s.Kind)
	case (begin.Version&featureRaw != 0) != s.Raw:
		problem = "differs from its manifest in whether it is encrypted"
	case !s.resumed && (begin.GUID != s.GUID || begin.From != s.From):
		problem = "holds another snapshot than its manifest names"
	default:
		return nil
	}
	return fmt.Errorf("%w: the stream %s", ErrInvalid, problem)
}

// checkedWriter passes a stream on if its first write holds the start that is wanted.
type checkedWriter struct {
	to      io.Writer
	want    Stream
	checked bool
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	if !w.checked {
		if err := w.want.check(data); err != nil {
			return 0, err
		}
		w.checked = true
	}
	return w.to.Write(data)
}

// pipe runs "zfs send" or "zfs receive", and gives use the other end of its stream. A dataset comes last in args.
func pipe(ctx context.Context, use func(io.ReadWriter) error, args ...string) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "zfs", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "LC_ALL=C"), &stderr
	if args[0] == "send" {
		ours, theirs = theirs, ours
		cmd.Stdout = theirs
	} else {
		cmd.Stdin = theirs
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return errors.Join(err, ours.Close())
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	// No signal ends a command that waits for a failed disk, so use must not wait for it.
	hangUp := func() { _ = ours.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	used := use(ours)
	hangUp()
	_, err = await(ctx, args[len(args)-1], func() (struct{}, error) {
		if err := <-exited; err != nil {
			return struct{}{}, &commandError{command: "zfs " + args[0], stderr: stderr.String(), exit: err}
		}
		return struct{}{}, nil
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	// A broken pipe says only that the command has ended, and the command says why.
	case used == nil, err != nil && errors.Is(used, syscall.EPIPE):
		return err
	}
	return used
}
