package zfs

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A move copies a volume in passes. Each takes a snapshot of its own, which bears the move's UID, and
// sends the snapshots up to that. This file is the side of the pool that the volume leaves.

// passPrefix starts the name of a move's snapshot. No caller's snapshot can have a colon in its name.
const passPrefix = "move:"

// Pass counts a move's passes from one.
type Pass int32

// LastPass is the one after which nothing writes to the volume.
const LastPass Pass = -1

// Move names a volume that is being moved.
type Move struct {
	Volume Ref
	// Ownership is the move's own.
	Ownership Ownership
}

func (m Move) snapshotName(pass Pass) string {
	return fmt.Sprint(passPrefix, m.Ownership.UID, ":", pass)
}

// passOf returns the pass for which the move took a snapshot, or zero.
func (m Move) passOf(snapshot Dataset) Pass {
	_, text, _ := strings.Cut(snapshot.Path, "@"+passPrefix+m.Ownership.UID+":")
	pass, _ := strconv.ParseInt(text, 10, 32)
	return Pass(pass)
}

// Manifest says what the copy of a volume must hold.
type Manifest struct {
	// Pass is that of the newest snapshot, or zero if the move has taken none.
	Pass Pass
	// Snapshots are oldest first.
	Snapshots []ManifestSnapshot
}

// ManifestSnapshot is one snapshot of a Manifest.
type ManifestSnapshot struct {
	// Name is what follows the "@".
	Name      string
	GUID      uint64
	Ownership Ownership
	Contents  Contents
	// Bytes estimates what it adds to the one before.
	Bytes int64
}

// StreamRequest asks for the stream of a snapshot: whole, from an earlier one, or from where a resume token says.
type StreamRequest struct{ Snapshot, From, ResumeToken string }

// moving reads a volume that is the caller's, and its snapshots, oldest first.
func (p *Pool) moving(ctx context.Context, m Move) (Dataset, []Dataset, error) {
	volume, snapshots, err := p.withSnapshots(ctx, m.Volume)
	if err != nil {
		return volume, nil, err
	}
	volume, err = datasets{volume.Path: volume}.owned(p.path(m.Volume), m.Volume.UID)
	return volume, snapshots, err
}

// withSnapshots reads what has a volume's name, whoever owns it. Its Path is empty if nothing has.
func (p *Pool) withSnapshots(ctx context.Context, ref Ref) (Dataset, []Dataset, error) {
	if err := ref.validateVolume(); err != nil {
		return Dataset{}, nil, err
	}
	found, err := read(ctx, "-d1", p.path(ref))
	return found[p.path(ref)], slices.DeleteFunc(found.dependants(p.path(ref)), func(d Dataset) bool { return d.Kind != Snapshot }), err
}

// BeginPass takes the snapshot of a pass. Of all others that moves have taken, it keeps only that of the pass which was last copied.
func (p *Pool) BeginPass(ctx context.Context, m Move, pass, copied Pass) error {
	if _, err := p.snapshot(ctx, m.Volume, m.snapshotName(pass), m.Ownership); err != nil {
		return err
	}
	_, snapshots, err := p.moving(ctx, m)
	if err != nil {
		return err
	}
	return destroyAll(ctx, slices.DeleteFunc(snapshots, func(d Dataset) bool {
		own := m.passOf(d)
		return d.TemporaryFor() == "" || own != 0 && (own == pass || own == copied)
	}))
}

// EndPasses destroys the snapshots that a move has taken.
func (p *Pool) EndPasses(ctx context.Context, m Move) error {
	volume, snapshots, err := p.withSnapshots(ctx, m.Volume)
	if err != nil {
		return err
	}
	if err := destroyAll(ctx, slices.DeleteFunc(snapshots, func(d Dataset) bool { return m.passOf(d) == 0 })); err != nil {
		return err
	}
	return p.collect(ctx, volume.Path)
}

