package process_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

func TestAProgramThatExitsFailsItsStartWithTheEndOfItsLog(t *testing.T) {
	p, _ := start(t, "seq 100; echo bad flag >&2; exit 3", func(context.Context) error { return errors.New("not yet") })

	err := p.WaitReady(t.Context())

	require.ErrorContains(t, err, "part ended: exit status 3")
	assert.ErrorContains(t, err, "    100\n    bad flag")
	assert.NotContains(t, err.Error(), "    50\n")
}

func TestAProgramThatIsNeverReadyReportsItsProbesComplaint(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	attempts := 0
	p, _ := start(t, "exec sleep 60", func(ctx context.Context) error {
		if attempts++; attempts == 1 {
			return errors.New("no leader")
		}
		giveUp()
		return ctx.Err()
	})

	assert.ErrorContains(t, p.WaitReady(ctx), "part is not ready: no leader")
}

func TestAProgramIsRestartedUntilItIsKilled(t *testing.T) {
	p, log := start(t, "echo $$; exec sleep 60", func(context.Context) error { return nil })
	require.NoError(t, p.WaitReady(t.Context()))

	require.NoError(t, syscall.Kill(pidOfRun(t, log, 1), syscall.SIGTERM))
	second := pidOfRun(t, log, 2)
	p.Kill()

	assert.ErrorIs(t, syscall.Kill(second, 0), syscall.ESRCH)
}

func start(t *testing.T, script string, ready process.Probe) (p *process.Process, log string) {
	t.Helper()
	log = filepath.Join(t.TempDir(), "part.log")
	p, err := process.Start(process.Spec{Name: "part", Argv: []string{"sh", "-c", script}, Ready: ready}, log)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p, log
}

// pidOfRun waits for the nth process ID to appear in log.
func pidOfRun(t *testing.T, log string, n int) int {
	t.Helper()
	var pids []int
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		content, err := os.ReadFile(log)
		require.NoError(t, err)
		pids = nil
		for line := range strings.SplitSeq(string(content), "\n") {
			if pid, err := strconv.Atoi(line); err == nil {
				pids = append(pids, pid)
			}
		}
		require.Len(t, pids, n)
	}, time.Minute, 10*time.Millisecond)
	return pids[n-1]
}
