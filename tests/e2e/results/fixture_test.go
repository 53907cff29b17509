// Package results checks, under a real kubelet and in each layout, that files
// arrive where they should and that a task's result is true.
package results

import (
	"net/http"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// inEachLayout runs a test in both layouts, or with -short only in the default one.
func inEachLayout(t *testing.T, test func(t *testing.T, layout storageconfig.Layout)) {
	t.Helper()
	t.Parallel()
	layouts := []storageconfig.Layout{storageconfig.LayoutPod}
	if !testing.Short() {
		layouts = append(layouts, storageconfig.LayoutJobs)
	}
	for _, layout := range layouts {
		t.Run(string(layout), func(t *testing.T) {
			t.Parallel()
			test(t, layout)
		})
	}
}

// install completes a storage document with the layout and what the lab needs.
// settings are pairs of key and value.
func install(t *testing.T, layout storageconfig.Layout, document string, settings ...string) *harness.Installation {
	t.Helper()
	options := optionsFor(t, layout, document)
	for i := 0; i < len(settings); i += 2 {
		options.Settings[settings[i]] = settings[i+1]
	}
	return harness.Install(t, options)
}

func optionsFor(t *testing.T, layout storageconfig.Layout, document string) harness.Options {
	t.Helper()
	fields := map[string]any{"LocalStorage": map[string]any{"AllowedDirs": []string{"${FILES}"}}}
	require.NoError(t, yaml.Unmarshal([]byte(document), &fields))
	require.NoError(t, unstructured.SetNestedField(fields, string(layout), "Kubernetes", "Layout"))
	require.NoError(t, unstructured.SetNestedField(fields, "${STOWAGE_IMAGE}", "Kubernetes", "WorkerImage"))
	completed, err := yaml.Marshal(fields)
	require.NoError(t, err)
	return harness.Options{Document: string(completed), Settings: map[string]string{}}
}

// sideBySide runs the cases of one installation a few at a time. They mostly
// wait, so they do not count against -parallel. The test must defer wait.
func sideBySide(t *testing.T) (run func(name string, test func(*testing.T)), wait func()) {
	t.Helper()
	var cases sync.WaitGroup
	slots := make(chan struct{}, 3)
	return func(name string, test func(*testing.T)) {
		slots <- struct{}{}
		cases.Go(func() {
			defer func() { <-slots }()
			t.Run(name, test)
		})
	}, cases.Wait
}

// storageProfiles are the kinds of workspace beside the default, a claim of the
// default class. "existing" needs the claim "shared".
const storageProfiles = `
Profiles:
  existing:
    Kubernetes:
      Storage:
        WorkspaceVolume: shared
        volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
  pair:
    Kubernetes:
      Storage:
        WorkspaceVolume: workspace
        volumeClaimTemplates:
          - metadata: {name: workspace}
            spec: {volumeName: "disk-{{.TaskId}}", storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        persistentVolumeTemplates:
          - metadata: {name: "disk-{{.TaskId}}"}
            spec:
              hostPath: {path: "${VOLUMES}/{{.TaskId}}", type: DirectoryOrCreate}
              accessModes: [ReadWriteOnce]
              capacity: {storage: 1Gi}
`

var volumeRights = harness.VolumeRules("create", "get", "list", "delete")

// pairDir returns the directory of a task in the profile "pair".
func pairDir(in *harness.Installation, id api.TaskID) string {
	return filepath.Join(in.Lab.Volumes, string(id), string(id))
}

func inline(path, content string) tes.Input { return tes.Input{Path: path, Content: &content} }

// serve returns the URL at which Pods reach a handler.
func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	listener, err := harness.Shared(t).Lab.Listen(t.Context())
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // It ends when the server is closed.
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return "http://" + listener.Addr().String()
}

// gate counts the executors that come to it, and holds them until it is open.
type gate struct {
	// pass is the shell command that goes through the gate.
	pass string
	open func()

	mu       sync.Mutex
	arrivals int
}

func newGate(t *testing.T) *gate {
	t.Helper()
	opened := make(chan struct{})
	g := &gate{open: sync.OnceFunc(func() { close(opened) })}
	g.pass = "wget -q -O /dev/null " + serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		g.arrivals++
		g.mu.Unlock()
		select {
		case <-opened:
		case <-r.Context().Done():
		}
	}))
	return g
}

func (g *gate) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.arrivals
}

// await returns at the given arrival, and fails at once if the task ends first.
func (g *gate) await(t *testing.T, in *harness.Installation, id api.TaskID, arrival int) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		task, err := in.Client.Describe(t.Context(), id)
		assert.True(c, g.count() >= arrival || err == nil && task.State.Final())
	})
	record, err := in.Client.Get(harness.Context(t), id)
	require.NoError(t, err)
	require.Equal(t, arrival, g.count(), "%s%+v", harness.Log(record.Status), harness.Streams(record.Status))
}
