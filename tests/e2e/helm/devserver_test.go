package helm_test

import (
	"bytes"
	"context"
	"debug/elf"
	"os"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/deploy/image"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const funnelStyle = `
stowageDefaults: {server.allowUnauthenticated: true}
webhook: {enabled: false}
Worker: {WorkDir: /funnel}
Kubernetes:
  JobsNamespace: ${NAMESPACE}
  PVCTemplate: |
    metadata:
      name: funnel-pvc-{{.TaskId}}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
`

func TestATrialWithFunnelValuesRunsOnADevServerThatKeepsItsRecords(t *testing.T) {
	t.Parallel()
	tag := loadTemporalImage(t)
	r := newRelease(t)
	notes := r.deploy(t, funnelStyle, "temporal: {devServer: {enabled: true, resources: {requests: {cpu: 1m}}, image: '"+tag+"'}}")
	assert.Contains(t, notes, "DEPRECATED: the Funnel-style values Kubernetes, Worker.")

	wait, open := gate(t, r.Stowage)
	id := r.submit(t, r.Script(wait))
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, tes.Running, r.state(c, id)) })
	assert.Contains(t, r.tasks.Objects(t, id), "PersistentVolumeClaim/funnel-pvc-"+string(id))

	r.run(t, "kubectl", "delete", "pod", "stowage-temporal-0")
	open()
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, tes.Complete, r.state(c, id))
		assert.Empty(c, r.tasks.Objects(t, id))
	})
}

// loadTemporalImage puts the lab's own temporal program in an image, for one test.
func loadTemporalImage(t *testing.T) string {
	t.Helper()
	s := harness.Shared(t)
	spec := image.Spec{Entries: programAndLoader(t, s.Command(t.Context(), "temporal").Path)}
	tag := "lab.invalid/temporal:" + harness.Name("trial")

	load := s.Lab.Command(harness.Context(t), "ctr", "--namespace=k8s.io", "images", "import", "-")
	archive, err := load.StdinPipe()
	require.NoError(t, err)
	go func() {
		defer archive.Close()
		assert.NoError(t, spec.Write(archive, tag))
	}()
	outcome := harness.Exec(t, load)
	require.Zero(t, outcome.ExitCode, outcome.Stderr)

	t.Cleanup(func() {
		// The kubelet's runtime adds a second name, by digest, which holds the layer too.
		const remove = `images="ctr --namespace=k8s.io images"
			digest=$($images list "name==$0" | awk 'NR == 2 { print $3 }')
			$images remove $($images list --quiet "target.digest==$digest")`
		outcome := harness.Exec(t, s.Lab.Command(context.WithoutCancel(t.Context()), "sh", "-ec", remove, tag))
		assert.Zero(t, outcome.ExitCode, outcome.Stderr)
	})
	return tag
}

// programAndLoader suits a program that uses no shared library, but is
// position-independent and so still needs the system's loader.
func programAndLoader(t *testing.T, source string) []image.Entry {
	t.Helper()
	program, err := os.ReadFile(source)
	require.NoError(t, err)
	entries := []image.Entry{image.File("/usr/local/bin/"+path.Base(source), 0o755, program)}
	binary, err := elf.NewFile(bytes.NewReader(program))
	require.NoError(t, err)
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			name := string(bytes.TrimRight(program[segment.Off:][:segment.Filesz], "\x00"))
			loader, err := os.ReadFile(name)
			require.NoError(t, err)
			entries = append(entries, image.File(name, 0o755, loader))
		}
	}
	return entries
}
