// Package storage tests ZFS volumes on the lab's storage host, with real Pods.
package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// The lab's owners. alpha has the one pool tank. beta has vault and annex, and
// only it is reachable from the domain west.
const (
	alpha = "alpha"
	beta  = "beta"
)

// tenant is one test's namespace in the lab's own installation.
type tenant struct {
	*harness.Stowage
	t       *testing.T
	host    *storagehost.Host
	records *records.Client
}

// together starts a test that runs beside the others.
func together(t *testing.T) *tenant {
	t.Helper()
	t.Parallel()
	harness.ShareStorageHost(t)
	return newTenant(t)
}

// alone starts a test that disrupts the host. It is not parallel, so it never
// holds a place among those that run together while it waits for them.
func alone(t *testing.T) *tenant {
	t.Helper()
	harness.SeizeStorageHost(t)
	harness.SampleOften(t)
	return newTenant(t)
}

func newTenant(t *testing.T) *tenant {
	t.Helper()
	n := &tenant{Stowage: harness.Shared(t), t: t}
	var err error
	n.host, err = n.Lab.StorageHost(n.ctx())
	require.NoError(t, err)
	n.records, err = records.New(n.REST)
	require.NoError(t, err)
	// An earlier test may have just given this pool back.
	n.awaitOwner(beta, func(c *assert.CollectT, node *v1alpha1.StorageNode) {
		assert.Equal(c, "ONLINE", poolNamed(node, "annex").Health)
	})
	n.Namespace = harness.Name("zfs")
	_, err = n.Kube.CoreV1().Namespaces().Create(n.ctx(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.Namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	// Pods need it, and Kubernetes may take a moment to make it.
	_, _ = n.Kube.CoreV1().ServiceAccounts(n.Namespace).Create(n.ctx(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	t.Cleanup(n.leave)
	return n
}

// leave deletes the volumes, and then the namespace, which would retain them.
func (n *tenant) leave() {
	ctx := context.WithoutCancel(n.t.Context())
	if n.t.Failed() {
		state, _ := n.Command(ctx, "kubectl", "get", "volumes,snapshots,pvc,pods,events", "--namespace", n.Namespace).CombinedOutput()
		n.t.Logf("the namespace holds:\n%s", state)
	}
	volumes, snapshots := n.records.Volumes(n.Namespace), n.records.Snapshots(n.Namespace)
	assert.NoError(n.t, volumes.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	assert.NoError(n.t, snapshots.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	assert.EventuallyWithT(n.t, func(c *assert.CollectT) {
		left, err := volumes.List(ctx, metav1.ListOptions{})
		require.NoError(c, err)
		for _, volume := range left.Items {
			assert.NotEqual(c, v1alpha1.ReasonAvailable, phase.Of(&volume), volume.Name)
		}
	}, harness.Patience, 250*time.Millisecond)
	assert.NoError(n.t, records.IgnoreNotFound(n.Kube.CoreV1().Namespaces().Delete(ctx, n.Namespace, metav1.DeleteOptions{})))
}

func (n *tenant) ctx() context.Context { return harness.Context(n.t) }

func (n *tenant) ref(name string) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: n.Namespace, Name: name}
}

// eventually asks less often than the harness does, since the host is emulated.
func (n *tenant) eventually(check func(c *assert.CollectT)) {
	n.t.Helper()
	require.EventuallyWithT(n.t, check, harness.Patience, time.Second)
}

// sh runs a script on the storage host.
func (n *tenant) sh(format string, args ...any) string {
	n.t.Helper()
	output, err := n.host.Run(n.ctx(), "sh", "-ec", fmt.Sprintf(format, args...))
	require.NoError(n.t, err)
	return strings.TrimSpace(output)
}

// afterwards runs a script on the storage host once the test has ended.
func (n *tenant) afterwards(format string, args ...any) {
	n.cleanup(func(ctx context.Context) error {
		_, err := n.host.Run(ctx, "sh", "-c", fmt.Sprintf(format, args...))
		return err
	})
}

// destroyAfterwards removes a dataset once the test has ended.
func (n *tenant) destroyAfterwards(dataset string) {
	n.cleanup(func(ctx context.Context) error {
		if n.t.Failed() {
			// It may still be served, and waiting would not free it.
			_, _ = n.host.Run(ctx, "zfs", "destroy", "-R", dataset)
			return nil
		}
		return n.host.Destroy(ctx, dataset)
	})
}

func (n *tenant) cleanup(undo func(context.Context) error) {
	n.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(n.t.Context()), harness.Patience)
		defer cancel()
		assert.NoError(n.t, undo(ctx))
	})
}

func (n *tenant) property(dataset, name string) string {
	n.t.Helper()
	return n.sh("zfs get -Hp -o value %s %s", name, dataset)
}

func (n *tenant) datasets() []string { return strings.Fields(n.sh("zfs list -H -o name -t all")) }

// exports lists what the NFS server and the NVMe target serve, even if to nobody.
func (n *tenant) exports() string {
	return n.sh("cat /var/lib/nfs/etab; mkdir -p /etc/exports.d; ls /etc/exports.d /sys/kernel/config/nvmet/subsystems")
}

// nfsClients lists those to whom the NFS server exports a volume.
func (n *tenant) nfsClients(volume *v1alpha1.Volume) []string {
	return strings.Fields(n.sh(`awk '$1 == "%s" { sub(/\(.*/, "", $2); print $2 }' /var/lib/nfs/etab`, volume.Status.ExportPath))
}

func (n *tenant) kubectl(stdin string, args ...string) harness.Outcome {
	n.t.Helper()
	cmd := n.Command(n.ctx(), "kubectl", append([]string{"--namespace", n.Namespace}, args...)...)
	cmd.Stdin = strings.NewReader(n.Expand(stdin))
	return harness.Exec(n.t, cmd)
}

// apply creates namespaced objects, which go with the namespace.
func (n *tenant) apply(manifests ...string) {
	n.t.Helper()
	n.succeeded(n.kubectl(strings.Join(manifests, "\n---\n"), "apply", "--validate=false", "--filename", "-"))
}

func (n *tenant) succeeded(outcome harness.Outcome) string {
	n.t.Helper()
	require.Zero(n.t, outcome.ExitCode, outcome.Stderr)
	return strings.TrimSpace(outcome.Stdout)
}

func (n *tenant) stowage(args ...string) string {
	n.t.Helper()
	return n.succeeded(n.CLI(n.t, "", args...))
}

// made runs a command that prints a volume.
func (n *tenant) made(args ...string) *v1alpha1.Volume {
	n.t.Helper()
	var volume v1alpha1.Volume
	require.NoError(n.t, json.Unmarshal([]byte(n.stowage(append(args, "-o", "json")...)), &volume))
	return &volume
}

// refused runs a command that must fail, and returns what it said.
func (n *tenant) refused(args ...string) string {
	n.t.Helper()
	outcome := n.CLI(n.t, "", args...)
	require.Equal(n.t, 1, outcome.ExitCode, outcome.Stdout+outcome.Stderr)
	return outcome.Stderr
}

func (n *tenant) request(name, size string, spec v1alpha1.VolumeSpec) api.VolumeRequest {
	spec.Size = resource.MustParse(size)
	return api.VolumeRequest{Ref: n.ref(name), Spec: spec}
}

func (n *tenant) create(name, size string, spec v1alpha1.VolumeSpec) *v1alpha1.Volume {
	n.t.Helper()
	volume, err := n.Client.CreateVolume(n.ctx(), n.request(name, size, spec))
	require.NoError(n.t, err)
	return volume
}

func (n *tenant) volume(name string) *v1alpha1.Volume {
	n.t.Helper()
	volume, err := n.records.Volumes(n.Namespace).Get(n.ctx(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return volume
}

func (n *tenant) volumeNames() (names []string) {
	n.t.Helper()
	list, err := n.records.Volumes(n.Namespace).List(n.ctx(), metav1.ListOptions{})
	require.NoError(n.t, err)
	for _, volume := range list.Items {
		names = append(names, volume.Name)
	}
	return names
}

// awaitVolume returns a volume once check holds of it.
func (n *tenant) awaitVolume(name string, check func(*assert.CollectT, *v1alpha1.Volume)) (volume *v1alpha1.Volume) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		volume, err = n.records.Volumes(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		check(c, volume)
	})
	return volume
}

func available(c *assert.CollectT, volume *v1alpha1.Volume) {
	assert.Equal(c, v1alpha1.ReasonAvailable, phase.Of(volume), "%+v", volume.Status.Conditions)
}

func stalled(text string) func(*assert.CollectT, *v1alpha1.Volume) {
	return func(c *assert.CollectT, volume *v1alpha1.Volume) {
		stall := meta.FindStatusCondition(volume.Status.Conditions, v1alpha1.ConditionStalled)
		require.NotNil(c, stall)
		assert.Contains(c, stall.Message, text)
	}
}

func (n *tenant) awaitNoRecord(name string) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		current, err := n.records.Volumes(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%v %+v", err, current.Status)
	})
}

