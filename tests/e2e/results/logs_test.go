package results

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// withBucket returns an installation whose archive is a bucket. Its Pods cannot reach that while down is set.
func withBucket(t *testing.T, layout storageconfig.Layout, settings map[string]string) (_ *harness.Installation, down *atomic.Bool) {
	t.Helper()
	s3, err := url.Parse(harness.Shared(t).Lab.S3URL)
	require.NoError(t, err)
	forward, down := httputil.NewSingleHostReverseProxy(s3), new(atomic.Bool)
	options := optionsFor(t, layout, "")
	options.Settings, options.BucketAt = settings, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	in := harness.Install(t, options)
	addSecret(t, in, harness.ArchiveSecret, in.Lab.S3Key, in.Lab.S3Secret)
	return in, down
}

// counted is what seq prints.
func counted(lines int) string {
	var text strings.Builder
	for i := range lines {
		text.WriteString(strconv.Itoa(i+1) + "\n")
	}
	return text.String()
}

func logsOf(t *testing.T, in *harness.Installation, id api.TaskID) harness.Outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	require.NoError(t, in.Client.Logs(harness.Context(t), id, &stdout, &stderr))
	return harness.Outcome{Stdout: stdout.String(), Stderr: stderr.String()}
}

// assertSameText keeps a failure from printing megabytes.
func assertSameText(t *testing.T, want, got string) {
	t.Helper()
	same := 0
	for same < min(len(want), len(got)) && want[same] == got[same] {
		same++
	}
	assert.Equal(t, fmt.Sprintf("%.200s", want[same:]), fmt.Sprintf("%.200s", got[same:]), "after %d bytes", same)
}

func TestWholeLogsAreKeptHoweverATaskEnds(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, _ := withBucket(t, layout, map[string]string{"archive.maxLogSize": "1Mi"})
		run, wait := sideBySide(t)
		defer wait()
		const prints = "seq 20000; echo begun >&2; "
		whole := counted(20000)

		for name, end := range map[string]func(*tes.Task){
			"it fails":     func(task *tes.Task) { *task = in.Script(prints + "exit 3") },
			"it times out": func(task *tes.Task) { *task = harness.WithParameter(in.Script(prints+"sleep 600"), "timeout", "3s") },
			"it runs out of memory": func(task *tes.Task) {
				*task = in.Script(prints + "exec dd if=/dev/zero of=/dev/null bs=300M count=1")
				task.Resources.RAMGb = 0.06
			},
		} {
			run(name, func(t *testing.T) {
				var task tes.Task
				end(&task)
				logs := logsOf(t, in, in.Run(t, task, tes.ExecutorError).ID)
				assertSameText(t, whole, logs.Stdout)
				assert.Equal(t, "begun\n", logs.Stderr)
			})
		}

		run("it is canceled", func(t *testing.T) {
			held := newGate(t)
			id := in.Submit(t, in.Script("trap 'echo last words >&2; exit' TERM; "+prints+held.pass+" & wait"))
			held.await(t, in, id, 1)
			in.Await(t, id, harness.Running)
			harness.Eventually(t, func(c *assert.CollectT) {
				record, err := in.Client.Get(t.Context(), id)
				require.NoError(c, err)
				shown := in.Client.WithLiveTails(t.Context(), record).TES().Logs[0].Logs
				require.Len(c, shown, 1)
				assert.Equal(c, whole[len(whole)-10000:], shown[0].Stdout)
			})

			shown := in.Cancel(t, id).TES().Logs[0].Logs

			require.Len(t, shown, 1)
			assert.Equal(t, whole[len(whole)-10000:], shown[0].Stdout)
			assert.EqualValues(t, api.NoExitCode, shown[0].ExitCode)
			logs := logsOf(t, in, id)
			assertSameText(t, whole, logs.Stdout)
			assert.Equal(t, "begun\nlast words\n", logs.Stderr)
		})

		run("it is evicted", func(t *testing.T) {
			held := newGate(t)
			id := in.Submit(t, in.Script(prints+held.pass))
			held.await(t, in, id, 1)
			in.Await(t, id, harness.Running)
			evict(t, in, id)
			held.await(t, in, id, 2)
			held.open()

			status := in.Finish(t, id, tes.Complete).Status

			logs := logsOf(t, in, id)
			assertSameText(t, whole+whole, logs.Stdout)
			assert.Equal(t, "begun\nstowage: executor 0 was retried, and its output starts again\nbegun\n", logs.Stderr)
			var phases []string
			for _, phase := range status.Phases {
				phases = append(phases, fmt.Sprint(phase.Attempt, " ", phase.Kind, " ", phase.Interrupted))
			}
			assert.Equal(t, []string{"0 staging false", "0 running true", "1 staging false", "1 running false"}, phases[:4])
		})

		run("it is terminated", func(t *testing.T) {
			held := newGate(t)
			id := in.Submit(t, in.Script(prints+held.pass))
			held.await(t, in, id, 1)
			require.NoError(t, in.Temporal.TerminateWorkflow(t.Context(), string(id), "", ""))
			harness.Eventually(t, func(c *assert.CollectT) {
				_, err := in.Client.Sweep(t.Context(), false)
				assert.NoError(c, err)
				assert.Empty(c, in.Objects(t, id))
			})

			assertSameText(t, whole, logsOf(t, in, id).Stdout)
		})

		run("it passes the limit", func(t *testing.T) {
			record := in.Run(t, in.Script("yes $(seq -s '' 100) | head -c 2000000"), tes.Complete)

			logs := logsOf(t, in, record.ID)
			assert.Len(t, logs.Stdout, 1<<20+10000)
			assert.Equal(t, "stowage: 941424 bytes of the stdout of executor 0 were not kept, since the task's log reached its limit of 1048576 bytes\n", logs.Stderr)
			assert.Contains(t, harness.Log(record.Status), "archive.maxLogSize")
		})
	})
}

