package results

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/policy"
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

func TestFilesAreWipedFromAVolumeThatOutlivesItsClaim(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout policy.Layout) {
		options := optionsFor(t, layout, storageProfiles+retainingProfile)
		options.ClusterRules = append([]rbacv1.PolicyRule{{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"storageclasses"}, Verbs: []string{"get"}}}, volumeRights...)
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
		run, wait := sideBySide(t)
		defer wait()

		run("the claim was deleted by hand", func(t *testing.T) {
			id, _ := writing(t, "pair")
			require.DirExists(t, pairDir(in, id))

			require.NoError(t, claims.Delete(harness.Context(t), string(id)+"-workspace", metav1.DeleteOptions{}))
			in.Cancel(t, id)

			assert.NoDirExists(t, pairDir(in, id))
		})

		run("its class retains it", func(t *testing.T) {
			in.Apply(t, in.Expand(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "${NAMESPACE}"},
  provisioner: lab.stowage.dev/directory, reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer}`))
			id, held := writing(t, "retaining")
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

			held.open()
			in.Finish(t, id, tes.Complete)

			assert.Empty(t, harness.ReadFiles(t, volume.Spec.HostPath.Path))
		})
	})
}
