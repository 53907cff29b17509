package agent

import (
	"cmp"
	"context"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// CopyVolume brings a move's copy up to the pass that its source offers, and checks it. It needs
// little memory and the volume may be closed, so it does not wait behind backups and restores.
func (a *Agent) CopyVolume(ctx context.Context, ref v1alpha1.Ref) error {
	moves := a.records.VolumeMoves(ref.Namespace)
	return transfer(ctx, a, moves, ref, func(ctx context.Context, h host, move *v1alpha1.VolumeMove, p *progress) error {
		// An earlier move of the volume may not have stopped yet.
		unlock, err := a.transferring.lock(ctx, move.Status.Volume.UID)
		if err != nil {
			return err
		}
		defer unlock()
		m, err := a.moving(ctx, ref)
		if err != nil || m.move.Status.Checked {
			return err
		}
		pool, c, err := a.copyOf(ctx, h, m)
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		pass, err := a.fetch(ctx, pool, c, m.move, p)
		if err != nil && (errors.Is(err, zfs.ErrNotFound) || !zfs.Permanent(err)) {
			return api.Waitf(api.CauseOther, "copy from the storage owner %s: %v", move.Status.Source.Owner, err)
		} else if err != nil {
			return err
		}
		_, err = records.UpdateStatus(ctx, moves, ref, func(move *v1alpha1.VolumeMove) error {
			status := &move.Status
			status.Passes, status.CopiedAt, status.Checked = max(status.Passes, int32(pass)), new(metav1.Now()), pass == zfs.LastPass
			phase.Describe(move, "the copy has caught up with the volume")
			return checkWanted(move)
		})
		return err
	})
}

func (a *Agent) copyOf(ctx context.Context, h host, m moving) (*zfs.Pool, zfs.Copy, error) {
	spec, err := a.specOf(ctx, m.volume, m.volume.Status.Blank)
	if err != nil {
		return nil, zfs.Copy{}, err
	}
	spec.Compression = cmp.Or(spec.Compression, m.volume.Status.Compression)
	pool, err := h.open(ctx, m.move.Status.Target)
	return pool, zfs.Copy{Move: moveOf(m.move), Spec: spec}, err
}

// fetch updates a copy from the source's agent, and returns the pass that it now holds.
func (a *Agent) fetch(ctx context.Context, pool *zfs.Pool, c zfs.Copy, move *v1alpha1.VolumeMove, p *progress) (zfs.Pass, error) {
	node, err := a.records.StorageNodes().Get(ctx, move.Status.Source.Owner, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	source := a.peers.Identity.Dial(node.Spec.MoveEndpoint(), node.Status.PublicKey, move.UID)
	defer source.Close()
	manifest, err := source.Manifest(ctx)
	if err != nil || manifest.Pass == 0 {
		return 0, cmp.Or(err, errors.New("it has not taken its snapshot yet"))
	}
	return manifest.Pass, pool.UpdateCopy(ctx, c, manifest, func(ctx context.Context, request zfs.StreamRequest) (io.ReadCloser, error) {
		stream, err := source.Fetch(ctx, request)
		return counted{stream, p}, err
	}, func(bytes int64) { p.total.Add(bytes) })
}

// counted adds what is read to a progress.
type counted struct {
	io.ReadCloser
	progress *progress
}

func (c counted) Read(buffer []byte) (int, error) {
	n, err := c.ReadCloser.Read(buffer)
	c.progress.add(int64(n))
	return n, err
}

// DiscardCopy waits until a move that is being undone no longer copies, and destroys its copy.
func (a *Agent) DiscardCopy(ctx context.Context, ref v1alpha1.Ref) error {
	return ignoreGone(withRecord(ctx, a, a.records.VolumeMoves(ref.Namespace), ref, func(h host, move *v1alpha1.VolumeMove) error {
		pool, err := h.open(ctx, move.Status.Target)
		if err := cmp.Or(err, a.checkAbandoned(ctx, move)); err != nil {
			return err
		}
		defer a.sampleSoon()
		return pool.DiscardCopy(ctx, moveOf(move))
	}))
}

// checkAbandoned refuses a move that has switched its volume, or still could.
func (a *Agent) checkAbandoned(ctx context.Context, move *v1alpha1.VolumeMove) error {
	volume, err := k8s.Optional(a.volume(ctx, v1alpha1.Ref{Namespace: move.Namespace, Name: move.Spec.Volume}))
	if err == nil && (checkWanted(move) == nil || move.Holds(volume) || move.Switched(volume)) {
		return api.Permanentf("the move %s has not been abandoned", v1alpha1.RefTo(move))
	}
	return err
}

// ServeCopy makes the copy of a switched volume into that volume: its snapshots' records follow, it is exported, and it is opened.
func (a *Agent) ServeCopy(ctx context.Context, ref v1alpha1.Ref) error {
	return a.onSwitched(ctx, ref, func(h host, m moving) error {
		if !m.volume.Closed() {
			return nil
		}
		pool, c, err := a.copyOf(ctx, h, m)
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		snapshots, err := pool.FinishCopy(ctx, c)
		if err != nil {
			return err
		}
		// If the owner stays the same, it still exports the source.
		if err := errors.Join(a.followSnapshots(ctx, m.move, snapshots), a.withdraw(ctx, h, m.volume)); err != nil {
			return err
		}
		dataset, err := a.activate(ctx, pool, m.volume)
		if err != nil {
			return err
		}
		return a.serve(ctx, h, pool, m.volume, dataset, func(current *v1alpha1.Volume) {
			recordSize(current, m.volume, dataset)
			current.Status.NetworkDomains = placement.Reach(h.node.Spec, m.volume.Spec)
			if m.move.Holds(current) {
				current.Status.Move.Closed = false
			}
		})
	})
}

// followSnapshots places the records of copied snapshots on a move's target.
func (a *Agent) followSnapshots(ctx context.Context, move *v1alpha1.VolumeMove, copied []zfs.Dataset) error {
	recorded, err := a.recorded(ctx)
	if err != nil {
		return err
	}
	for _, dataset := range copied {
		record, found := recorded[lastRecord(dataset).UID].(*v1alpha1.Snapshot)
		if !found || !onSource(move, record) {
			continue
		}
		if _, err := records.UpdateStatus(ctx, a.records.Snapshots(record.Namespace), v1alpha1.RefTo(record), func(snapshot *v1alpha1.Snapshot) error {
			snapshot.Status.Placement, snapshot.Status.MovedBy, snapshot.Status.Dataset = move.Status.Target, move.UID, dataset.Path
			return nil
		}); records.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
