package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// plantBystanders makes what must come through every test unchanged, and takes its fingerprints.
func (w *world) plantBystanders(t *testing.T) {
	t.Helper()
	ctx := t.Context()
	finished, retained := &task{name: "finished", profile: "pair"}, &task{name: "retained", profile: "kept", fails: true}
	var group errgroup.Group
	group.Go(func() error { return w.run(ctx, finished) })
	group.Go(func() error { return w.run(ctx, retained) })
	require.NoError(t, group.Wait())
	w.finished = finished.id

	manifest, err := os.ReadFile("testdata/bystanders.yaml")
	require.NoError(t, err)
	w.Apply(t, strings.NewReplacer("${ID}", string(w.finished), "${INSTALLATION}", w.ID, "${DIR}", w.dir).Replace(w.Expand(string(manifest))))
	harness.WriteFiles(t, filepath.Join(w.dir, "workspaces"), map[string]string{"operators/data": "theirs", string(w.finished) + "-notes/data": "theirs"})
	if w.host != nil {
		w.plantDatasets(t)
		w.plantKeys(t)
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		claims, err := w.Kube.CoreV1().PersistentVolumeClaims(w.Namespace).List(ctx, metav1.ListOptions{})
		require.NoError(c, err)
		for _, claim := range claims.Items {
			assert.True(c, claim.Spec.VolumeName == "" || claim.Status.Phase == corev1.ClaimBound, claim.Name)
		}
	})

	found, err := w.inventory(ctx, true)
	require.NoError(t, err)
	w.bystanders = inventory{}
	for name, thing := range found {
		if thing.fingerprint != "" && strings.Contains(name+thing.text, w.Namespace) {
			w.bystanders[name] = thing
		}
	}
	for _, name := range []string{"Job/%s", "PersistentVolume/disk-%s", "PersistentVolumeClaim/%s-workspace", "Directory/%s"} {
		require.Contains(t, w.bystanders, fmt.Sprintf(name, retained.id), "its policy retains it")
	}
}

// plantDatasets makes an imported dataset, a persistent volume, a dataset made
// by hand among Stowage's, and one of another installation's task.
func (w *world) plantDatasets(t *testing.T) {
	t.Helper()
	ctx := t.Context()
	byHand, foreign := "tank/csi/"+w.Namespace, string(uuid.NewUUID())
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), *patience)
		defer cancel()
		assert.NoError(t, w.Client.DeleteVolume(ctx, w.ref("imported")))
		assert.NoError(t, w.Client.DeleteVolume(ctx, w.ref("persistent")))
		for _, dataset := range []string{byHand, "tank/csi/" + foreign, "tank/" + w.Namespace} {
			assert.NoError(t, w.host.Destroy(ctx, dataset))
		}
	})
	_, err := w.Client.CreateVolume(ctx, w.volume("persistent", v1alpha1.VolumeSpec{Encrypted: true}))
	require.NoError(t, err)
	_, err = w.sh(ctx, "zfs create -p tank/%[1]s/imported; head -c 4096 /dev/urandom >/srv/tank/%[1]s/imported/data; zfs create %[2]s; %[3]s; zpool sync tank",
		w.Namespace, byHand, w.unrecorded(foreign, "foreign", "elsewhere"))
	require.NoError(t, err)
	_, err = w.Client.ImportVolume(ctx, w.importOf("imported"))
	require.NoError(t, err)
}

// plantKeys makes the key of a dataset whose record was lost, and a look-alike of a pending key.
func (w *world) plantKeys(t *testing.T) {
	t.Helper()
	lost := w.ref("lost")
	lost.UID = uuid.NewUUID()
	secrets := w.Kube.CoreV1().Secrets(w.keyNamespace)
	for name, labels := range map[string]map[string]string{"stowage-key-" + string(lost.UID): nil, w.Namespace: {api.LabelPendingKey: "true"}} {
		_, err := secrets.Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{api.AnnotationVolume: api.VolumeHandle(lost)}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		t.Cleanup(func() {
			assert.NoError(t, secrets.Delete(context.WithoutCancel(t.Context()), name, metav1.DeleteOptions{}))
		})
	}
}

// unrecorded returns the command that makes a dataset of the finished task, whose record is gone.
func (w *world) unrecorded(uid, name, installation string) string {
	return fmt.Sprintf("zfs create -o dev.stowage:uid=%[1]s -o dev.stowage:record=%s -o dev.stowage:task=%s -o dev.stowage:installation=%s tank/csi/%[1]s",
		uid, w.ref(name), w.finished, installation)
}

func (w *world) volume(name string, spec v1alpha1.VolumeSpec) api.VolumeRequest {
	spec.Size = resource.MustParse("8Mi")
	return api.VolumeRequest{Ref: w.ref(name), Spec: spec}
}

func (w *world) importOf(name string) api.VolumeRequest {
	spec := v1alpha1.VolumeSpec{ImportPath: "tank/" + w.Namespace + "/" + name, Claim: &v1alpha1.VolumeClaim{Name: name}}
	return api.VolumeRequest{Ref: w.ref(name), Spec: spec}
}
