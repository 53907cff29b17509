package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// A move takes its volume's lock, closes the volume, and switches it, each by a compare-and-swap of the
// volume's status. An attachment is one too, so no node has a closed volume. To abandon a move is to remove its
// lock before the switch, so exactly one of the two happens. The copy becomes a volume only after the switch, and an
// undo destroys nothing else. The source is destroyed only after the copy has been exported.

// LockVolume gives a move its volume. It returns no Ref if the volume is already where it is to be.
func (c *Cluster) LockVolume(ctx context.Context, ref v1alpha1.Ref) (payload.Located, error) {
	move, err := c.editMove(ctx, ref, func(move *v1alpha1.VolumeMove) { phase.Set(move, v1alpha1.ReasonCreating) })
	if err != nil {
		return payload.Located{}, err
	}
	var arrived bool
	volume, err := c.grant(ctx, volumeOfMove(move), func(volume *v1alpha1.Volume) (err error) {
		if move.Holds(volume) {
			return nil
		}
		if err := c.admitMove(ctx, move, volume); err != nil {
			return err
		}
		if arrived, err = c.arrived(ctx, move.Spec, volume); !arrived {
			volume.Status.Move = &v1alpha1.MoveLock{Name: move.Name, UID: move.UID}
		}
		return err
	})
	if err != nil {
		return payload.Located{}, err
	}
	_, err = c.editMove(ctx, ref, func(move *v1alpha1.VolumeMove) {
		if move.Status.Source == nil {
			move.Status.Volume, move.Status.Source = volume.Handle(), volume.Status.Placement
		}
		if arrived {
			phase.Set(move, v1alpha1.ReasonAvailable)
		}
	})
	switch {
	case ended(err):
		return payload.Located{}, cmp.Or(c.unlock(ctx, move, false), err)
	case arrived:
		return payload.Located{}, err
	}
	return locate(move, volume.Status.Placement), err
}

// editMove edits the status of a move that is still to be made.
func (c *Cluster) editMove(ctx context.Context, ref v1alpha1.Ref, edit func(*v1alpha1.VolumeMove)) (*v1alpha1.VolumeMove, error) {
	return records.UpdateStatus(ctx, c.Records.VolumeMoves(ref.Namespace), ref, func(move *v1alpha1.VolumeMove) error {
		if current := phase.Of(move); current != "" && current != v1alpha1.ReasonCreating {
			return api.Permanentf("the move %s has ended", ref)
		}
		edit(move)
		return checkLive(move)
	})
}

func (c *Cluster) admitMove(ctx context.Context, move *v1alpha1.VolumeMove, volume *v1alpha1.Volume) error {
	ref := v1alpha1.RefTo(volume)
	other, err := c.lockHolder(ctx, volume)
	switch {
	case err != nil:
		return err
	case move.Status.Source != nil:
		return api.Permanentf("the record of the move or of %s has been replaced since the move began; ask for another move", ref)
	case volume.Labels[api.LabelTaskID] != "":
		return api.Permanentf("%s belongs to task %s, and goes with it", ref, volume.Labels[api.LabelTaskID])
	case other != nil:
		return api.Waitf(api.CauseOther, "the move %s is at work on %s", other.Name, ref)
	case plan.RollbackDue(volume):
		return api.Waitf(api.CauseOther, "%s is being rolled back", ref)
	case phase.Of(volume) == v1alpha1.ReasonAvailable && !plan.Created(volume):
		return api.Waitf(api.CauseOther, "%s has no PV yet", ref)
	}
	if volume.Status.Dataset != "" {
		volume.Status.Move = nil // Its move's record was removed by force.
	}
	return cmp.Or(checkManaged(volume, "moved"), checkServed(volume))
}

// arrived reports whether a volume is where a move asks for it to be.
func (c *Cluster) arrived(ctx context.Context, spec v1alpha1.VolumeMoveSpec, volume *v1alpha1.Volume) (bool, error) {
	switch at := volume.Status.Placement; {
	case spec.Owner == "":
		return at.Owner != spec.AwayFrom, nil
	case spec.Owner != at.Owner, spec.Pool == "", spec.Pool == at.PoolGUID:
		return spec.Owner == at.Owner, nil
	}
	node, err := c.owner(ctx, spec.Owner)
	if err != nil {
		return false, err
	}
	pool := node.Status.Pool(volume.Status.Placement.PoolGUID)
	return pool != nil && pool.Name == spec.Pool, nil
}

