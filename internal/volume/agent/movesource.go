package agent

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"io"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/peer"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// moving is a move, and the volume whose lock it has.
type moving struct {
	move   *v1alpha1.VolumeMove
	volume *v1alpha1.Volume
}

func (a *Agent) moving(ctx context.Context, ref v1alpha1.Ref) (m moving, err error) {
	if m.move, err = records.Get(ctx, a.records.VolumeMoves(ref.Namespace), ref); err != nil {
		return m, err
	}
	if m.volume, err = a.volume(ctx, v1alpha1.Ref{Namespace: ref.Namespace, Name: m.move.Spec.Volume}); err == nil && !m.move.Holds(m.volume) {
		err = api.Permanentf("the move %s no longer has its volume", ref)
	}
	return m, err
}

func moveOf(move *v1alpha1.VolumeMove) zfs.Move {
	return zfs.Move{Volume: volumeRef(move.Status.Volume.UID), Ownership: zfs.Ownership{UID: string(move.UID), Record: v1alpha1.RefTo(move).String()}}
}

// outgoing is a move that has yet to switch its volume, on its source. It is a [peer.Source].
type outgoing struct {
	moving
	records   *records.Client
	pool      *zfs.Pool
	targetKey ed25519.PublicKey
}

func (a *Agent) outgoing(ctx context.Context, h host, ref v1alpha1.Ref) (o outgoing, err error) {
	if o.moving, err = a.moving(ctx, ref); err != nil {
		return o, err
	}
	if o.move.Switched(o.volume) {
		return o, api.Waitf(api.CauseOther, "the move %s has switched its volume", ref)
	}
	o.records = a.records
	o.pool, err = h.open(ctx, o.move.Status.Source)
	return o, cmp.Or(err, checkWanted(o.move))
}

// openSource answers a target's request.
func (a *Agent) openSource(ctx context.Context, ref v1alpha1.Ref) (peer.Source, error) {
	h, err := a.host(ctx)
	if err != nil {
		return nil, err
	}
	o, err := a.outgoing(ctx, h, ref)
	if err != nil || o.move.Status.Target == nil {
		return o, err
	}
	target, err := a.records.StorageNodes().Get(ctx, o.move.Status.Target.Owner, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	o.targetKey = target.Status.PublicKey
	return o, nil
}

func (o outgoing) TargetKey() ed25519.PublicKey { return o.targetKey }

// Manifest leaves out the snapshots of backups, which finish where they began.
func (o outgoing) Manifest(ctx context.Context) (zfs.Manifest, error) {
	manifest, err := o.pool.Manifest(ctx, moveOf(o.move))
	if err != nil {
		return manifest, err
	}
	backups, err := o.records.Backups(o.move.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return manifest, err
	}
	manifest.Snapshots = slices.DeleteFunc(manifest.Snapshots, func(snapshot zfs.ManifestSnapshot) bool {
		return slices.ContainsFunc(backups.Items, func(backup v1alpha1.Backup) bool { return string(backup.UID) == snapshot.Ownership.UID })
	})
	return manifest, nil
}

func (o outgoing) Send(ctx context.Context, request zfs.StreamRequest, use func(io.Reader) error) error {
	return o.pool.SendSnapshot(ctx, moveOf(o.move), request, use)
}

// MeasureVolume returns what the snapshots of a move's volume will keep on its target.
func (a *Agent) MeasureVolume(ctx context.Context, ref v1alpha1.Ref) (bytes int64, _ error) {
	err := a.act(ctx, ref.UID, func(h host) error {
		o, err := a.outgoing(ctx, h, ref)
		if err == nil {
			bytes, err = o.pool.SnapshotBytes(ctx, moveOf(o.move))
		}
		return err
	})
	return bytes, err
}

// OfferVolume begins a move's next pass, which is the last if the volume is closed, and lets the target fetch it.
func (a *Agent) OfferVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		o, err := a.outgoing(ctx, h, ref)
		if err != nil {
			return err
		}
		a.peers.Offer(ref)
		if err := a.listen(h); err != nil {
			return err
		}
		defer lock(a.sources, o.move.Status.Volume.UID)()
		copied := zfs.Pass(o.move.Status.Passes)
		if !o.volume.Closed() {
			return o.pool.BeginPass(ctx, moveOf(o.move), copied+1, copied)
		}
		// With the lock held, each snapshot before the last pass has a finished record, which can follow it.
		recorded, err := a.recorded(ctx)
		if err := cmp.Or(err, awaitDependants[*v1alpha1.Snapshot](o.move, recorded)); err != nil {
			return err
		}
		return o.pool.BeginPass(ctx, moveOf(o.move), zfs.LastPass, copied)
	})
}

