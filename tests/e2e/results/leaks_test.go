package results

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// retainingProfile follows storageProfiles. Its class has the installation's name.
const retainingProfile = `
  retaining:
    Kubernetes:
      Storage:
        WorkspaceVolume: workspace
        volumeClaimTemplates:
          - metadata: {name: workspace}
            spec: {storageClassName: "${NAMESPACE}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

// classRights are the chart's only cluster-wide rights by default.
var classRights = []rbacv1.PolicyRule{{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"storageclasses"}, Verbs: []string{"get", "list"}}}

func TestFilesAreWipedFromAVolumeThatOutlivesItsClaim(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		options := optionsFor(t, layout, storageProfiles+retainingProfile)
		options.ClusterRules = slices.Concat(classRights, volumeRights)
		in := harness.Install(t, options)
		claims, volumes := in.Kube.CoreV1().PersistentVolumeClaims(in.Namespace), in.Kube.CoreV1().PersistentVolumes()
		// writing returns a task that has written a file, and ends when its gate opens.
		writing := func(t *testing.T, profile string) (api.TaskID, *gate) {
			t.Helper()
			held := newGate(t)
			task := in.Script("echo private >/v/file; " + held.pass)
			task.Volumes = []string{"/v"}
			id := in.Submit(t, harness.InProfile(task, profile))
			held.await(t, in, id, 1)
			return id, held
		}
		// retained returns the folder of the volume that the retaining class made for a task.
		retained := func(t *testing.T, id api.TaskID) string {
			t.Helper()
			claim, err := claims.Get(harness.Context(t), string(id)+"-workspace", metav1.GetOptions{})
			require.NoError(t, err)
			volume, err := volumes.Get(harness.Context(t), claim.Spec.VolumeName, metav1.GetOptions{})
			require.NoError(t, err)
			t.Cleanup(func() {
				patch := []byte(`{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}`)
				_, err := volumes.Patch(context.WithoutCancel(t.Context()), volume.Name, types.MergePatchType, patch, metav1.PatchOptions{})
				assert.NoError(t, err)
			})
			require.EqualValues(t, "Retain", volume.Spec.PersistentVolumeReclaimPolicy)
			require.DirExists(t, volume.Spec.HostPath.Path+"/"+string(id))
			return volume.Spec.HostPath.Path
		}
		cancelWithout := func(t *testing.T, id api.TaskID, claim string) {
			t.Helper()
			require.NoError(t, claims.Delete(harness.Context(t), claim, metav1.DeleteOptions{}))
			in.Cancel(t, id)
		}
		in.Apply(t, in.Expand(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "${NAMESPACE}"},
  provisioner: lab.stowage.dev/directory, reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer}`))
		run, wait := sideBySide(t)

		run("the claim of its own PV was deleted by hand", func(t *testing.T) {
			id, _ := writing(t, "pair")
			require.DirExists(t, pairDir(in, id))

			cancelWithout(t, id, string(id)+"-workspace")

			assert.NoDirExists(t, pairDir(in, id))
		})

		run("an existing claim was deleted by hand", func(t *testing.T) {
			dir := in.Dir(t)
			harness.WriteFiles(t, dir, neighbour)
			in.BindClaim(t, "shared", dir)
			id, _ := writing(t, "existing")
			require.DirExists(t, dir+"/"+string(id))

			cancelWithout(t, id, "shared")

			assert.Equal(t, neighbour, harness.ReadFiles(t, dir))
			_, err := volumes.Get(harness.Context(t), in.Namespace+"-shared", metav1.GetOptions{})
			assert.NoError(t, err, "the operator's PV stays")
		})

		run("its class retains it", func(t *testing.T) {
			id, held := writing(t, "retaining")
			dir := retained(t, id)

			held.open()
			in.Finish(t, id, tes.Complete)

			assert.Empty(t, harness.ReadFiles(t, dir))
		})

		run("its class retains it, and the claim was deleted by hand", func(t *testing.T) {
			id, _ := writing(t, "retaining")
			dir := retained(t, id)

			cancelWithout(t, id, string(id)+"-workspace")

			assert.Empty(t, harness.ReadFiles(t, dir))
		})

		run("but a class that deletes it needs no wipe", func(t *testing.T) {
			id, held := writing(t, "")
			claim, err := claims.Get(harness.Context(t), string(id)+"-workspace", metav1.GetOptions{})
			require.NoError(t, err)
			volume, err := volumes.Get(harness.Context(t), claim.Spec.VolumeName, metav1.GetOptions{})
			require.NoError(t, err)

			held.open()
			in.Finish(t, id, tes.Complete)

			harness.Eventually(t, func(c *assert.CollectT) { assert.NoDirExists(c, volume.Spec.HostPath.Path) })
			events, err := in.Kube.CoreV1().Events(in.Namespace).List(harness.Context(t), metav1.ListOptions{FieldSelector: "involvedObject.name=" + string(id) + "-wipe"})
			require.NoError(t, err)
			assert.Empty(t, events.Items)
		})
		wait()

		t.Run("without the rights to PVs, a release waits for them only if the files may remain", func(t *testing.T) {
			in.SetClusterRules(t, classRights)
			reclaimed, _ := writing(t, "")
			id, _ := writing(t, "retaining")
			dir := retained(t, id)
			jobless, _ := writing(t, "retaining")
			joblessDir := retained(t, jobless)
			givenUp, _ := writing(t, "retaining")
			retained(t, givenUp)
			jobs := in.Kube.BatchV1().Jobs(in.Namespace)

			cancelWithout(t, reclaimed, string(reclaimed)+"-workspace")
			for _, id := range []api.TaskID{id, jobless, givenUp} {
				require.NoError(t, claims.Delete(harness.Context(t), string(id)+"-workspace", metav1.DeleteOptions{}))
			}
			require.NoError(t, in.Client.Cancel(harness.Context(t), id))
			for _, id := range []api.TaskID{jobless, givenUp} {
				require.NoError(t, jobs.Delete(harness.Context(t), string(id), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
			}
			for _, id := range []api.TaskID{id, jobless, givenUp} {
				in.Await(t, id, harness.Says("rbac.persistentVolumes"))
			}
			_, err := jobs.Patch(harness.Context(t), string(givenUp), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
			require.NoError(t, err)

			assert.Contains(t, harness.Log(in.Finish(t, givenUp, tes.SystemError).Status), "they stay unless its volume went too")
			assert.NotEmpty(t, harness.ReadFiles(t, dir))
			in.SetClusterRules(t, options.ClusterRules)
			in.Finish(t, id, tes.Canceled)
			in.Finish(t, jobless, tes.SystemError)
			assert.Empty(t, harness.ReadFiles(t, dir))
			assert.Empty(t, harness.ReadFiles(t, joblessDir))
		})
	})
}
