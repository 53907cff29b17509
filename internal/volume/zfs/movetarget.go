package zfs

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// This file is the side of the pool that a volume moves to. Its copy is received under the volume's own name, and
// is as inert as a restore until FinishCopy. The caller lets one move at a time copy a volume.

// Fetch returns a stream from a move's source. It fails with ErrNotFound if the source no longer has what is asked for.
type Fetch func(context.Context, StreamRequest) (io.ReadCloser, error)

// Copy is the unfinished copy of a volume.
type Copy struct {
	Move
	// Spec describes the volume that it is to become.
	Spec VolumeSpec
}

// copyBuffer is the size of a pipe's.
const copyBuffer = 64 << 10

// unfinished reports whether d is still being received. The first stream may have ended before it had any properties.
func (d Dataset) unfinished(snapshots []Dataset) bool {
	return d.Ownership.UID == "" && (d.receivedFor != "" || d.resumeToken != "" && len(snapshots) == 0)
}

// UpdateCopy makes a copy hold what a manifest lists, and checks that it does. It goes on from where an earlier attempt
// ended, even within a stream. due is told how many bytes are to come.
func (p *Pool) UpdateCopy(ctx context.Context, c Copy, manifest Manifest, fetch Fetch, due func(int64)) error {
	if err := c.Spec.validate(); err != nil {
		return err
	}
	if err := p.claimName(ctx, c.Move); err != nil {
		return err
	}
	if err := p.resume(ctx, c, fetch); err != nil {
		return err
	}
	kept, err := p.prune(ctx, c.Move, manifest)
	if err != nil {
		return err
	}
	for _, snapshot := range manifest.Snapshots[kept:] {
		due(snapshot.Bytes)
	}
	for i, snapshot := range manifest.Snapshots[kept:] {
		var from ManifestSnapshot
		if kept+i > 0 {
			from = manifest.Snapshots[kept+i-1]
		}
		err := p.receiveCopy(ctx, c, fetch, StreamRequest{Snapshot: snapshot.Name, From: from.Name}, Stream{GUID: snapshot.GUID, From: from.GUID})
		if errors.Is(err, ErrNotFound) {
			return fmt.Errorf("%w: a snapshot was deleted while it was being copied", ErrBusy)
		} else if err != nil {
			return err
		}
	}
	return p.checkCopy(ctx, c, manifest)
}

// claimName makes way for a move's copy. It takes over that of an earlier move, and renames what the volume left here when it moved away.
func (p *Pool) claimName(ctx context.Context, m Move) error {
	_, err := locked(ctx, p, m.Volume.Volume, func() (none struct{}, _ error) {
		volume, snapshots, err := p.withSnapshots(ctx, m.Volume)
		switch {
		case err != nil:
			return none, err
		case volume.Path == "":
			return none, p.createContainer(ctx)
		case volume.unfinished(snapshots) && volume.receivedFor == m.Ownership.UID:
			return none, nil
		case volume.unfinished(snapshots):
			return none, set(ctx, volume.Path, propertyReceivedFor, m.Ownership.UID)
		case volume.Ownership.UID != m.Volume.UID || !volume.Deleted:
			return none, fmt.Errorf("%w: %s is in the way of the copy", ErrNotOwned, volume.Path)
		}
		// A clone finds its origin under any name, but a record finds its snapshot only under this one.
		for _, snapshot := range snapshots {
			if ref, ours := snapshot.Ref(); ours && !snapshot.Deleted && ref.Snapshot == ref.UID {
				return none, fmt.Errorf("%w: %s stayed on this pool when the volume left it; delete that first", ErrBusy, snapshot.Ownership.Record)
			}
		}
		return none, change(ctx, nil, "rename", volume.Path, volume.Path+"."+m.Ownership.UID)
	})
	return err
}

// resume receives the rest of a stream that was interrupted, or drops its start if there can be no rest.
func (p *Pool) resume(ctx context.Context, c Copy, fetch Fetch) error {
	volume, _, err := p.withSnapshots(ctx, c.Volume)
	if err != nil || volume.resumeToken == "" {
		return err
	}
	err = p.receiveCopy(ctx, c, fetch, StreamRequest{ResumeToken: volume.resumeToken}, Stream{resumed: true})
	if errors.Is(err, ErrNotFound) || unexplained(err) {
		return change(ctx, nil, "receive", "-A", volume.Path)
	}
	return err
}

