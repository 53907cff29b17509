package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/standin"
)

func TestVolumeListReadsEveryPage(t *testing.T) {
	isolate(t)
	t.Setenv("TEMPORAL_NAMESPACE", standin.Idle)
	pages := map[string]v1alpha1.VolumeList{
		"":     {ListMeta: metav1.ListMeta{Continue: "more"}, Items: []v1alpha1.Volume{{ObjectMeta: metav1.ObjectMeta{Name: "first"}}}},
		"more": {Items: []v1alpha1.Volume{{ObjectMeta: metav1.ObjectMeta{Name: "second"}}}},
	}
	w := worker.New(standin.Connect(t, standin.Idle).Client, api.PoolControl.Queue(), worker.Options{})
	w.RegisterWorkflowWithOptions(func(_ workflow.Context, query api.RecordQuery) (*v1alpha1.VolumeList, error) {
		return new(pages[query.Continue]), nil
	}, workflow.RegisterOptions{Name: api.WorkflowListVolumes})
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)

	stdout, _ := stowage(t, exitOK, "", "volume", "list")
	assert.Regexp(t, `^NAME .*\nfirst .*\nsecond .*\n$`, stdout)
}
