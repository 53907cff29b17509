package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/apply"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	volumeBytes = 1 << 30
	// writers is how many records are made or deleted at once, off the clock.
	writers = 8
)

// estate is an owner with no host, and the records of its volumes. The benchmark
// publishes its samples as an agent would. Its name is its namespace's and its domain's too.
type estate struct {
	b       *testing.B
	name    string
	records *records.Client
	sample  placement.Sample
	names   []string
}

func newEstate(b *testing.B) *estate {
	b.Helper()
	s, name := harness.Shared(b), harness.Name("bench")
	e := &estate{b: b, name: name, sample: placement.Sample{GUID: "1", Name: name, FreeBytes: 1 << 50, Volumes: map[types.UID]placement.Usage{}}}
	var err error
	e.records, err = records.New(s.REST)
	require.NoError(b, err)
	named := metav1.ObjectMeta{Name: name}
	_, err = s.Kube.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: named}, metav1.CreateOptions{})
	require.NoError(b, err)
	_, err = e.records.StorageNodes().Create(b.Context(), &v1alpha1.StorageNode{ObjectMeta: named, Spec: v1alpha1.StorageNodeSpec{
		AuthoritativePoolGUIDs: []string{e.sample.GUID}, NetworkDomain: v1alpha1.Domain(name), NVMe: &v1alpha1.NVMeEndpoint{Host: "127.0.0.1"},
	}}, metav1.CreateOptions{})
	require.NoError(b, err)
	b.Cleanup(func() {
		ctx := context.WithoutCancel(b.Context())
		assert.NoError(b, e.records.StorageNodes().Delete(ctx, name, metav1.DeleteOptions{}))
		// Kubernetes would take minutes over so many, at the next benchmark's cost.
		assert.NoError(b, inParallel(len(e.names), func(i int) error { return e.records.Volumes(name).Delete(ctx, e.names[i], metav1.DeleteOptions{}) }))
		assert.NoError(b, s.Kube.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{}))
	})
	return e
}

func inParallel(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// record makes a volume's record. As a task's, it is left alone by the lab's own workers.
func (e *estate) record(name string) (*v1alpha1.Volume, error) {
	return e.records.Volumes(e.name).Create(e.b.Context(), &v1alpha1.Volume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.LabelTaskID: e.name}},
		Spec: v1alpha1.VolumeSpec{
			Protocol: v1alpha1.NVMe, Size: *resource.NewQuantity(volumeBytes, resource.BinarySI), NetworkDomains: []v1alpha1.Domain{v1alpha1.Domain(e.name)},
		},
	}, metav1.CreateOptions{})
}

// fill adds placed volumes until there are total.
func (e *estate) fill(total int) {
	e.b.Helper()
	first := len(e.names)
	added := make([]*v1alpha1.Volume, total-first)
	require.NoError(e.b, inParallel(len(added), func(i int) error {
		volume, err := e.record(fmt.Sprint("old-", first+i))
		if err != nil {
			return err
		}
		volume.Status.Placement = &v1alpha1.Placement{Owner: e.name, PoolGUID: e.sample.GUID, NetworkDomain: v1alpha1.Domain(e.name)}
		added[i], err = e.records.Volumes(e.name).UpdateStatus(e.b.Context(), volume, metav1.UpdateOptions{})
		return err
	}))
	for _, volume := range added {
		e.names, e.sample.Volumes[volume.UID] = append(e.names, volume.Name), placement.Usage{Size: volumeBytes}
	}
}

// place times the placing of volumes one after another, in a ledger that starts
// with no reservations. It leaves the estate as large as it was.
func (e *estate) place(count int) (times []time.Duration) {
	e.b.Helper()
	ctx, owner := e.b.Context(), v1alpha1.Ref{Name: e.name}
	_, err := records.UpdateStatus(ctx, e.records.StorageNodes(), owner, func(node *v1alpha1.StorageNode) error {
		node.Status = v1alpha1.StorageNodeStatus{
			Observation: node.Status.Observation + 1, Pools: []v1alpha1.Pool{placement.Observe(nil, e.sample)},
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonAvailable, LastTransitionTime: metav1.Now()}},
		}
		return nil
	})
	require.NoError(e.b, err)
	cluster := &apply.Cluster{Records: e.records}
	for range count {
		volume, err := e.record(harness.Name("new"))
		require.NoError(e.b, err)
		start := time.Now()
		_, err = cluster.PlaceVolume(ctx, payload.Placing{Volume: v1alpha1.RefTo(volume)})
		times = append(times, time.Since(start))
		require.NoError(e.b, err)

		node, err := records.Get(ctx, e.records.StorageNodes(), owner)
		require.NoError(e.b, err)
		require.True(e.b, placement.Holds(node.Status.Pool(e.sample.GUID), volume.UID, volumeBytes))
		require.NoError(e.b, e.records.Volumes(e.name).Delete(ctx, volume.Name, metav1.DeleteOptions{}))
	}
	return times
}

// BenchmarkPlacement times the activity that chooses a pool, reserves room and
// records the choice, against the lab's API server. It needs no storage host.
func BenchmarkPlacement(b *testing.B) {
	e := newEstate(b)
	among := func(total int) float64 {
		e.fill(total)
		e.place(20) // The first calls warm the connection and the API server up.
		var times []time.Duration
		for range 5 {
			times = append(times, e.place(20)...)
		}
		b.Logf("among %d: median %s (%s to %s, n=%d)", total, median(times), slices.Min(times), slices.Max(times), len(times))
		return median(times).Seconds()
	}
	few, many := among(100), among(10_000)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(many/few, "10000/100")
}