func (a *Agent) listen(h host) error {
	if err := a.peers.Listen(h.node.Spec.MoveEndpoint()); err != nil {
		return api.Waitf(api.CauseOther, "the storage owner %s cannot serve moves; set its moveAddress: %v", a.owner, err)
	}
	return nil
}

// awaitDependants returns a wait while a record of the type T is being made from a move's source.
func awaitDependants[T phase.Record](move *v1alpha1.VolumeMove, recorded map[types.UID]phase.Record) error {
	for _, record := range recorded {
		if _, wanted := record.(T); wanted && phase.Of(record) == v1alpha1.ReasonCreating && !records.Deleting(record) && onSource(move, record) {
			return api.Waitf(api.CauseOther, "%s is still being made from the volume's old dataset", v1alpha1.RefTo(record))
		}
	}
	return nil
}

// onSource reports whether a record is that of a snapshot, a backup or a clone of the dataset that a move leaves.
func onSource(move *v1alpha1.VolumeMove, record phase.Record) bool {
	var at *v1alpha1.Placement
	var content *v1alpha1.Content
	switch record := record.(type) {
	case *v1alpha1.Snapshot:
		at, content = record.Status.Placement, record.Status.Content
	case *v1alpha1.Backup:
		at, content = record.Status.Placement, record.Status.Content
	case *v1alpha1.Volume:
		if origin := record.Status.Origin; origin != nil {
			at, content = record.Status.Placement, &v1alpha1.Content{VolumeUID: origin.Volume}
		}
	}
	return at != nil && content != nil && at.PoolGUID == move.Status.Source.PoolGUID && content.VolumeUID == move.Status.Volume.UID
}

// WithdrawOffer stops sending the volume of a move that is being undone, and destroys the move's snapshots.
func (a *Agent) WithdrawOffer(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		a.peers.Withdraw(ref)
		move, err := records.Get(ctx, a.records.VolumeMoves(ref.Namespace), ref)
		if err != nil {
			return records.IgnoreNotFound(err)
		}
		pool, err := h.open(ctx, move.Status.Source)
		if err := cmp.Or(err, a.checkAbandoned(ctx, move)); err != nil {
			return err
		}
		defer a.sampleSoon()
		return pool.EndPasses(ctx, moveOf(move))
	})
}

// RetireSource destroys what a volume that is in service on its target has left on its source. That lingers for its clones.
func (a *Agent) RetireSource(ctx context.Context, ref v1alpha1.Ref) error {
	return a.onSwitched(ctx, ref, func(h host, m moving) error {
		if m.volume.Closed() {
			return api.Waitf(api.CauseOther, "the copy has not been exported yet")
		}
		a.peers.Withdraw(ref)
		pool, err := h.open(ctx, m.move.Status.Source)
		if err != nil {
			return err
		}
		if m.move.Status.Target.Owner != a.owner {
			if err := a.withdraw(ctx, h, m.volume); err != nil {
				return err
			}
		}
		datasets, listErr := pool.List(ctx)
		recorded, err := a.recorded(ctx)
		// Only what has no dataset yet needs the source alive. A backup may go on sending for days.
		unmade := maps.Clone(recorded)
		for _, dataset := range datasets {
			if needsRecord(dataset) {
				delete(unmade, lastRecord(dataset).UID)
			}
		}
		if err := cmp.Or(listErr, err, awaitDependants[phase.Record](m.move, unmade)); err != nil {
			return err
		}
		defer a.sampleSoon()
		return pool.RetireSource(ctx, moveOf(m.move), func(snapshot zfs.Dataset) bool {
			return needsRecord(snapshot) && !onSource(m.move, recorded[lastRecord(snapshot).UID])
		})
	})
}

// onSwitched does work for a move that has switched its volume, with that volume to itself.
func (a *Agent) onSwitched(ctx context.Context, ref v1alpha1.Ref, work func(host, moving) error) error {
	before, err := a.moving(ctx, ref)
	if err != nil {
		return classify(err)
	}
	return a.act(ctx, before.volume.UID, func(h host) error {
		m, err := a.moving(ctx, ref)
		if err != nil {
			return err
		}
		if !m.move.Switched(m.volume) {
			return api.Permanentf("the move %s has not switched its volume", ref)
		}
		return work(h, m)
	})
}
