package runner

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// keptLogs returns the log files that a worker would save, by stream.
func (f *fixture) keptLogs() map[protocol.Stream]string {
	kept := map[protocol.Stream]string{}
	require.NoError(f, f.worker().newLogSaver(f.manifest).eachFile(func(name protocol.LogName, file *os.File, _ int64) error {
		content, err := os.ReadFile(file.Name())
		kept[name.Stream] += string(content)
		return err
	}))
	return kept
}

func withLogs(t *testing.T, limit int64) *fixture {
	t.Helper()
	f := newFixture(t)
	f.manifest.Logs = &protocol.Logs{MaxBytes: limit}
	return f
}

func TestTheExecutorsOfATaskShareTheLimitOfItsLog(t *testing.T) {
	f := withLogs(t, 10)
	f.script("echo abcdef")
	f.script("echo ghijkl >&2")

	first, second := f.run(), f.exec(1)

	assert.Equal(t, map[protocol.Stream]string{protocol.Stdout: "abcdef\n", protocol.Stderr: "ghi"}, f.keptLogs())
	assert.Empty(t, first.Notes)
	assert.Equal(t, &protocol.Offsets{Stderr: 3}, second.Logged)
	assert.Contains(t, notes(second), "limit of 10 bytes (archive.maxLogSize)")
	assert.Equal(t, "ghijkl\n", second.Stderr.Text())
}

func TestAStreamThatGoesToAFileIsKeptUnlessItIsLarge(t *testing.T) {
	f := withLogs(t, 1<<30)
	executor := f.script("head -c 5000000 /dev/zero; head -c 5000 /dev/zero >&2")
	executor.Stdout, executor.Stderr = "/out/data", "/out/log"

	assert.Equal(t, &protocol.Offsets{Stderr: 5000}, f.run().Logged)
	assert.Equal(t, map[protocol.Stream]string{protocol.Stderr: strings.Repeat("\x00", 5000)}, f.keptLogs())
}

func TestALogThatCannotBeKeptStopsNoCommand(t *testing.T) {
	f := withLogs(t, 100)
	f.script("echo one; echo two")
	f.mustStage()
	require.NoError(t, os.Remove(f.dir.logs()))

	report := f.exec(0)

	assert.Zero(t, report.ExitCode)
	assert.Equal(t, "one\ntwo\n", report.Stdout.Text())
	assert.Contains(t, notes(report), "a part of the log could not be kept")
}

func TestALinkAmongTheLogsLeadsNowhere(t *testing.T) {
	f := withLogs(t, 100)
	f.script("true")
	f.mustStage()
	name := protocol.LogName{Start: time.Now(), Stream: protocol.Stdout}.String()
	plant(t, f.dir.logs(), files{name: "-> ../../control/" + manifestFile, "other": "text"})

	assert.Empty(t, f.keptLogs())
}

func TestUsageIsReadUnderEitherCgroupVersion(t *testing.T) {
	for version, tree := range map[string]files{
		"v1": {
			"proc/self/cgroup":                        "4:memory:/pod\n3:cpu,cpuacct:/pod\n0::/\n",
			"sys/fs/cgroup/memory/pod/memory.stat":    "rss 1\ntotal_cache 9000\ntotal_rss 700\ntotal_shmem 30\n",
			"sys/fs/cgroup/memory/memory.stat":        "total_rss 99999\n",
			"sys/fs/cgroup/cpuacct/pod/cpuacct.usage": "1500000000\n",
		},
		"v2": {
			"proc/self/cgroup":          "0::/\n",
			"sys/fs/cgroup/memory.stat": "anon 700\nfile 9000\nshmem 30\nanon_thp 5\n",
			"sys/fs/cgroup/cpu.stat":    "usage_usec 1500000\nuser_usec 5\n",
		},
	} {
		root := t.TempDir()
		plant(t, root, tree)

		assert.EqualValues(t, 730, ownCgroup(root).memory(), version)
		assert.Equal(t, 1500*time.Millisecond, ownCgroup(root).cpu(), version)
	}
}

func TestDiskUsageCountsEachFileOnceAndFollowsNoLink(t *testing.T) {
	dir := t.TempDir()
	plant(t, dir, files{"a": "12345", "sub/b": "123", "link": "-> /etc"})
	require.NoError(t, os.Link(filepath.Join(dir, "a"), filepath.Join(dir, "again")))

	assert.EqualValues(t, 8, lastDiskUsage(dir))
}
