package apply

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// SweepLedgers releases the reservations and the pending keys that no volume will
// ever take up. No data rests on them, so it needs no proof of whose they were.
func (c *Cluster) SweepLedgers(ctx context.Context, request api.SweepRequest) (swept payload.LedgerSweep, err error) {
	nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return swept, err
	}
	if !request.DryRun {
		if err := c.moveKeys(ctx); err != nil {
			swept.Report.Warnings = append(swept.Report.Warnings, fmt.Sprintf("move the keys: %v", err))
		}
	}
	if swept.Report.Orphans, err = c.sweepKeys(ctx, request.DryRun); err == nil {
		swept.Keys, err = c.deletedKeys(ctx)
	}
	if err != nil {
		swept.Report.Warnings = append(swept.Report.Warnings, fmt.Sprintf("search the keys: %v", err))
	}
	for _, node := range nodes.Items {
		if placement.Online(&node) {
			swept.Online = append(swept.Online, node.Name)
		} else {
			swept.Report.Warnings = append(swept.Report.Warnings, fmt.Sprintf("the storage owner %s is offline, and was not searched", node.Name))
		}
		for _, pool := range node.Status.Pools {
			orphans, err := c.sweepLedger(ctx, node.Name, pool, request.DryRun)
			if err != nil {
				return swept, err
			}
			swept.Report.Orphans = append(swept.Report.Orphans, orphans...)
		}
	}
	return swept, nil
}

func (c *Cluster) sweepLedger(ctx context.Context, owner string, pool v1alpha1.Pool, dryRun bool) (orphans []api.Orphan, err error) {
	for _, held := range pool.Reservations {
		leaked, err := c.leaked(ctx, pool.GUID, held)
		if err != nil {
			return nil, err
		}
		if !leaked {
			continue
		}
		orphan := api.Orphan{Objects: []string{fmt.Sprintf("Reservation/%s/%s", owner, held.Volume)}, Outcome: api.SweepFound}
		if !dryRun {
			if err := c.unreserve(ctx, owner, func(guid string, r v1alpha1.Reservation) bool { return guid == pool.GUID && r == held }); err != nil {
				return nil, err
			}
			orphan.Outcome = api.SweepReleased
		}
		orphans = append(orphans, orphan)
	}
	return orphans, nil
}

// releaseLeaked is the sweep of one volume's reservations.
func (c *Cluster) releaseLeaked(ctx context.Context, volume v1alpha1.Ref) error {
	nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		for _, pool := range node.Status.Pools {
			pool.Reservations = slices.DeleteFunc(pool.Reservations, func(held v1alpha1.Reservation) bool { return held.Volume.UID != volume.UID })
			if _, err := c.sweepLedger(ctx, node.Name, pool, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) leaked(ctx context.Context, poolGUID string, held v1alpha1.Reservation) (bool, error) {
	volume, err := c.Records.VolumeByHandle(ctx, held.Volume)
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil || volume.Status.Placement == nil || volume.Status.Move != nil:
		return false, err
	case volume.Status.Placement.PoolGUID != poolGUID:
		return true, nil
	case phase.Of(volume) == v1alpha1.ReasonFailed && volume.Status.Dataset == "":
		return true, nil
	case volume.Status.GrantedBytes >= held.SizeBytes:
		return false, nil
	}
	growing, err := c.anyOpen(ctx, api.Growth{Volume: held.Volume, Bytes: held.SizeBytes}.WorkflowID())
	planned := slices.ContainsFunc(c.around(nameOf(volume), volume).Plan().Operations, func(o payload.VolumeOperation) bool { return o.Bytes == held.SizeBytes })
	if err != nil || growing || planned {
		return false, err
	}
	// The growth may have been granted just before its workflow closed.
	volume, err = c.Records.VolumeByHandle(ctx, held.Volume)
	return err == nil && volume.Status.GrantedBytes < held.SizeBytes, err
}

// JudgeLeaks says of each leak why it must be kept, unless it provably belonged
// to a task of this installation that has finished, and has released its storage.
func (c *Cluster) JudgeLeaks(ctx context.Context, leaks []payload.Leak) (_ []payload.Leak, err error) {
	for i, leak := range leaks {
		if leaks[i].Kept, err = c.reasonToKeep(ctx, leak); err != nil {
			leaks[i].Kept = fmt.Sprintf("its task could not be asked: %v", err)
		}
	}
	return leaks, ctx.Err()
}

func (c *Cluster) reasonToKeep(ctx context.Context, leak payload.Leak) (string, error) {
	switch {
	case leak.Kept != "", leak.Key:
		return leak.Kept, nil
	case leak.Task == "":
		return fmt.Sprintf(`its record %s is gone, and it is retained; see "stowage volume retained"`, leak.Record), nil
	case leak.Installation != c.Installation:
		return "its task is another installation's", nil
	}
	switch run, err := c.Describe(ctx, string(leak.Task), ""); run {
	case plan.RunUnknown:
		return "no workflow shows that its task has finished; destroy it by hand if it has", err
	case plan.RunOpen:
		return "its task is still running", nil
	default:
		// The Job that says how long a workspace is kept may have been lost along with the record.
		status, err := c.TaskStatus(ctx, leak.Task)
		if err != nil || status.Released && status.RetainedUntil.IsZero() {
			return "", err
		}
		return "its task kept its workspace, or never released it; adopt it to read it or to delete it", nil
	}
}