func (c *Cluster) owner(ctx context.Context, name string) (*v1alpha1.StorageNode, error) {
	return records.Get(ctx, c.Records.StorageNodes(), v1alpha1.Ref{Name: name})
}

// moving reads a move that has its volume's lock, and that volume.
func (c *Cluster) moving(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.VolumeMove, *v1alpha1.Volume, error) {
	move, err := c.editMove(ctx, ref, func(*v1alpha1.VolumeMove) {})
	if err != nil {
		return nil, nil, err
	}
	volume, err := c.liveVolume(ctx, volumeOfMove(move))
	return move, volume, cmp.Or(err, checkHeld(move, volume))
}

func checkHeld(move *v1alpha1.VolumeMove, volume *v1alpha1.Volume) error {
	if !move.Holds(volume) {
		return api.Permanentf("the move %s no longer has its volume", v1alpha1.RefTo(move))
	}
	return nil
}

// PlaceMove chooses a move's target, and reserves room there. Once it has one, it adds what the volume and its snapshots have grown by.
func (c *Cluster) PlaceMove(ctx context.Context, placing payload.MovePlacing) error {
	move, volume, err := c.moving(ctx, placing.Move)
	if err != nil || volume.Closed() || move.Switched(volume) {
		return err
	}
	request := placement.Request{
		Protocol: volume.Spec.Protocol, Bytes: volume.Status.GrantedBytes, SnapshotBytes: placing.SnapshotBytes,
		Owner: move.Spec.Owner, Pool: move.Spec.Pool, AwayFrom: move.Spec.AwayFrom, Move: true,
	}
	if target := move.Status.Target; target != nil {
		c.ledgers.Lock()
		defer c.ledgers.Unlock()
		_, err := records.UpdateStatus(ctx, c.Records.StorageNodes(), v1alpha1.Ref{Name: target.Owner}, func(node *v1alpha1.StorageNode) error {
			return placement.TopUp(node, target.PoolGUID, volume.Handle(), request)
		})
		return explain(err, true)
	}
	if request.Bound, err = c.boundDomains(ctx, volume); err != nil {
		return err
	}
	if request.Domains = request.Bound; len(request.Bound) == 0 {
		request.Domains = volume.Spec.NetworkDomains
	}
	target, err := c.reserve(ctx, volume.Handle(), request)
	// Whoever drains an owner can still add one that the volume fits.
	if refusal, refused := errors.AsType[placement.Refusal](err); refused && move.Spec.AwayFrom != "" && placing.Patient {
		return api.Waitf(api.CauseOther, "%v", refusal)
	} else if err != nil {
		return explain(err, placing.Patient)
	}
	_, err = c.editMove(ctx, placing.Move, func(move *v1alpha1.VolumeMove) {
		move.Status.Target = cmp.Or(move.Status.Target, &target)
		meta.RemoveStatusCondition(move.Conditions(), v1alpha1.ConditionStalled)
	})
	if ended(err) {
		return cmp.Or(c.releaseLeaked(ctx, volume.Handle()), err)
	}
	return err
}

// boundDomains returns the domains that a volume's PVs name.
func (c *Cluster) boundDomains(ctx context.Context, volume *v1alpha1.Volume) (domains []v1alpha1.Domain, _ error) {
	own, err := c.persistentVolumeOf(ctx, volume)
	for _, pv := range append(c.caches.pvs.Indexed(string(volume.DatasetID())), own) {
		if pv != nil && pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
			domains = append(domains, domainsOf(pv.Spec.NodeAffinity.Required)...)
		}
	}
	slices.Sort(domains)
	return slices.Compact(domains), err
}