func TestAnArchiveThatIsDownDelaysNoResultAndLosesNoLog(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, down := withBucket(t, layout, nil)
		down.Store(true)
		short, long := in.Submit(t, in.Script("echo short")), in.Submit(t, in.Script("seq 20000"))

		in.Finish(t, short, tes.Complete)
		assert.Equal(t, "short\n", logsOf(t, in, short).Stdout)
		status := in.Await(t, long, func(status api.Status) bool { return status.Logs != nil && status.Logs.Progress == api.LogsDelayed })
		assert.Equal(t, tes.Complete, status.State)
		assert.Contains(t, logsOf(t, in, long).Stderr, "are not in the archive yet")

		ran := in.CLI(t, fmt.Sprintf(`{"executors": [{"image": %q, "command": ["seq", "5000"]}]}`, in.Lab.Image), "run", "-")
		assert.Zero(t, ran.ExitCode, ran.Stderr)
		assert.Contains(t, ran.Stderr, "keeps its workspace until its log is in the archive")

		down.Store(false)
		in.Finish(t, api.TaskID(regexp.MustCompile(` task (t\w+)`).FindStringSubmatch(ran.Stderr)[1]), tes.Complete)
		in.Finish(t, long, tes.Complete)
		assertSameText(t, counted(20000), logsOf(t, in, long).Stdout)
	})
}

