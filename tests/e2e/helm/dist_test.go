package helm_test

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestMakeDistBuildsABinaryThatRunsATaskAndAChartThatNamesItsImage(t *testing.T) {
	t.Parallel()
	dist, s := t.TempDir(), harness.Shared(t)
	build(t, checkout, "make", "dist", "DIST="+dist, "VERSION=v9.9.9")
	runsATask(t, filepath.Join(dist, "stowage"))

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
	runsATask(t, filepath.Join(bin, "stowage"))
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
func runsATask(t *testing.T, binary string) {
	t.Helper()
	in := harness.Install(t, harness.Options{Document: "Kubernetes: {WorkerImage: '${STOWAGE_IMAGE}'}", Stopped: true})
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
