package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// lose does what the workflow does about a lost Pod, and reports whether the files serve on.
func (f *fixture) lose() bool {
	f.Helper()
	f.attempt.Number++
	report := f.worker().Recover(f.Context())
	require.Empty(f, report.Error)
	if !report.Resumable {
		f.attempt.Files = f.attempt.Number
	}
	return report.Resumable
}

// appending adds an executor that appends its index to /r, and then waits while the image has the file "hold".
func (f *fixture) appending() {
	f.script(fmt.Sprintf("echo %d >>$FILES/r; touch $ROOT/begun; while [ -e $ROOT/hold ]; do sleep 0.01; done", len(f.manifest.Task.Executors)))
}

func (f *fixture) execAppending(ctx context.Context, index int) protocol.Report {
	c := f.container()
	c.Env = append(c.Env, "FILES="+c.Task.files())
	return Exec(ctx, c, protocol.Assignment{Executor: index, Mounts: []string{"/r"}}, protocol.NewLogWriter(f.Output()))
}

func (f *fixture) cutOff(index int) {
	f.Helper()
	f.image = f.TempDir()
	plant(f.T, f.image, files{"hold": ""})
	ctx, stop := context.WithCancel(f.Context())
	go func() {
		defer stop()
		assert.EventuallyWithT(f, func(c *assert.CollectT) { assert.FileExists(c, f.image+"/begun") }, time.Minute, time.Millisecond)
	}()
	require.True(f, f.execAppending(ctx, index).Interrupted)
	require.NoError(f, os.Remove(f.image+"/hold"))
}

func TestWhateverIsLostTheResultIsThatOfOneCleanRun(t *testing.T) {
	const executors = 3
	for seed := range uint64(12) {
		f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		f.inline("/r", "staged\n")
		f.output("/r", "r")
		for range executors {
			f.appending()
		}
		f.mustStage()
		for next, losses := 0, 0; next < executors; {
			switch roll := random.IntN(4); {
			case roll == 0 && losses < 3:
				losses++
				f.cutOff(next)
				require.False(t, f.lose(), "seed %d", seed)
				f.mustStage()
				next = 0
			case roll == 1 && losses < 3:
				losses++
				require.True(t, f.lose(), "seed %d: no command was cut off", seed)
			default:
				require.False(t, f.execAppending(t.Context(), next).Interrupted, "seed %d", seed)
				next++
			}
		}

		assert.Empty(t, f.worker().Upload(t.Context(), f.manifest).Error)
		assert.Equal(t, files{"r": "staged\n0\n1\n2\n"}, survey(t, f.store), "seed %d", seed)
		for name := range survey(t, string(f.dir)) {
			if strings.HasSuffix(name, "files/r") {
				assert.Equal(t, f.worker().dir().files()+"/r", string(f.dir)+"/"+name, "an earlier attempt's files remain")
			}
		}
	}
}

func TestAnEarlierAttemptThatIsStillAliveRunsAndUploadsNothing(t *testing.T) {
	f := newFixture(t)
	f.output("/r", "r")
	f.appending()
	f.mustStage()
	earlier := *f

	require.True(t, f.lose())
	assert.True(t, earlier.execAppending(t.Context(), 0).Interrupted)
	assert.NoFileExists(t, f.dir.files()+"/r")

	f.cutOff(0)
	require.False(t, f.lose())
	f.mustStage()
	plant(t, f.dir.files(), files{"r": "late"})
	assert.NotEmpty(t, earlier.worker().Upload(t.Context(), f.manifest).Error)
	assert.Empty(t, survey(t, f.store))
	assert.Empty(t, survey(t, f.worker().dir().files()))
}

func TestAKeptWorkspaceServesACommandThatStoppedInGoodOrder(t *testing.T) {
	f := newFixture(t)
	f.manifest.Task.Resources.BackendParameters = map[string]string{"keep_workspace_on_retry": "true"}
	f.appending()
	f.mustStage()

	f.cutOff(0)

	require.True(t, f.lose())
	f.execAppending(t.Context(), 0)
	assert.Equal(t, files{"r": "0\n0\n"}, survey(t, f.dir.files()))
}

func TestARerunUploadsNothingOfACommandThatWasCutOffUnderIgnoreError(t *testing.T) {
	f := newFixture(t)
	f.output("/r", "r")
	f.appending()
	f.manifest.Task.Executors[0].IgnoreError = true
	f.mustStage()
	f.cutOff(0)
	f.manifest.UploadOnly = true

	assert.Contains(t, f.worker().Upload(t.Context(), f.manifest).Error, "executors[0] was cut off")
	assert.Empty(t, survey(t, f.store))
}

func TestFilesThatWereNeverStagedWholeAreNotResumed(t *testing.T) {
	f := newFixture(t)
	f.executor("true")
	assert.False(t, f.lose())

	f.input("/in/a", "absent")
	require.NotEmpty(t, f.stage().Error)
	assert.False(t, f.lose())
}
