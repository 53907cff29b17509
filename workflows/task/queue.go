package task

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// awaitQueue holds a task back until Kueue admits it, and has each of its Jobs wait likewise after a preemption.
func (t *task) awaitQueue(ctx workflow.Context, worker payload.JobRef) error {
	planned := t.plan.Jobs[0]
	if worker.Queue == "" {
		if planned.Entry.Queue != "" {
			t.Note(ctx, "the queue %.100s has no effect, since the cluster has no Kueue", planned.Entry.Queue)
		}
		return nil
	}
	pod := planned.Object.Spec.Template.Spec
	t.jobs.queued = &payload.Placement{NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations}
	return t.jobs.awaitAdmission(ctx, false)
}

func (r *jobRunner) awaitAdmission(ctx workflow.Context, starting bool) error {
	if r.queued == nil {
		return nil
	}
	request := payload.AdmissionRequest{Owner: r.owner, Planned: *r.queued, Starting: starting}
	w := durable.Waiter{Journal: r.Journal, Deadlines: r.Deadlines, Pace: durable.Expectant}
	return w.Retry(ctx, func() error {
		if r.hold != nil {
			if err := r.hold(ctx); err != nil {
				return err
			}
		}
		flavor, err := durable.Call(durable.InCluster(ctx, "look at the task's place in its queue"), clusterPool.CheckAdmission, request)
		r.progress.Flavor = &flavor
		return err
	})
}
