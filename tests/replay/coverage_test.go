package replay

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/workflows"
)

const (
	completed = enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED
	failed    = enums.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED
	canceled  = enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED
)

// straight workflows need only a success. A release cannot end otherwise. The
// rest neither wait nor undo, so any other history is the start of a success.
var straight = []string{
	api.WorkflowRelease, api.WorkflowImage, api.WorkflowSweep, api.WorkflowExamine, api.WorkflowShowConfig, api.WorkflowFollowOutput,
	api.WorkflowListVolumes, api.WorkflowListSnapshots, api.WorkflowListRetained, api.WorkflowListKept, api.WorkflowReleaseKept,
	api.WorkflowApplyVolumeSet, api.WorkflowGetVolumeSet, api.WorkflowListVolumeSets, api.WorkflowDeleteVolumeSet, api.WorkflowListStorageNodes,
	api.WorkflowListBackups,
}

type registry []string

func (r *registry) RegisterWorkflowWithOptions(_ any, options workflow.RegisterOptions) {
	*r = append(*r, options.Name)
}

func TestEveryWorkflowHasAHistoryOfEachWayToEnd(t *testing.T) {
	recorded := map[string][]enums.EventType{}
	for _, history := range histories(t) {
		events := history.GetEvents()
		name := events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()
		recorded[name] = append(recorded[name], events[len(events)-1].GetEventType())
	}
	var registered registry
	workflows.Register(&registered)
	for _, name := range registered {
		endings := []enums.EventType{completed, failed, canceled}
		if slices.Contains(straight, name) {
			endings = endings[:1]
		}
		for _, ending := range endings {
			assert.Contains(t, recorded[name], ending, "%s has no history that ends in %s; make one on the lab, and run make record-histories", name, ending)
		}
	}
}
