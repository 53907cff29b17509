package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/standin"
)

const unplacedSet = `apiVersion: stowage.dev/v1alpha1
kind: VolumeSet
metadata: {name: db}
spec:
  template: {spec: {containers: [{name: main, image: busybox}]}}
  storage: {storageClass: standard, volumes: [{name: data, size: 1Gi, mountPath: /data}]}
`

// echoNamespaces starts a worker that fails each request with the namespace that it names.
func echoNamespaces(t *testing.T) {
	type request struct {
		Namespace string
		Metadata  struct{ Namespace string }
	}
	t.Setenv("TEMPORAL_NAMESPACE", standin.Idle)
	w := worker.New(standin.Connect(t, standin.Idle).Client, api.PoolControl.Queue(), worker.Options{})
	for _, name := range []string{
		api.WorkflowApplyVolumeSet, api.WorkflowGetVolumeSet, api.WorkflowListVolumeSets, api.WorkflowDeleteVolumeSet,
		api.WorkflowListVolumes, api.WorkflowListSnapshots,
	} {
		w.RegisterWorkflowWithOptions(func(_ workflow.Context, r request) error {
			return api.Permanentf("asked in <%s%s>", r.Namespace, r.Metadata.Namespace)
		}, workflow.RegisterOptions{Name: name})
	}
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
}

func TestSetsVolumesAndSnapshotsHaveOneDefaultNamespace(t *testing.T) {
	isolate(t)
	echoNamespaces(t)
	for _, command := range []string{"set apply -", "set get db", "set list", "set delete db", "volume get v", "volume list", "snapshot list"} {
		for flag, want := range map[string]string{"": "<home>", "-n away": "<away>"} {
			_, stderr := stowage(t, exitFailure, unplacedSet, strings.Fields(command+" "+flag)...)
			assert.Contains(t, stderr, want, command+" "+flag)
		}
	}
}

func TestASetsOwnNamespaceWinsOverTheDefaultAndMustAgreeWithTheFlag(t *testing.T) {
	isolate(t)
	echoNamespaces(t)
	placed := strings.Replace(unplacedSet, "name: db", "name: db, namespace: own", 1)

	_, stderr := stowage(t, exitFailure, placed, "set", "apply", "-")
	assert.Contains(t, stderr, "<own>")
	_, stderr = stowage(t, exitUsage, placed, "set", "apply", "-", "-n", "away")
	assert.Contains(t, stderr, `the set is in "own"`)
}
