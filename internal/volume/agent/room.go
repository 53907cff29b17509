package agent

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// usageOf describes a pool's volumes, with all of their snapshots, whoever took those.
// It leaves out the deleted ones, which cannot grow.
func usageOf(datasets []zfs.Dataset) map[types.UID]placement.Usage {
	kept := map[string]int64{}
	for _, dataset := range datasets {
		if volume, _, isSnapshot := strings.Cut(dataset.Path, "@"); isSnapshot {
			kept[volume] += dataset.Written
		}
	}
	volumes := map[types.UID]placement.Usage{}
	for _, d := range datasets {
		if _, ours := d.Ref(); ours && d.Kind != zfs.Snapshot && !d.Deleted {
			volumes[types.UID(d.Ownership.UID)] = placement.Usage{
				Zvol: d.Kind == zfs.Zvol, Size: d.Size, WriteLimit: d.WriteLimit, Used: d.Used, Snapshots: kept[d.Path],
			}
		}
	}
	return volumes
}

func receivedOf(datasets []zfs.Dataset) map[types.UID]int64 {
	received := map[types.UID]int64{}
	for _, d := range datasets {
		if d.Kind != zfs.Snapshot && d.TemporaryFor() != "" {
			received[api.DatasetID(d.Path)] = d.Used
		}
	}
	return received
}

// commit counts a new snapshot of source, which is nil if that has gone, against its pool. If the pool
// has no room for it, commit calls destroy and refuses.
func (a *Agent) commit(ctx context.Context, pool *zfs.Pool, source *v1alpha1.Volume, snapshot zfs.Dataset, destroy func() error) error {
	// Nothing overwrites what a volume leaves when it moves. A write limit that the pool has counted in full bounds the snapshots too.
	if source == nil || source.Closed() || source.Status.Placement.Owner != a.owner || snapshot.Written == 0 || 0 < source.WriteLimit() && source.WriteLimit() <= source.Status.GrantedBytes {
		return nil
	}
	defer a.sampleSoon()
	var refusal error
	_, err := records.UpdateStatus(ctx, a.records.StorageNodes(), v1alpha1.Ref{Name: a.owner}, func(node *v1alpha1.StorageNode) error {
		guid := source.Status.Placement.PoolGUID
		if refusal = placement.CommitSnapshot(node, guid, snapshot.Written); refusal == nil {
			return nil
		}
		// A sample or an earlier attempt may have counted it already.
		datasets, err := pool.List(ctx)
		if err != nil || placement.Recount(node, guid, usageOf(datasets)) {
			refusal = nil
		}
		return cmp.Or(err, refusal)
	})
	if refusal == nil {
		return err
	}
	if err := destroy(); err != nil {
		return err
	}
	return &api.PermanentError{Reason: api.ReasonNoRoom, Message: refusal.Error()}
}
