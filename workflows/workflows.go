// Package workflows holds Stowage's lifecycles, one to a file, each readable
// as the list of its steps. The code is replayed from stored histories: a
// change to the order or the kind of its commands needs workflow.GetVersion.
package workflows

import (
	"go.temporal.io/sdk/workflow"

	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
)

// These are nil. Their methods serve only to name activities, with types.
var (
	clusterPool *tasks.Activities
	planner     *tasks.Planner
)

// Registry is a worker, a replayer or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(definition any, options workflow.RegisterOptions)
}

// Register registers every workflow under its name in package api.
func Register(registry Registry) {
	registry.RegisterWorkflowWithOptions(Task, workflow.RegisterOptions{Name: api.WorkflowTask})
	registry.RegisterWorkflowWithOptions(Release, workflow.RegisterOptions{Name: api.WorkflowRelease})
	registry.RegisterWorkflowWithOptions(Sweep, workflow.RegisterOptions{Name: api.WorkflowSweep})
	registry.RegisterWorkflowWithOptions(ReadOutput, workflow.RegisterOptions{Name: api.WorkflowReadOutput})
	registry.RegisterWorkflowWithOptions(ShowConfig, workflow.RegisterOptions{Name: api.WorkflowShowConfig})
	registry.RegisterWorkflowWithOptions(ListKept, workflow.RegisterOptions{Name: api.WorkflowListKept})
	registry.RegisterWorkflowWithOptions(ReleaseKept, workflow.RegisterOptions{Name: api.WorkflowReleaseKept})
	registerVolumes(registry)
	registerVolumeSets(registry)
	registry.RegisterWorkflowWithOptions(Examine, workflow.RegisterOptions{Name: api.WorkflowExamine})
}