// Manifest lists a volume's snapshots up to the move's newest. It leaves out those that only carry a clone.
func (p *Pool) Manifest(ctx context.Context, m Move) (manifest Manifest, _ error) {
	volume, snapshots, err := p.moving(ctx, m)
	if err != nil {
		return manifest, err
	}
	var all []ManifestSnapshot
	var bytes int64
	for i, snapshot := range snapshots {
		if bytes += snapshot.Written; i == 0 {
			bytes = snapshot.Referenced
		}
		name := strings.TrimPrefix(snapshot.Path, volume.Path+"@")
		if snapshot.Deleted || strings.HasPrefix(name, bridgeName("")) {
			continue
		}
		all = append(all, ManifestSnapshot{Name: name, GUID: snapshot.guid, Ownership: snapshot.Ownership, Contents: snapshot.Contents, Bytes: bytes})
		bytes = 0
		if pass := m.passOf(snapshot); pass != 0 {
			manifest = Manifest{Pass: pass, Snapshots: all}
		}
	}
	return manifest, nil
}

// SnapshotBytes estimates what a volume's snapshots will keep on another pool, once the move's own have gone.
func (p *Pool) SnapshotBytes(ctx context.Context, m Move) (bytes int64, _ error) {
	_, snapshots, err := p.moving(ctx, m)
	var sum int64
	for i, snapshot := range snapshots {
		if sum += snapshot.Written; i == 0 {
			sum = snapshot.Referenced
		}
		if !snapshot.Deleted && snapshot.TemporaryFor() == "" {
			bytes = sum
		}
	}
	return bytes, err
}

// SendSnapshot gives use a stream of the volume. That was whole only if it returns nil.
func (p *Pool) SendSnapshot(ctx context.Context, m Move, request StreamRequest, use func(io.Reader) error) error {
	volume, err := p.Get(ctx, m.Volume)
	if err != nil {
		return err
	}
	args := sendCommand(volume.HasOwnKey())
	switch {
	case request.ResumeToken != "":
		if err := checkToken(ctx, request.ResumeToken, volume); err != nil {
			return err
		}
		args = []string{"send", "-t", request.ResumeToken}
	case request.From != "":
		args = append(args, "-i", volume.Path+"@"+request.From)
		fallthrough
	default:
		args = append(args, volume.Path+"@"+request.Snapshot)
	}
	return pipe(ctx, func(stream io.ReadWriter) error { return use(stream) }, args...)
}

// checkToken refuses a resume token that ZFS cannot follow, or that leads to another dataset than volume.
func checkToken(ctx context.Context, token string, volume Dataset) error {
	output, err := run(ctx, nil, "zfs", "send", "-nP", "-t", token)
	if unexplained(err) {
		return fmt.Errorf("%w: %s", ErrNotFound, err.Error())
	} else if err != nil {
		return err
	}
	// The token's own text is printed first. The last row of a stream is "full TO SIZE" or "incremental FROM TO SIZE".
	var to string
	for line := range strings.Lines(output) {
		if row := strings.Split(line, "\t"); len(row) > 2 && (row[0] == "full" || row[0] == "incremental") {
			to = row[len(row)-2]
		}
	}
	if !strings.HasPrefix(to, volume.Path+"@") {
		return fmt.Errorf("%w: the resume token is not for %s", ErrNotFound, volume.Path)
	}
	return nil
}

// RetireSource deletes a volume whose last pass has been copied, and those of its copied snapshots that are spare.
// It lingers for what remains. The move's snapshots show what was copied, so they go last.
func (p *Pool) RetireSource(ctx context.Context, m Move, spare func(Dataset) bool) error {
	volume, snapshots, err := p.moving(ctx, m)
	last := slices.IndexFunc(snapshots, func(d Dataset) bool { return m.passOf(d) == LastPass })
	switch {
	case ignore(ErrNotFound, err) != nil:
		return err
	case err != nil, last < 0 && volume.Deleted:
		return p.Collect(ctx)
	case last < 0:
		return fmt.Errorf("%w: %s has not been copied", ErrNotOwned, volume.Path)
	}
	if _, err := p.DestroyVolume(ctx, m.Volume); err != nil {
		return err
	}
	for _, snapshot := range snapshots[:last] {
		if spare(snapshot) {
			if err := destroyDeferred(ctx, snapshot.Path); err != nil {
				return err
			}
		}
	}
	return p.EndPasses(ctx, m)
}