// prune destroys each snapshot of a copy that does not continue the manifest from its start, and returns how many do.
func (p *Pool) prune(ctx context.Context, m Move, manifest Manifest) (kept int, _ error) {
	volume, snapshots, err := p.withSnapshots(ctx, m.Volume)
	if err != nil || volume.Path == "" {
		return 0, err
	}
	var doomed []Dataset
	for _, snapshot := range snapshots {
		if kept < len(manifest.Snapshots) && manifest.Snapshots[kept].is(snapshot) {
			kept++
		} else {
			doomed = append(doomed, snapshot)
		}
	}
	if kept == 0 {
		doomed = append(doomed, volume)
	}
	return kept, destroyAll(ctx, doomed)
}

func (s ManifestSnapshot) is(snapshot Dataset) bool {
	return s.GUID == snapshot.guid && strings.HasSuffix(snapshot.Path, "@"+s.Name)
}

func (p *Pool) receiveCopy(ctx context.Context, c Copy, fetch Fetch, request StreamRequest, want Stream) error {
	body, err := fetch(ctx, request)
	if err != nil {
		return err
	}
	defer body.Close()
	stream := bufio.NewReaderSize(body, copyBuffer)
	if _, err := stream.Peek(binary.Size(beginRecord{})); err != nil {
		return err
	}
	want.Kind, want.Raw = c.Spec.Kind, len(c.Spec.Key) > 0
	args := append([]string{"receive", "-s", "-u"}, receiveOptions(c.Spec.Kind, c.Ownership.UID)...)
	if want.From != 0 || want.resumed {
		args = append(args, "-F") // The newest snapshot may have been pruned.
	}
	return pipe(ctx, func(to io.ReadWriter) error {
		_, err := stream.WriteTo(&checkedWriter{to: to, want: want})
		return err
	}, append(args, p.path(c.Volume))...)
}

// checkCopy compares a copy's snapshots with a manifest's, and gives them their properties. ZFS gives a
// snapshot its GUID only once the whole stream has passed its checksums. The last pass also proves the key.
func (p *Pool) checkCopy(ctx context.Context, c Copy, manifest Manifest) error {
	volume, snapshots, err := p.withSnapshots(ctx, c.Volume)
	if err != nil {
		return err
	}
	if volume.receivedFor != c.Ownership.UID || !slices.EqualFunc(manifest.Snapshots, snapshots, ManifestSnapshot.is) {
		return fmt.Errorf("%w: %s has been changed while it was being copied", ErrBusy, volume.Path)
	}
	for i, snapshot := range snapshots {
		wanted := manifest.Snapshots[i]
		settings := snapshot.Contents.changesTo(wanted.Contents)
		if wanted.Ownership != snapshot.Ownership && c.passOf(snapshot) == 0 {
			settings = append(settings, wanted.Ownership.settings()...)
		}
		if err := setAll(ctx, snapshot.Path, settings); err != nil {
			return err
		}
	}
	if err := cmp.Or(c.Spec.matches(volume, ""), volume.checkMountpoint()); err != nil || manifest.Pass != LastPass {
		return err
	}
	return loadKey(ctx, volume, c.Spec.Key)
}

// FinishCopy makes a checked copy into its volume, ready for Activate, and returns the snapshots that came with it.
func (p *Pool) FinishCopy(ctx context.Context, c Copy) ([]Dataset, error) {
	volume, snapshots, err := p.withSnapshots(ctx, c.Volume)
	switch {
	case err != nil:
		return nil, err
	case volume.receivedFor != c.Ownership.UID:
		return nil, fmt.Errorf("the copy at %s: %w", p.path(c.Volume), ErrNotFound)
	}
	if err := cmp.Or(c.Spec.validate(), loadKey(ctx, volume, c.Spec.Key)); err != nil {
		return nil, err
	}
	if err := own(ctx, volume, c.Spec); err != nil {
		return nil, err
	}
	return snapshots, p.EndPasses(ctx, c.Move)
}

// DiscardCopy destroys a move's copy, unless that has been finished or taken over.
func (p *Pool) DiscardCopy(ctx context.Context, m Move) error {
	_, err := locked(ctx, p, m.Volume.Volume, func() (none struct{}, _ error) {
		volume, snapshots, err := p.withSnapshots(ctx, m.Volume)
		if err != nil || !volume.unfinished(snapshots) || cmp.Or(volume.receivedFor, m.Ownership.UID) != m.Ownership.UID {
			return none, err
		}
		if volume.resumeToken != "" {
			if err := change(ctx, nil, "receive", "-A", volume.Path); err != nil {
				return none, err
			}
		}
		return none, destroyAll(ctx, append(snapshots, volume))
	})
	return err
}