func TestFollowingStartsOneWorkflowAndAFolderKeepsTheLog(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		options := optionsFor(t, layout, "")
		folder := harness.Shared(t).Dir(t)
		require.NoError(t, os.Chmod(folder, 0o777))
		options.Archive = "file://" + folder
		in, first, second := harness.Install(t, options), newGate(t), newGate(t)
		id := in.Submit(t, in.Script("echo one; echo '{\"report\":{}}' >&2; "+first.pass+"; echo two", "printf three; "+second.pass+"; seq 20000"))
		output, written := io.Pipe()
		var stderr strings.Builder
		var following errgroup.Group
		following.Go(func() error {
			defer written.Close()
			return in.Client.Logs(harness.Context(t), id, written, &stderr, starter.WithFollow())
		})
		expect := func(want string) {
			got := make([]byte, len(want))
			_, err := io.ReadFull(output, got)
			require.NoError(t, err)
			assertSameText(t, want, string(got))
		}

		expect("one\n")
		pod := livePod(t, in, id)
		assert.Contains(t, strings.Split(harness.Exec(t, in.Command(t.Context(), "kubectl", "logs", "--namespace", in.Namespace, pod.Name)).Stdout, "\n"), "one")
		assert.Contains(t, harness.Exec(t, in.Command(t.Context(), "kubectl", "describe", "pod", "--namespace", in.Namespace, pod.Name)).Stdout, "echo one; echo")
		first.open()
		expect("two\nthree")
		second.open()
		expect(counted(20000))
		require.NoError(t, following.Wait())

		assert.Equal(t, `{"report":{}}`+"\n", stderr.String()) //nolint:testifylint // It is output, to the byte.
		in.Finish(t, id, tes.Complete)
		assertSameText(t, "one\ntwo\nthree"+counted(20000), logsOf(t, in, id).Stdout)
		harness.Eventually(t, func(c *assert.CollectT) {
			found, err := in.Temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType = '" + api.WorkflowFollowOutput + "'"})
			require.NoError(c, err)
			require.Len(c, found.GetExecutions(), 1)
			assert.Equal(c, enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, found.GetExecutions()[0].GetStatus())
		})
	})
}

func TestTheTESRecordOfARunningTaskHasItsTails(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	id := s.Submit(t, s.Script("echo so far; echo warning >&2; sleep 600"))

	harness.Eventually(t, func(c *assert.CollectT) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Lab.StowageURL+"/ga4gh/tes/v1/tasks/"+string(id)+"?view=FULL", nil)
		require.NoError(c, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(c, err)
		defer response.Body.Close()
		var task tes.Task
		require.NoError(c, json.NewDecoder(response.Body).Decode(&task))
		require.Len(c, task.Logs[0].Logs, 1)
		assert.Equal(c, []string{"so far\n", "warning\n"}, []string{task.Logs[0].Logs[0].Stdout, task.Logs[0].Logs[0].Stderr})
	})
	assert.Contains(t, s.CLI(t, "", "task", "get", string(id), "-o", "json").Stdout, `"so far\n"`)
	s.Cancel(t, id)
}

func TestABurstOfLinesReachesEveryReaderWhole(t *testing.T) {
	t.Parallel()
	s, whole := harness.Shared(t), counted(300_000)
	cmd := s.Command(harness.Context(t), "sh", "-c", "stowage run - 2>&1")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"executors": [{"image": %q, "command": ["seq", "300000"]}]}`, s.Lab.Image))

	outcome := harness.Exec(t, cmd)

	require.Zero(t, outcome.ExitCode, "%.2000s", outcome.Stdout)
	var numbers strings.Builder
	for line := range strings.Lines(outcome.Stdout) {
		if _, err := strconv.Atoi(strings.TrimSpace(line)); err == nil {
			numbers.WriteString(line)
		}
	}
	assertSameText(t, whole, numbers.String())
	id := strings.Fields(outcome.Stdout)[2]
	assertSameText(t, whole, s.CLI(t, "", "task", "logs", id).Stdout)
	var remote strings.Builder
	require.NoError(t, starter.NewRemote(s.Lab.StowageURL, "").Logs(t.Context(), api.TaskID(id), &remote, io.Discard))
	assertSameText(t, whole, remote.String())

	get := func(path, byteRange string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Lab.StowageURL+starter.RemotePath+"/tasks/"+id+"/logs/"+path, nil)
		require.NoError(t, err)
		request.Header.Set("Range", byteRange)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
	for _, c := range []struct {
		path, byteRange string
		status          int
		body            string
	}{
		{"stdout", "", http.StatusOK, whole},
		{"stdout?executor=0&attempt=0", "bytes=262000-600000", http.StatusPartialContent, whole[262000:600001]},
		{"stdout", "bytes=-7", http.StatusPartialContent, "300000\n"},
		{"stderr", "", http.StatusOK, ""},
	} {
		status, body := get(c.path, c.byteRange)
		assert.Equal(t, c.status, status, c.path)
		assertSameText(t, c.body, body)
	}
	for path, want := range map[string]int{"stdout?executor=1": http.StatusNotFound, "stdout?attempt=x": http.StatusBadRequest} {
		status, _ := get(path, "")
		assert.Equal(t, want, status, path)
	}
}
