package volume

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// hostTimeout bounds each step of a sweep on a host. Nothing here waits: what
// fails is reported, and the next sweep tries again.
const hostTimeout = 3 * time.Minute

// Sweep reports leaked reservations, datasets and exports. It
// destroys only the datasets of finished tasks whose records are gone, and the keys of deleted volumes whose datasets are.
func Sweep(ctx workflow.Context, request api.SweepRequest) api.SweepReport {
	ledgers, err := durable.Call(durable.InCluster(ctx, "release leaked reservations"), cluster.SweepLedgers, request)
	if err != nil {
		return api.SweepReport{Warnings: []string{fmt.Sprintf("search the storage owners: %v", durable.Unwrap(err))}}
	}
	report := ledgers.Report
	searching := workflow.NewWaitGroup(ctx)
	for _, owner := range ledgers.Online {
		searching.Add(1)
		workflow.Go(ctx, func(ctx workflow.Context) {
			defer searching.Done()
			orphans, err := sweepHost(ctx, owner, ledgers.Keys, request.DryRun)
			if err != nil {
				report.Warnings = append(report.Warnings, fmt.Sprintf("search the storage owner %s: %v", owner, durable.Unwrap(err)))
			}
			report.Orphans = append(report.Orphans, orphans...)
		})
	}
	searching.Wait(ctx)
	return report
}

func sweepHost(ctx workflow.Context, owner string, keys payload.DeletedKeys, dryRun bool) ([]api.Orphan, error) {
	briefly := func(summary string) workflow.Context {
		return workflow.WithScheduleToCloseTimeout(hostContext(ctx, owner, summary, time.Minute), hostTimeout)
	}
	var leaks []payload.Leak
	if err := workflow.ExecuteActivity(briefly("find leaks"), agent.FindLeaks, keys).Get(ctx, &leaks); err != nil || len(leaks) == 0 {
		return nil, err
	}
	leaks, err := durable.Call(durable.InCluster(ctx, "find whose the leaks were"), cluster.JudgeLeaks, leaks)
	if err != nil {
		return nil, err
	}
	orphans := make([]api.Orphan, len(leaks))
	for i, leak := range leaks {
		orphans[i] = api.Orphan{TaskID: leak.Task, Objects: leak.Objects, Outcome: api.SweepReleased}
		var err error
		switch {
		case leak.Kept != "":
			orphans[i].Outcome, orphans[i].Reason = api.SweepKept, leak.Kept
		case dryRun:
			orphans[i].Outcome = api.SweepFound
		case leak.Key:
			err = durable.Do(durable.InCluster(ctx, "delete a key that opens nothing"), cluster.DeleteKey, leak.Record.UID)
		default:
			err = durable.Do(briefly("destroy "+leak.Dataset), agent.DestroyLeak, leak)
		}
		if err != nil {
			orphans[i].Outcome, orphans[i].Reason = api.SweepKept, durable.Unwrap(err).Error()
		}
	}
	return orphans, nil
}
