package workspaces

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func inEachProfile(t *testing.T, profiles []string, test func(t *testing.T, z *zfsLab, profile string)) {
	t.Helper()
	t.Parallel()
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) { test(t, onZFS(t), profile) })
	}
}

func TestARerunUploadsFromAKeptDatasetAndRunsNoExecutor(t *testing.T) {
	inEachProfile(t, []string{"zfs", "zfs-rerun-nvme"}, func(t *testing.T, z *zfsLab, profile string) {
		dir := z.Dir(t)
		// A file stands where the output needs a folder.
		harness.WriteFiles(t, dir, map[string]string{"folder": ""})
		task := z.Script("tee /out/result </proc/sys/kernel/random/uuid")
		task.Outputs = []tes.Output{{Path: "/out/result", URL: dir + "/folder/result"}}
		failed := z.Kept(t, z.Submit(t, harness.InProfile(task, profile)), tes.SystemError)
		z.sh("rm " + dir + "/folder")

		saved := z.FinishUpload(t, z.Rerun(t, failed.ID), failed.ID)

		once := harness.Streams(failed.Status)
		assert.Equal(t, once, harness.Streams(saved.Status))
		assert.Equal(t, map[string]string{"folder/result": once[0].Stdout}, harness.ReadFiles(t, dir))
		z.assertGone(failed.ID)
		z.assertGone(saved.ID)
	})
}

// The storage host has cgroup v2, under which the kernel kills the whole container.
func TestAnOutputInTheImagesDirectorySurvivesRunningOutOfMemory(t *testing.T) {
	inEachProfile(t, []string{"zfs", "zfs-rerun"}, func(t *testing.T, z *zfsLab, profile string) {
		dir := z.Dir(t)
		task := z.Script("seq 5000; echo why >/report.txt; dd if=/dev/zero bs=300M count=1 | wc -c")
		task.Resources.RAMGb = 0.06
		task.Outputs = []tes.Output{{Path: "/report.txt", URL: dir + "/report.txt"}}
		task = harness.InProfile(task, profile)

		run := z.Run
		if profile == "zfs-rerun" {
			run = z.RunKept
		}
		record := run(t, task, tes.ExecutorError)

		assert.Equal(t, 137, harness.Streams(record.Status)[0].ExitCode)
		assert.Equal(t, map[string]string{"report.txt": "why\n"}, harness.ReadFiles(t, dir))
		logs := z.CLI(t, "", "task", "logs", string(record.ID)).Stdout
		assert.True(t, strings.HasPrefix(logs, "1\n2\n") && strings.Contains(logs, "\n5000\n"), "the log is whole: %.100s", logs)
		assert.EqualValues(t, 62<<20, record.Status.Usage.PeakMemoryBytes, "it took all that it had")
		z.assertGone(record.ID)
	})
}

func TestUsageIsRecordedUnderCgroupV2(t *testing.T) {
	z := onZFS(t)
	z.CheckUsage(t, "zfs", z.Dir(t)+"/r")
}

func TestMoreMemoryComesWithFreshClonesOrFromTheCheckpoint(t *testing.T) {
	inEachProfile(t, []string{"zfs", "zfs-rerun"}, func(t *testing.T, z *zfsLab, profile string) {
		dir := z.Dir(t)
		task := z.Script("echo one >>/ref/notes", "echo two >>/ref/notes; cp /ref/notes /out/notes; sync; dd if=/dev/zero of=/dev/null bs=90M count=1")
		task.Resources.RAMGb = 0.07
		task.Inputs = []tes.Input{{URL: "snapshot://" + z.reference(1), Path: "/ref"}}
		task.Outputs = []tes.Output{{Path: "/out/notes", URL: dir + "/notes"}}

		record := z.Run(t, harness.WithParameter(harness.InProfile(task, profile), "max_ram_gb", "1"), tes.Complete)

		assert.Contains(t, harness.Log(record.Status), "has 144Mi of memory")
		assert.Equal(t, map[string]string{"notes": "original\none\ntwo\n"}, harness.ReadFiles(t, dir))
		z.assertGone(record.ID)
	})
}

// interruption returns a command that hangs the first time that it is run, and
// a function that waits for that and then deletes its Pod.
func (z *zfsLab) interruption() (command string, interrupt func(api.TaskID)) {
	t := z.t
	t.Helper()
	listener, err := z.Lab.Listen(harness.Context(t))
	require.NoError(t, err)
	var arrived atomic.Bool
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if !arrived.Swap(true) {
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return "wget -q -O /dev/null " + server.URL, func(id api.TaskID) {
		harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, arrived.Load()) })
		live := z.Await(t, id, harness.Running).Live
		require.NoError(t, z.Kube.CoreV1().Pods(live.Namespace).Delete(harness.Context(t), live.Pod, metav1.DeleteOptions{}))
	}
}

func TestARetryStartsAtTheInterruptedExecutorFromTheSnapshotBeforeIt(t *testing.T) {
	z := onZFS(t)
	hang, interrupt := z.interruption()
	task := z.Script("tee -a /v/r </proc/sys/kernel/random/uuid", "echo two >>/v/r; sync; "+hang+"; cat /v/r")
	task.Volumes = []string{"/v"}
	id := z.Submit(t, harness.InProfile(task, "zfs-rerun"))
	first := harness.Streams(z.Await(t, id, func(status api.Status) bool { return len(status.Executors) > 0 }))[0]

	interrupt(id)

	assert.Equal(t, []harness.Outcome{first, {Stdout: first.Stdout + "two\n"}}, harness.Streams(z.Finish(t, id, tes.Complete).Status))
	z.assertGone(id)
}

func TestARetryGetsAFreshCloneOfASnapshotInput(t *testing.T) {
	z := onZFS(t)
	hang, interrupt := z.interruption()
	task := z.Script("echo added >>/ref/notes; sync; " + hang + "; cat /ref/notes")
	task.Inputs = []tes.Input{{URL: "snapshot://" + z.reference(1), Path: "/ref"}}
	id := z.Submit(t, harness.InProfile(task, "zfs"))

	interrupt(id)

	assert.Equal(t, []harness.Outcome{{Stdout: "original\nadded\n"}}, harness.Streams(z.Finish(t, id, tes.Complete).Status))
	z.assertGone(id)
}
