package task

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// awaitQueue holds a task back until Kueue admits it, and has each of its Jobs wait likewise after a preemption.
func (t *task) awaitQueue(ctx workflow.Context, worker payload.JobRef) error {
	planned := t.plan.Jobs[0].Object
	if worker.Queue == "" {
		if asked := planned.Labels[plan.LabelQueue]; asked != "" {
			t.Note(ctx, "the queue %s has no effect, since the cluster has no Kueue", asked)
		}
		return nil
	}
	pod := planned.Spec.Template.Spec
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
		flavor, err := durable.Call(durable.InCluster(ctx, "look at the task's place in its queue"), clusterPool.CheckAdmission, request)
		r.progress.Flavor = &flavor
		return err
	})
}
