package apply

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// PlaceVolume gives a volume a pool with room reserved on it, and a key if it needs one.
func (c *Cluster) PlaceVolume(ctx context.Context, placing payload.Placing) (payload.Located, error) {
	volume, err := c.grant(ctx, placing.Volume, func(volume *v1alpha1.Volume) error {
		if phase.Of(volume) == "" {
			phase.Set(volume, v1alpha1.ReasonCreating)
		}
		if volume.Status.Placement == nil {
			return nil
		}
		return fillID(volume, &volume.Status.DatasetID)
	})
	if err != nil {
		return payload.Located{}, err
	}
	if volume.Status.Placement == nil {
		if volume, err = c.place(ctx, volume, placing.Patient); err != nil {
			return payload.Located{}, err
		}
	}
	if err := noteID(ctx, c.Records.Volumes(volume.Namespace), volume, volume.DatasetID()); err != nil {
		return payload.Located{}, err
	}
	switch {
	case volume.Status.Dataset != "":
	case volume.Adopted():
		err = c.inheritAttachments(ctx, v1alpha1.RefTo(volume))
	case volume.Imported():
		err = c.checkSoleImport(ctx, volume)
	case volume.Status.Key != nil:
		err = c.keyVolume(ctx, volume)
	}
	return locate(volume, volume.Status.Placement), err
}

func (c *Cluster) place(ctx context.Context, volume *v1alpha1.Volume, patient bool) (*v1alpha1.Volume, error) {
	ref, spec := v1alpha1.RefTo(volume), volume.Spec
	if volume.Imported() {
		return nil, api.Permanentf(`a dataset can be imported only by "stowage volume import"; delete this record, and use that`)
	}
	if err := checkNoted(volume, ""); err != nil {
		return nil, err
	}
	request := placement.Request{
		Protocol: spec.Protocol, Bytes: spec.Size.Value(), WriteLimit: volume.WriteLimit(),
		Owner: spec.Owner, Pool: spec.Pool, Domains: spec.NetworkDomains,
	}
	var from source
	if spec.Source != nil {
		var err error
		if from, err = c.source(ctx, volume.Namespace, *spec.Source); err != nil {
			return nil, err
		}
		if err := from.admits(spec); err != nil {
			return nil, err
		}
		request.Source = from.placement
	}
	chosen, err := c.reserve(ctx, ref, request)
	if refusal, refused := errors.AsType[placement.Refusal](err); refused {
		if err := c.tryAnotherNode(ctx, volume, request, refusal); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, explain(err, patient)
	}

	volume, err = c.grant(ctx, ref, func(volume *v1alpha1.Volume) error {
		if volume.Status.Placement != nil {
			return nil
		}
		volume.Status.Placement, volume.Status.GrantedBytes, volume.Status.DatasetID = &chosen, request.Bytes, volume.UID
		if spec.Source != nil {
			volume.Status.Origin = &from.origin
		}
		if spec.Encrypted || from.key != nil {
			volume.Status.Key = c.Keys.Ref(volume.UID)
		}
		return nil
	})
	if ended(err) || err == nil && volume.Status.Placement.PoolGUID != chosen.PoolGUID {
		// The record went meanwhile, or a rival attempt chose another pool first.
		if err := c.unreserve(ctx, chosen.Owner, func(guid string, r v1alpha1.Reservation) bool {
			return guid == chosen.PoolGUID && r.Volume.UID == ref.UID
		}); err != nil {
			return nil, err
		}
	}
	return volume, err
}

// reserve chooses a pool and writes to its ledger, as one compare-and-swap. It
// looks for the volume's own reservation first, so a retry makes no second one.
func (c *Cluster) reserve(ctx context.Context, volume v1alpha1.Ref, request placement.Request) (chosen v1alpha1.Placement, err error) {
	c.ledgers.Lock()
	defer c.ledgers.Unlock()
	err = retry.RetryOnConflict(records.Contention, func() error {
		nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var held bool
		if chosen, held = placement.Reserved(nodes.Items, volume.UID, request); held {
			return nil
		}
		if chosen, err = placement.Choose(nodes.Items, request); err != nil {
			return err
		}
		node := &nodes.Items[slices.IndexFunc(nodes.Items, func(n v1alpha1.StorageNode) bool { return n.Name == chosen.Owner })]
		pool := node.Status.Pool(chosen.PoolGUID)
		pool.Reservations = append(pool.Reservations, v1alpha1.Reservation{Volume: volume, SizeBytes: request.Bytes, Bytes: request.Room(*pool)})
		_, err = c.Records.StorageNodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
	return chosen, err
}

// unreserve drops those of an owner's reservations that unwanted picks.
func (c *Cluster) unreserve(ctx context.Context, owner string, unwanted func(poolGUID string, r v1alpha1.Reservation) bool) error {
	c.ledgers.Lock()
	defer c.ledgers.Unlock()
	_, err := records.UpdateStatus(ctx, c.Records.StorageNodes(), v1alpha1.Ref{Name: owner}, func(node *v1alpha1.StorageNode) error {
		for i := range node.Status.Pools {
			pool := &node.Status.Pools[i]
			pool.Reservations = slices.DeleteFunc(pool.Reservations, func(r v1alpha1.Reservation) bool { return unwanted(pool.GUID, r) })
		}
		return nil
	})
	return records.IgnoreNotFound(err)
}

// unreserveVolume searches every ledger, since an attempt may have reserved and
// ended before it recorded where.
func (c *Cluster) unreserveVolume(ctx context.Context, dataset types.UID) error {
	nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	its := func(r v1alpha1.Reservation) bool { return r.Volume.UID == dataset }
	for _, node := range nodes.Items {
		if !slices.ContainsFunc(node.Status.Pools, func(p v1alpha1.Pool) bool { return slices.ContainsFunc(p.Reservations, its) }) {
			continue
		}
		if err := c.unreserve(ctx, node.Name, func(_ string, r v1alpha1.Reservation) bool { return its(r) }); err != nil {
			return err
		}
	}
	return nil
}

// explain turns a refusal into a wait, if waiting can help, or a permanent error.
func explain(err error, patient bool) error {
	refusal, refused := errors.AsType[placement.Refusal](err)
	switch {
	case !refused:
		return err
	case refusal.Outlook() == placement.Soon:
		return api.Waitf(api.CauseOther, "%v", refusal)
	case refusal.Outlook() == placement.Full && patient:
		return api.Waitf(api.CauseClaim, "%v", refusal)
	}
	return api.Permanentf("%v", refusal)
}
