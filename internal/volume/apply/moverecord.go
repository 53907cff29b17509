package apply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// WatchMoves is Watch for moves and for the owners that are being drained. It must come after Watch.
func (c *Cluster) WatchMoves(ctx context.Context, moveChanged, drainChanged func(v1alpha1.Ref)) {
	c.owners = k8s.NewCache(c.Records.StorageNodes(), k8s.CacheOptions[*v1alpha1.StorageNode]{})
	c.moves = k8s.NewCache(c.Records.VolumeMoves(""), k8s.CacheOptions[*v1alpha1.VolumeMove]{
		Index: func(move *v1alpha1.VolumeMove) []string { return []string{volumeOfMove(move).String()} },
	})
	follow(ctx, c.owners, drainChanged, func(node *v1alpha1.StorageNode) v1alpha1.Ref { return v1alpha1.Ref{Name: node.Name} }, func(node *v1alpha1.StorageNode) string {
		return fmt.Sprintln(node.Generation, drainDue(node))
	})
	follow(ctx, c.moves, func(move v1alpha1.Ref) {
		moveChanged(move)
		for _, node := range c.owners.List() {
			drainChanged(v1alpha1.Ref{Name: node.Name})
		}
	}, nameOf, recordNews)
	onChange(c.caches.volumes, func(volume v1alpha1.Ref) {
		for _, move := range c.moves.Indexed(volume.String()) {
			moveChanged(nameOf(move))
		}
	}, nameOf, func(volume *v1alpha1.Volume) string {
		return fmt.Sprintln(recordNews(volume), len(volume.Status.Attachments), volume.Status.AdmittedAddresses, volume.Status.Move, volume.Status.Capacity)
	})
}

func volumeOfMove(move *v1alpha1.VolumeMove) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: move.Namespace, Name: move.Spec.Volume}
}

// CachedMove is CachedVolume for a move.
func (c *Cluster) CachedMove(ref v1alpha1.Ref) (w plan.MoveWorld) {
	if w.Move = c.moves.Get(ref.Namespace, ref.Name); w.Move != nil {
		w.Volume = c.caches.volumes.Get(ref.Namespace, w.Move.Spec.Volume)
	}
	return w
}

// ObserveMove reads a move's world from the API server.
func (c *Cluster) ObserveMove(ctx context.Context, ref v1alpha1.Ref) (w plan.MoveWorld, err error) {
	if w.Move, err = k8s.Optional(c.move(ctx, ref)); w.Move == nil {
		return w, err
	}
	if w.Volume, err = k8s.Optional(c.volume(ctx, volumeOfMove(w.Move))); err != nil {
		return w, err
	}
	w.Now = time.Now()
	w.Maker, err = c.makerOf(ctx, w.Move, api.MoveWorkflowID(ref))
	return w, err
}

func (c *Cluster) move(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.VolumeMove, error) {
	return records.Get(ctx, c.Records.VolumeMoves(ref.Namespace), ref)
}

// RecordMove creates a move's record, or takes charge of the one that the request names by UID.
func (c *Cluster) RecordMove(ctx context.Context, request api.MoveRequest) (v1alpha1.Ref, error) {
	return ensureRecord(ctx, c.Records.VolumeMoves(request.Ref.Namespace), request.Ref, request.Maker, func() (*v1alpha1.VolumeMove, error) {
		move := &v1alpha1.VolumeMove{ObjectMeta: recordMeta(request.Ref, nil, request.Maker, ""), Spec: request.Spec}
		move.Annotations[api.AnnotationRefuseIfFull] = "true"
		return move, nil
	})
}

// ConfirmMove hands a record that a request has made to its driver.
func (c *Cluster) ConfirmMove(ctx context.Context, ref v1alpha1.Ref) error {
	return confirm(ctx, c.Records.VolumeMoves(ref.Namespace), ref)
}

// AwaitMove is AwaitVolume for a move.
func (c *Cluster) AwaitMove(ctx context.Context, goal payload.Goal) error {
	_, err := await(ctx, c.Records.VolumeMoves(goal.Record.Namespace), goal, func(move *v1alpha1.VolumeMove) bool {
		return phase.Of(move) == v1alpha1.ReasonAvailable
	})
	return err
}

// DeleteMove deletes a move that was made for a maker. It returns no Ref if there is none.
func (c *Cluster) DeleteMove(ctx context.Context, deletion api.Deletion) (v1alpha1.Ref, error) {
	move, err := c.move(ctx, deletion.Ref)
	if err != nil || move.Annotations[api.AnnotationMaker] != deletion.Maker {
		return v1alpha1.Ref{}, records.IgnoreNotFound(err)
	}
	return v1alpha1.RefTo(move), records.IgnoreNotFound(c.Records.VolumeMoves(move.Namespace).Delete(ctx, move.Name, exactly(move)))
}

// stallMove is stallRecord for a move. One that has failed keeps its reason, and one that is done cannot stall.
func (c *Cluster) stallMove(ctx context.Context, stall payload.Stall) error {
	move, err := c.move(ctx, stall.Ref)
	if err != nil || phase.Of(move) == v1alpha1.ReasonAvailable {
		return err
	}
	_, err = stallUnlessFailed(ctx, c.Records.VolumeMoves(move.Namespace), stall)
	return err
}

// lockHolder returns the move that has a volume's lock, or nil if there is none, or its record is gone.
func (c *Cluster) lockHolder(ctx context.Context, volume *v1alpha1.Volume) (*v1alpha1.VolumeMove, error) {
	lock := volume.Status.Move
	if lock == nil {
		return nil, nil
	}
	return k8s.Optional(c.move(ctx, v1alpha1.Ref{Namespace: volume.Namespace, Name: lock.Name, UID: lock.UID}))
}

// stopMove returns a wait until no move is at work on a volume that is being deleted. Only the
// volume's record shows which pool has its data, so it must outlast the move.
func (c *Cluster) stopMove(ctx context.Context, volume *v1alpha1.Volume) error {
	move, err := c.lockHolder(ctx, volume)
	if move == nil {
		return err
	}
	if !move.Switched(volume) {
		err = c.stallMove(ctx, payload.Stall{Ref: v1alpha1.RefTo(move), Failed: true, Message: v1alpha1.RefTo(volume).String() + " is being deleted"})
	}
	return cmp.Or(records.IgnoreNotFound(err), error(api.Waitf(api.CauseOther, "the move %s has yet to end", move.Name)))
}
