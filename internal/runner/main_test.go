package runner

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const asStep = "as-step"

// TestMain lets the test binary stand in for the step, for what needs a
// process of its own: being PID 1, or another user.
func TestMain(m *testing.M) {
	if os.Args[0] != asStep {
		os.Exit(m.Run())
	}
	if os.Args[1] != string(protocol.VerbExec) {
		os.Exit(Main(context.Background(), os.Args[1:], os.Stdout, nil))
	}
	index, _ := strconv.Atoi(os.Args[4])
	log := protocol.NewLogWriter(os.Stdout)
	container := Container{Root: os.Args[2], Task: Dir(os.Args[3]), Env: os.Environ()}
	_ = log.Report(Exec(context.Background(), container, protocol.Assignment{Executor: index}, log))
}

func (f *fixture) spawn(as *syscall.SysProcAttr, args ...string) protocol.Report {
	f.Helper()
	cmd := exec.CommandContext(f.Context(), "/proc/self/exe", args...)
	cmd.Args[0], cmd.Dir, cmd.Env, cmd.SysProcAttr = asStep, "/", f.container().Env, as
	output, err := cmd.CombinedOutput()
	require.NoError(f, err, "%s", output)
	return lastReport(f.T, output)
}

func (f *fixture) execAs(as *syscall.SysProcAttr, index int) protocol.Report {
	f.Helper()
	return f.spawn(as, string(protocol.VerbExec), f.image, string(f.dir), strconv.Itoa(index))
}

// unprivileged returns a user whom modes bind, and lets it reach the fixture.
func (f *fixture) unprivileged() *syscall.SysProcAttr {
	if os.Getuid() != 0 {
		return nil
	}
	require.NoError(f, os.Chmod(filepath.Dir(f.image), 0o755))
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
}

func lastReport(t *testing.T, output []byte) protocol.Report {
	t.Helper()
	log, err := protocol.ReadTail(bytes.NewReader(output), protocol.MaxTailBytes)
	require.NoError(t, err)
	require.NotNil(t, log.Report, "%s", output)
	return *log.Report
}

func TestAsPID1TheStepReapsOrphansAndOutlivesADaemon(t *testing.T) {
	f := newFixture(t)
	// A zombie still takes signals, so the loop ends only once the orphan is reaped.
	f.script(`orphan=$(sh -c 'sleep 0 & echo $!')
		while kill -0 $orphan 2>/dev/null; do sleep 0.01; done
		setsid sleep 3600 &
		echo $PPID; exit 5`)
	f.mustStage()
	namespace := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	if os.Getuid() != 0 {
		namespace.Cloneflags |= syscall.CLONE_NEWUSER
	}

	report := f.execAs(namespace, 0)

	assert.Equal(t, "1\n", report.Stdout.Text())
	assert.EqualValues(t, 5, report.ExitCode)
}

func TestAUserWhoCannotWriteTheImageStillRedirectsThere(t *testing.T) {
	f := newFixture(t)
	f.output("/run.log", "log")
	f.executor("echo", "top").Stdout = "/run.log"
	f.executor("cat").Stdin = "/run.log"
	f.mustStage()
	require.NoError(t, os.Chmod(f.image, 0o555))

	assert.Equal(t, "top\n", f.execAs(f.unprivileged(), 0).Stdout.Text())
	assert.Equal(t, "top\n", f.execAs(f.unprivileged(), 1).Stdout.Text())

	assert.Empty(t, f.worker().Upload(t.Context(), f.manifest).Error)
	assert.Equal(t, files{"log": "top\n"}, survey(t, f.store))
}

func TestAnInputThatTheImagesUserCannotPlaceIsAnError(t *testing.T) {
	f := newFixture(t)
	f.inline("/input", "x")
	f.executor("true")
	f.mustStage()
	require.NoError(t, os.Chmod(f.image, 0o555))

	assert.Regexp(t, `^inputs\[0\].path: .*/input: permission denied`, f.execAs(f.unprivileged(), 0).Error)
}

func TestAnUnprivilegedWorkerWipesItsReadOnlyDirectories(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Chmod(f.store, 0o777))
	plant := exec.Command("sh", "-c", "mkdir -p task/a/b; touch task/a/b/c; chmod 0 task/a/b; chmod 500 task/a")
	plant.Dir, plant.SysProcAttr = f.store, f.unprivileged()
	require.NoError(t, plant.Run())

	assert.Zero(t, f.spawn(f.unprivileged(), string(protocol.VerbWipe), f.store+"/task"))
	assert.Empty(t, survey(t, f.store))
}

func TestMainStagesFromTheEnvironmentAndUploads(t *testing.T) {
	f := newFixture(t)
	f.inline("/a", "a")
	f.output("/a", "a")
	variables, err := protocol.Encode(protocol.EnvManifest, f.manifest)
	require.NoError(t, err)
	t.Setenv(variables[0].Name, variables[0].Value)

	for _, verb := range []protocol.Verb{protocol.VerbStage, protocol.VerbUpload, protocol.VerbWipe} {
		var log bytes.Buffer
		assert.Zero(t, Main(t.Context(), []string{string(verb), string(f.dir)}, &log, nil))
		assert.Empty(t, lastReport(t, log.Bytes()).Error)
	}
	assert.Equal(t, files{"a": "a"}, survey(t, f.store))
}

func TestMainRefusesALaterVersionAndNamesTheWayOut(t *testing.T) {
	f := newFixture(t)
	f.manifest.Version++
	variables, err := protocol.Encode(protocol.EnvManifest, f.manifest)
	require.NoError(t, err)
	t.Setenv(variables[0].Name, variables[0].Value)

	var log bytes.Buffer
	assert.Equal(t, 1, Main(t.Context(), []string{string(protocol.VerbStage), string(f.dir)}, &log, nil))

	assert.Contains(t, lastReport(t, log.Bytes()).Error, "WorkerImage")
	assert.NoDirExists(t, string(f.dir))
}

func TestMainReportsEvenWhenItIsMisused(t *testing.T) {
	for args, says := range map[string]string{
		"": "usage", "stage": "usage", "probe dir": "usage", "exec": protocol.EnvAssignment,
		"stage " + t.TempDir(): "WorkerImage", "upload " + t.TempDir(): "not staged",
	} {
		var log bytes.Buffer
		assert.Equal(t, 1, Main(t.Context(), strings.Fields(args), &log, nil))
		assert.Contains(t, lastReport(t, log.Bytes()).Error, says)
	}
}

func TestTheStepImportsNeitherKubernetesNorTemporal(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", "../../cmd/stowage-step").Output()
	require.NoError(t, err)
	assert.NotRegexp(t, `k8s\.io|temporal\.io`, string(imports))
}
