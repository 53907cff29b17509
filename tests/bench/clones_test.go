package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

const (
	genomeBytes = 1 << 30
	// hasGenome fails unless the whole file is in place.
	hasGenome = "test $(stat -c %s /ref/genome) = 1073741824"
)

// genome is a snapshot that holds a file of 1 GiB. It needs the lab's storage host.
type genome struct {
	*harness.Stowage
	b        *testing.B
	host     *storagehost.Host
	snapshot *v1alpha1.Snapshot
}

func newGenome(b *testing.B) genome {
	b.Helper()
	g, ctx := genome{Stowage: harness.Shared(b), b: b}, b.Context()
	var err error
	g.host, err = g.Lab.StorageHost(ctx)
	require.NoError(b, err)
	ref := v1alpha1.Ref{Namespace: g.Namespace, Name: harness.Name("ref")}
	volume, err := g.Client.CreateVolume(ctx, api.VolumeRequest{Ref: ref, Spec: v1alpha1.VolumeSpec{Size: resource.MustParse("1100Mi"), Compression: "off"}})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, g.Client.DeleteVolume(context.WithoutCancel(ctx), ref)) })
	// Large records without checksums are the quickest to write on an emulated host.
	g.sh("zfs set recordsize=1M checksum=off " + volume.Status.Dataset + "; dd if=/dev/zero of=" + volume.Status.ExportPath + "/genome bs=1M count=1024")
	g.snapshot, err = g.Client.CreateSnapshot(ctx, api.SnapshotRequest{Ref: ref, Spec: v1alpha1.SnapshotSpec{Volume: ref.Name}})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, g.Client.DeleteSnapshot(context.WithoutCancel(ctx), ref)) })
	require.GreaterOrEqual(b, g.snapshot.Status.ReferencedBytes, int64(genomeBytes))
	return g
}

func (g genome) sh(script string) string {
	g.b.Helper()
	output, err := g.host.Run(g.b.Context(), "sh", "-ec", script)
	require.NoError(g.b, err)
	return output
}

func (g genome) task(diskGb float64, script string, inputs ...tes.Input) tes.Task {
	task := g.Script(script)
	task.Inputs, task.Resources.DiskGb = inputs, diskGb
	task.Resources.BackendParameters = map[string]string{string(tes.StorageProfile): "zfs"}
	return task
}

func (g genome) clone() tes.Input {
	return tes.Input{URL: "snapshot://" + g.snapshot.Name, Path: "/ref"}
}

// download offers the same bytes over HTTP, from outside the emulated host.
func (g genome) download() tes.Input {
	g.b.Helper()
	file := filepath.Join(g.b.TempDir(), "genome")
	require.NoError(g.b, os.WriteFile(file, nil, 0o644))
	require.NoError(g.b, os.Truncate(file, genomeBytes))
	listener, err := g.Lab.Listen(g.b.Context())
	require.NoError(g.b, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.FileServer(http.Dir(filepath.Dir(file)))}}
	server.Start()
	g.b.Cleanup(server.Close)
	return tes.Input{URL: server.URL + "/genome", Path: "/ref/genome"}
}

// ready times a task from its submission until its executor has seen the
// workspace. The release is off the clock.
func (g genome) ready(script string, inputs ...tes.Input) time.Duration {
	g.b.Helper()
	start := time.Now()
	id := g.Submit(g.b, g.task(2, script, inputs...))
	g.Await(g.b, id, func(status api.Status) bool { return len(status.Executors) > 0 })
	took := time.Since(start)
	g.Finish(g.b, id, tes.Complete)
	return took
}

// BenchmarkClonedWorkspace compares a task on an empty dataset with one that
// also has a clone of 1 GiB, and with one that stages a copy instead.
func BenchmarkClonedWorkspace(b *testing.B) {
	g := newGenome(b)
	var empty, cloned []time.Duration
	for range 3 {
		empty, cloned = append(empty, g.ready("stat /")), append(cloned, g.ready(hasGenome, g.clone()))
	}
	b.Logf("empty %s; cloned %s", spread(empty), spread(cloned))
	copied := g.ready(hasGenome, g.download())
	b.Logf("copied %.2f s", copied.Seconds())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(cloned).Seconds()/median(empty).Seconds(), "cloned/empty")
	b.ReportMetric(copied.Seconds()/median(empty).Seconds(), "copied/empty")
}