func domainsOf(selector *corev1.NodeSelector) (domains []v1alpha1.Domain) {
	for _, term := range selector.NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			for _, value := range expression.Values {
				if expression.Key == api.LabelNetworkDomain && expression.Operator == corev1.NodeSelectorOpIn {
					domains = append(domains, v1alpha1.Domain(value))
				}
			}
		}
	}
	return domains
}

// CloseVolume stops all use of a volume that has been copied, once no node has it.
func (c *Cluster) CloseVolume(ctx context.Context, ref v1alpha1.Ref) error {
	move, volume, err := c.moving(ctx, ref)
	if err != nil || volume.Closed() || move.Switched(volume) {
		return err
	}
	if _, err := c.grant(ctx, v1alpha1.RefTo(volume), func(volume *v1alpha1.Volume) error {
		switch status := volume.Status; {
		case !move.Holds(volume), move.Switched(volume):
			return checkHeld(move, volume)
		case len(status.Attachments) > 0:
			return api.Waitf(api.CauseOther, "%s has been copied, and is in use on node %s; stop its Pods to finish the move", v1alpha1.RefTo(volume), status.Attachments[0].Node)
		case len(status.AdmittedAddresses) > 0:
			return api.Waitf(api.CauseOther, "%s is being detached", v1alpha1.RefTo(volume))
		}
		volume.Status.Move.Closed = true
		return nil
	}); err != nil {
		return err
	}
	return c.stallMove(ctx, payload.Stall{Ref: ref})
}

// SwitchVolume places a closed volume on its checked copy.
func (c *Cluster) SwitchVolume(ctx context.Context, ref v1alpha1.Ref) error {
	move, volume, err := c.moving(ctx, ref)
	if err != nil {
		return err
	}
	_, err = c.grant(ctx, v1alpha1.RefTo(volume), func(volume *v1alpha1.Volume) error {
		switch {
		case !move.Holds(volume), move.Switched(volume):
			return checkHeld(move, volume)
		case !volume.Closed() || !move.Status.Checked:
			return api.Waitf(api.CauseOther, "the copy has not been checked yet")
		}
		status := &volume.Status
		// With no dataset on its record, neither owner exports the volume until the target has made the copy ready.
		status.Placement, status.MovedBy, status.Dataset = move.Status.Target, move.UID, ""
		return nil
	})
	return err
}

// FinishMove records that a move whose source has been destroyed is done.
func (c *Cluster) FinishMove(ctx context.Context, ref v1alpha1.Ref) error {
	_, err := records.UpdateStatus(ctx, c.Records.VolumeMoves(ref.Namespace), ref, func(move *v1alpha1.VolumeMove) error {
		phase.Set(move, v1alpha1.ReasonAvailable)
		return nil
	})
	return records.IgnoreNotFound(err)
}

// AbandonMove opens the volume of a move that has failed or is being deleted. It needs neither owner to be online.
func (c *Cluster) AbandonMove(ctx context.Context, ref v1alpha1.Ref) error {
	move, err := c.move(ctx, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	return c.unlock(ctx, move, false)
}

// unlock removes a move's lock. Once the volume is switched, that takes a move that is done.
func (c *Cluster) unlock(ctx context.Context, move *v1alpha1.VolumeMove, done bool) error {
	_, err := records.UpdateStatus(ctx, c.Records.Volumes(move.Namespace), volumeOfMove(move), func(volume *v1alpha1.Volume) error {
		switch {
		case !move.Holds(volume):
		case move.Switched(volume) && !done:
			return api.Waitf(api.CauseOther, "the volume has been switched, so the move goes on")
		default:
			volume.Status.Move = nil
		}
		return nil
	})
	return records.IgnoreNotFound(err)
}

// ForgetMove removes the lock, the unused room and the finalizer of a move that has ended.
func (c *Cluster) ForgetMove(ctx context.Context, ref v1alpha1.Ref) error {
	move, err := c.move(ctx, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if err := c.unlock(ctx, move, phase.Of(move) == v1alpha1.ReasonAvailable); err != nil {
		return err
	}
	if err := c.releaseLeaked(ctx, move.Status.Volume); err != nil {
		return err
	}
	return records.RemoveFinalizer(ctx, c.Records.VolumeMoves(ref.Namespace), ref)
}
