package volume

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// SweepLedgers releases the reservations and the pending keys that no volume will
// ever take up. No data rests on them, so it needs no proof of whose they were.
func (a *Activities) SweepLedgers(ctx context.Context, request api.SweepRequest) (swept payload.LedgerSweep, err error) {
	defer classify(&err)
	nodes, err := a.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return swept, err
	}
	if swept.Report.Orphans, err = a.sweepKeys(ctx, request.DryRun); err != nil {
		swept.Report.Warnings = append(swept.Report.Warnings, fmt.Sprintf("search the keys: %v", err))
	}
	for _, node := range nodes.Items {
		if placement.Online(&node) {
			swept.Online = append(swept.Online, node.Name)
		} else {
			swept.Report.Warnings = append(swept.Report.Warnings, fmt.Sprintf("the storage owner %s is offline, and was not searched", node.Name))
		}
		for _, pool := range node.Status.Pools {
			orphans, err := a.sweepLedger(ctx, node.Name, pool, request.DryRun)
			if err != nil {
				return swept, err
			}
			swept.Report.Orphans = append(swept.Report.Orphans, orphans...)
		}
	}
	return swept, nil
}

func (a *Activities) sweepLedger(ctx context.Context, owner string, pool v1alpha1.Pool, dryRun bool) (orphans []api.Orphan, err error) {
	for _, held := range pool.Reservations {
		leaked, err := a.leaked(ctx, pool.GUID, held)
		if err != nil {
			return nil, err
		}
		if !leaked {
			continue
		}
		orphan := api.Orphan{Objects: []string{fmt.Sprintf("Reservation/%s/%s", owner, held.Volume)}, Outcome: api.SweepFound}
		if !dryRun {
			if err := a.unreserve(ctx, owner, func(guid string, r v1alpha1.Reservation) bool { return guid == pool.GUID && r == held }); err != nil {
				return nil, err
			}
			orphan.Outcome = api.SweepReleased
		}
		orphans = append(orphans, orphan)
	}
	return orphans, nil
}

func (a *Activities) leaked(ctx context.Context, poolGUID string, held v1alpha1.Reservation) (bool, error) {
	volume, err := a.volume(ctx, held.Volume)
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil || volume.Status.Placement == nil:
		return false, err
	case volume.Status.Placement.PoolGUID != poolGUID:
		return true, nil
	case records.Phase(volume) == v1alpha1.ReasonFailed && volume.Status.Dataset == "":
		return true, nil
	case volume.Status.GrantedBytes >= held.SizeBytes:
		return false, nil
	}
	status, err := a.workflowStatus(ctx, api.Growth{Volume: held.Volume, Bytes: held.SizeBytes}.WorkflowID())
	if err != nil || isOpen(status) {
		return false, err
	}
	// The growth may have been granted just before its workflow closed.
	volume, err = a.volume(ctx, held.Volume)
	return err == nil && volume.Status.GrantedBytes < held.SizeBytes, err
}

// JudgeLeaks says of each leak why it must be kept, unless it provably belonged
// to a task of this installation that has finished.
func (a *Activities) JudgeLeaks(ctx context.Context, leaks []payload.Leak) (_ []payload.Leak, err error) {
	defer classify(&err)
	for i, leak := range leaks {
		if leaks[i].Kept, err = a.reasonToKeep(ctx, leak); err != nil {
			return nil, err
		}
	}
	return leaks, nil
}

func (a *Activities) reasonToKeep(ctx context.Context, leak payload.Leak) (string, error) {
	switch {
	case leak.Kept != "":
		return leak.Kept, nil
	case leak.Task == "":
		return fmt.Sprintf("its record %s is gone, but it was persistent; destroy it by hand if it is finished with", leak.Record), nil
	case leak.Installation != a.Installation:
		return "its task is another installation's", nil
	}
	switch status, err := a.workflowStatus(ctx, string(leak.Task)); {
	case status == enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED:
		return "no workflow shows that its task has finished; destroy it by hand if it has", err
	case isOpen(status):
		return "its task is still running", nil
	default:
		return "", nil
	}
}

// isOpen includes a paused workflow, which goes on where it was.
func isOpen(status enums.WorkflowExecutionStatus) bool {
	return status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enums.WORKFLOW_EXECUTION_STATUS_PAUSED
}

// workflowStatus is unspecified for a workflow that does not exist.
func (a *Activities) workflowStatus(ctx context.Context, id string) (enums.WorkflowExecutionStatus, error) {
	described, err := a.Temporal.DescribeWorkflowExecution(ctx, id, "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		err = nil
	}
	return described.GetWorkflowExecutionInfo().GetStatus(), err
}
