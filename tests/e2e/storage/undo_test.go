package storage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestTheUndoOfACreationSparesAVolumeThatAPodHasUsedAndLeft(t *testing.T) {
	n := together(t)
	used, unused := n.made("volume", "create", "used", "--size", "8Mi"), n.made("volume", "create", "unused", "--size", "8Mi")
	n.start(n.pod("writer", "used"))
	n.in("writer", "echo result > /used/file; sync -f /used")
	n.deletePods("writer")
	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.volume("used").Status.Attachments) })

	// A deletion that names its maker takes the steps of that maker's undo.
	for _, volume := range []*v1alpha1.Volume{used, unused} {
		ref := n.ref(volume.Name)
		options := client.StartWorkflowOptions{ID: api.VolumeWorkflowID(ref, "delete"), TaskQueue: api.PoolControl.Queue()}
		undo, err := n.Temporal.ExecuteWorkflow(n.ctx(), options, api.WorkflowDeleteVolume, api.Deletion{Ref: ref, Maker: volume.Annotations[api.AnnotationMaker]})
		require.NoError(t, err)
		require.NoError(t, undo.Get(n.ctx(), nil))
	}

	assert.Equal(t, []string{"used"}, n.volumeNames())
	assert.Equal(t, "result", n.sh("cat %s/file", used.Status.ExportPath))
}
