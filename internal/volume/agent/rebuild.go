package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/firewall"
	"github.com/stowage-dev/stowage/internal/volume/udev"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// turnTimeout bounds a rebuild's wait for the operations at work. New ones and
// the inventory wait behind it, and one slow pool must not stop them all.
const turnTimeout = 20 * time.Second

// rebuild loads the keys and makes the exports that the records call for, as a
// reboot requires. It reports whether it could for every volume on a usable
// pool. No operation runs meanwhile, so the records that it reads stay true.
func (a *Agent) rebuild(ctx context.Context, h host) (whole bool, err error) {
	waiting, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	if a.turns.Acquire(waiting, concurrency) != nil {
		a.logger.WarnContext(ctx, "an operation is slow, so the exports are rebuilt in a later round")
		return false, ctx.Err()
	}
	defer a.turns.Release(concurrency)
	volumes, err := a.ownVolumes(ctx)
	if err != nil {
		return false, err
	}
	for _, volume := range volumes {
		if move := volume.Status.Move; move != nil && move.UID != volume.Status.MovedBy {
			a.peers.Offer(v1alpha1.Ref{Namespace: volume.Namespace, Name: move.Name, UID: move.UID})
		}
	}
	var offers []offer
	var failures []error
	for _, guid := range h.node.Spec.AuthoritativePoolGUIDs {
		found, err := a.activatePool(ctx, h, guid, volumes)
		offers, failures = append(offers, found...), append(failures, err)
	}
	failures = append(failures, h.exports.restore(ctx, volumes, offers))

	a.served.Clear()
	for _, o := range offers {
		a.served.Store(o.volume.DatasetID(), true)
		failures = append(failures, a.followRename(ctx, h, o))
	}
	if err := errors.Join(failures...); err != nil {
		a.logger.ErrorContext(ctx, "some volumes are not exported", "error", err)
		return false, nil
	}
	a.logger.InfoContext(ctx, "the exports match the records", "volumes", len(offers))
	return true, nil
}

// restore exports offers, which are those of volumes that can be. No node reaches the NVMe
// port before its own targets are there, which for a pool that is missing may take long.
func (e exports) restore(ctx context.Context, volumes []v1alpha1.Volume, offers []offer) error {
	if e.spec.NVMe == nil {
		return e.serve(ctx, offers...)
	}
	failures := []error{udev.IgnoreZvols(ctx)}
	if port, missing := e.rulesFor(volumes); missing {
		port.Refused = firewall.Everyone
		failures = append(failures, port.Apply(ctx))
	}
	failures = append(failures, e.serve(ctx, offers...))
	port, missing := e.rulesFor(volumes)
	if missing {
		failures = append(failures, fmt.Errorf("the nodes at %v cannot connect until each of their volumes is exported or detached", port.Refused))
	}
	return errors.Join(append(failures, port.Apply(ctx))...)
}

func (a *Agent) ownVolumes(ctx context.Context) ([]v1alpha1.Volume, error) {
	volumes, err := a.records.PlacedVolumes(ctx, fields.OneTermEqualSelector(v1alpha1.FieldOwner, a.owner))
	if err != nil {
		return nil, fmt.Errorf("list the owner's volumes: %w", err)
	}
	return volumes, nil
}

// activatePool reads a whole pool with one command, and runs more only for the
// volumes that need them.
func (a *Agent) activatePool(ctx context.Context, h host, guid string, volumes []v1alpha1.Volume) ([]offer, error) {
	pool, datasets, err := h.list(ctx, guid)
	if errors.Is(err, zfs.ErrPoolUnavailable) {
		// The inventory reports it, and its return starts another rebuild.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	active := map[types.UID]zfs.Dataset{}
	for _, dataset := range datasets {
		if ref, _ := dataset.Ref(); ref == volumeRef(types.UID(ref.UID)) && dataset.Active() {
			active[types.UID(ref.UID)] = dataset
		}
	}
	var offers []offer
	var failures []error
	for i := range volumes {
		volume := &volumes[i]
		if volume.Status.Placement.PoolGUID != guid || volume.Status.Dataset == "" {
			continue
		}
		dataset, ready := active[volume.DatasetID()]
		if !ready {
			if dataset, err = a.activate(ctx, pool, volume); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", v1alpha1.RefTo(volume), err))
				continue
			}
		}
		o, err := a.offer(ctx, volume, dataset)
		if err == nil {
			offers, err = append(offers, o), describeDataset(ctx, pool, volume, dataset)
		}
		failures = append(failures, err)
	}
	return offers, errors.Join(failures...)
}

func (a *Agent) followRename(ctx context.Context, h host, o offer) error {
	was, now := o.volume.Status, o.volume.Status
	if h.describe(&now, o); now.Dataset == was.Dataset && now.ExportPath == was.ExportPath {
		return nil
	}
	_, err := records.UpdateStatus(ctx, a.records.Volumes(o.volume.Namespace), v1alpha1.RefTo(o.volume), func(volume *v1alpha1.Volume) error {
		return h.redescribe(volume, o)
	})
	return records.IgnoreNotFound(err)
}

// exportsLost notices a server that was reset while the agent ran.
func (a *Agent) exportsLost(h host) bool {
	var wanted []types.UID
	for uid := range a.served.Range {
		wanted = append(wanted, uid.(types.UID))
	}
	present, _ := h.exports.list() // What cannot be listed counts as lost.
	for _, uid := range wanted {
		_, exported := present[uid]
		// It may have been withdrawn on purpose since.
		if _, still := a.served.Load(uid); still && !exported {
			return true
		}
	}
	return false
}
