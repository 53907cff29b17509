package storage

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// leak makes a volume, and then removes its record behind Stowage's back.
func (n *tenant) leak(name string, labels map[string]string) *v1alpha1.Volume {
	n.t.Helper()
	request := n.request(name, "8Mi", v1alpha1.VolumeSpec{})
	request.Labels = labels
	volume, err := n.Client.CreateVolume(n.ctx(), request)
	require.NoError(n.t, err)
	n.destroyAfterwards(volume.Status.Dataset)
	// exportfs fails if another test's filesystem goes while it reads the table, and still withdraws this one.
	n.afterwards("rm -f /etc/exports.d/*%s*; exportfs -r || true", volume.UID)
	require.NoError(n.t, records.RemoveFinalizer(n.ctx(), n.records.Volumes(n.Namespace), n.ref(name)))
	require.NoError(n.t, n.records.Volumes(n.Namespace).Delete(n.ctx(), name, metav1.DeleteOptions{}))
	return volume
}

func TestTheSweepDestroysOnlyWhatAFinishedTaskLeftAndReportsTheRest(t *testing.T) {
	n, tasks := together(t), harness.Shared(t)
	described, err := n.Temporal.WorkflowService().DescribeNamespace(n.ctx(), &workflowservice.DescribeNamespaceRequest{Namespace: n.TemporalNamespace})
	require.NoError(t, err)
	ours := described.GetNamespaceInfo().GetId()
	of := func(task api.TaskID, installation string) map[string]string {
		return map[string]string{api.LabelTaskID: string(task), api.LabelInstallation: installation}
	}
	task := tasks.Submit(t, tasks.Script("sleep 3600"))
	unsaved := tasks.Script("true")
	unsaved.Outputs = []tes.Output{{Path: "/out/never-written", URL: "file://" + filepath.Join(tasks.Dir(t), "absent")}}
	keeper := tasks.Submit(t, unsaved)
	workspace := n.leak("workspace", of(task, ours))
	kept := map[string]*v1alpha1.Volume{
		"and it is retained":     n.leak("persistent", nil),
		"kept its workspace":     n.leak("unsaved", of(keeper, ours)),
		"another installation's": n.leak("foreign", of(task, "elsewhere")),
	}
	inUse := n.create("in-use", "8Mi", v1alpha1.VolumeSpec{})
	unmarked := "tank/csi/" + harness.Name("manual")
	n.destroyAfterwards(unmarked)
	n.sh("zfs create %s", unmarked)
	lost := v1alpha1.Reservation{Volume: v1alpha1.Ref{Namespace: n.Namespace, Name: "lost", UID: uuid.NewUUID()}, SizeBytes: 1 << 20, Bytes: 1 << 20}
	_, err = records.UpdateStatus(n.ctx(), n.records.StorageNodes(), v1alpha1.Ref{Name: alpha}, func(node *v1alpha1.StorageNode) error {
		node.Status.Pools[0].Reservations = append(node.Status.Pools[0].Reservations, lost)
		return nil
	})
	require.NoError(t, err)

	sweep := func(check func(c *assert.CollectT, entry func(*v1alpha1.Volume) api.Orphan)) {
		n.eventually(func(c *assert.CollectT) {
			report, err := n.Client.Sweep(t.Context(), false)
			require.NoError(c, err)
			require.NotContains(c, strings.Join(report.Warnings, "\n"), alpha)
			check(c, func(volume *v1alpha1.Volume) (found api.Orphan) {
				if i := slices.IndexFunc(report.Orphans, func(o api.Orphan) bool { return slices.Contains(o.Objects, "Dataset/"+volume.Status.Dataset) }); i >= 0 {
					found = report.Orphans[i]
				}
				return found
			})
		})
	}
	sweep(func(c *assert.CollectT, entry func(*v1alpha1.Volume) api.Orphan) {
		assert.Equal(c, "its task is still running", entry(workspace).Reason)
	})
	assert.NotContains(t, n.owner(alpha).Status.Pools[0].Reservations, lost)

	require.NoError(t, tasks.Client.Cancel(n.ctx(), task))
	tasks.Finish(t, task, tes.Canceled)
	tasks.Kept(t, keeper, tes.SystemError)
	defer tasks.Release(t, keeper)
	sweep(func(c *assert.CollectT, entry func(*v1alpha1.Volume) api.Orphan) {
		assert.NotEqual(c, api.SweepKept, entry(workspace).Outcome)
		assert.Zero(c, entry(inUse))
		for reason, volume := range kept {
			assert.Equal(c, api.SweepKept, entry(volume).Outcome)
			assert.Contains(c, entry(volume).Reason, reason)
			assert.Contains(c, entry(volume).Objects, "Export/"+string(volume.UID))
		}
	})
	n.awaitGone(workspace)
	// What is adopted as an ordinary volume is no longer a task's.
	unsavedDataset := kept["kept its workspace"].Status.Dataset
	n.made("volume", "adopt", unsavedDataset, "saved", "--no-claim")
	assert.Empty(t, n.property(unsavedDataset, "dev.stowage:task"))
	n.stowage("volume", "delete", "saved")
	delete(kept, "kept its workspace")
	left := n.datasets()
	assert.Subset(t, left, []string{unmarked, inUse.Status.Dataset})
	for _, volume := range kept {
		assert.Contains(t, left, volume.Status.Dataset)
	}
}