// awaitGone waits for a volume's record, and checks that nothing outlived it.
func (n *tenant) awaitGone(volume *v1alpha1.Volume) {
	n.t.Helper()
	n.awaitNoRecord(volume.Name)
	assert.NotContains(n.t, n.datasets(), volume.Status.Dataset)
	assert.NotContains(n.t, n.exports(), string(volume.DatasetID()))
	n.eventually(func(c *assert.CollectT) {
		_, err := n.Kube.CoreV1().PersistentVolumes().Get(n.t.Context(), "stowage-"+string(volume.DatasetID()), metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "the PV remains: %v", err)
	})
}

func (n *tenant) awaitOwner(name string, check func(*assert.CollectT, *v1alpha1.StorageNode)) (node *v1alpha1.StorageNode) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		node, err = n.records.StorageNodes().Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		check(c, node)
	})
	return node
}

func (n *tenant) owner(name string) *v1alpha1.StorageNode {
	n.t.Helper()
	return n.awaitOwner(name, func(*assert.CollectT, *v1alpha1.StorageNode) {})
}

func poolNamed(node *v1alpha1.StorageNode, name string) v1alpha1.Pool {
	for _, pool := range node.Status.Pools {
		if pool.Name == name {
			return pool
		}
	}
	return v1alpha1.Pool{}
}

// awaitEvent waits for an Event about an object that says text.
func (n *tenant) awaitEvent(object, text string) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		events, err := n.Kube.CoreV1().Events(n.Namespace).List(n.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		require.NoError(c, err)
		var said []string
		for _, event := range events.Items {
			said = append(said, event.Message)
		}
		assert.Contains(c, strings.Join(said, "\n"), text)
	})
}

func (n *tenant) patchClaim(name, patch string) {
	n.t.Helper()
	_, err := n.Kube.CoreV1().PersistentVolumeClaims(n.Namespace).Patch(n.ctx(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(n.t, err)
}

// patchOwner changes a StorageNode until the test ends.
func (n *tenant) patchOwner(name, change, undo string) {
	n.t.Helper()
	patch := func(ctx context.Context, body string) {
		_, err := n.records.StorageNodes().Patch(ctx, name, types.MergePatchType, []byte(body), metav1.PatchOptions{})
		require.NoError(n.t, err)
	}
	n.t.Cleanup(func() { patch(context.WithoutCancel(n.t.Context()), undo) })
	patch(n.ctx(), change)
}
