package helm_test

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestMakeDistBuildsABinaryThatRunsATaskAndAChartThatNamesItsImage(t *testing.T) {
	t.Parallel()
	dist, s := t.TempDir(), harness.Shared(t)
	// Another architecture takes minutes to compile.
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	if testing.Short() {
		machines = map[string]elf.Machine{runtime.GOARCH: machines[runtime.GOARCH]}
	}
	build(t, checkout, "make", "dist", "DIST="+dist, "VERSION=v9.9.9", "ARCHITECTURES="+strings.Join(slices.Collect(maps.Keys(machines)), " "))
	assert.Equal(t, machines, programsOf(t, filepath.Join(dist, "stowage-image")))
	runsATask(t, filepath.Join(dist, "stowage"), loadIndex(t, s, filepath.Join(dist, "stowage-image")))

	tag, err := name.NewTag("stowage:v9.9.9")
	require.NoError(t, err)
	_, err = tarball.ImageFromPath(filepath.Join(dist, "stowage-image.tar"), &tag)
	assert.NoError(t, err)
	packages, err := filepath.Glob(filepath.Join(dist, "stowage-*.tgz"))
	require.NoError(t, err)
	require.Len(t, packages, 1)
	assert.Contains(t, harness.Exec(t, s.Command(t.Context(), "helm", "template", packages[0])).Stdout, `image: "stowage:v9.9.9"`)
}

func TestABinaryInstalledFromAGitURLRunsATask(t *testing.T) {
	t.Parallel()
	repository, err := filepath.Abs(checkout)
	require.NoError(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	build(t, clone, "git", "clone", "--quiet", "--depth=1", "file://"+repository, ".")
	build(t, clone, "env", "GOBIN="+bin, "go", "install", "./cmd/stowage")
	runsATask(t, filepath.Join(bin, "stowage"), "${STOWAGE_IMAGE}")
}

// programsOf returns, for each architecture of an OCI layout's image, the machine that its step program is for.
func programsOf(t *testing.T, dir string) map[string]elf.Machine {
	t.Helper()
	index, err := layout.ImageIndexFromPath(dir)
	require.NoError(t, err)
	require.NoError(t, validate.Index(index))
	top, err := index.IndexManifest()
	require.NoError(t, err)
	index, err = index.ImageIndex(top.Manifests[0].Digest)
	require.NoError(t, err)
	platforms, err := index.IndexManifest()
	require.NoError(t, err)
	machines := map[string]elf.Machine{}
	for _, platform := range platforms.Manifests {
		img, err := index.Image(platform.Digest)
		require.NoError(t, err)
		files := tar.NewReader(mutate.Extract(img))
		for header := new(tar.Header); path.Base(header.Name) != "stowage-step"; {
			header, err = files.Next()
			require.NoError(t, err)
		}
		content, err := io.ReadAll(files)
		require.NoError(t, err)
		program, err := elf.NewFile(bytes.NewReader(content))
		require.NoError(t, err)
		machines[platform.Platform.Architecture] = program.Machine
	}
	return machines
}

// loadIndex gives the lab's node the image of an OCI layout, and returns its name.
func loadIndex(t *testing.T, s *harness.Stowage, dir string) string {
	t.Helper()
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	require.NoError(t, errors.Join(files.AddFS(os.DirFS(dir)), files.Close()))
	image := "localhost/stowage:" + harness.Name("dist")
	load := s.Lab.Command(harness.Context(t), "ctr", "--namespace=k8s.io", "images", "import", "--index-name="+image, "-")
	load.Stdin = &archive
	outcome := harness.Exec(t, load)
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	return image
}

// build runs a command with no network, and with the build cache that make fills.
func build(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// runsATask has one binary be both the pools and the client, in an empty folder.
func runsATask(t *testing.T, binary, image string) {
	t.Helper()
	in := harness.Install(t, harness.Options{Document: "Kubernetes: {WorkerImage: '" + image + "'}", Stopped: true})
	pools := in.Command(t.Context(), binary, "worker", "--pool", "control,cluster")
	pools.Dir, pools.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, pools.Start())
	t.Cleanup(func() { _ = pools.Wait() }) // The end of the test's context kills it.
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := in.Client.Sweep(t.Context(), true)
		assert.NoError(c, err)
	})

	run := in.Command(harness.Context(t), binary, "run", writeFile(t, in.Expand(`executors: [{image: "${IMAGE}", command: [echo, installed]}]`)))
	run.Dir = pools.Dir
	outcome := harness.Exec(t, run)
	assert.Zero(t, outcome.ExitCode, outcome.Stderr)
	assert.Contains(t, outcome.Stdout, "installed")
}
