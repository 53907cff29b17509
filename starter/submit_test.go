package starter

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

func TestAnInvalidTaskIsRefusedWithAllItsFaultsAndStartsNothing(t *testing.T) {
	f := parallel(t)
	_, err := f.Submit(t.Context(), tes.Task{Executors: []tes.Executor{{}}})

	var faults fault.List
	require.ErrorAs(t, err, &faults)
	assert.ErrorContains(t, err, "executors[0].image")
	assert.ErrorContains(t, err, "executors[0].command")
	assert.Zero(t, f.temporal.Calls("StartWorkflowExecution"))
}

func TestAnOwnerThatCannotBeStoredExactlyIsRefused(t *testing.T) {
	f := parallel(t)
	for _, owner := range []string{"\xff", strings.Repeat("x", MaxOwnerBytes+1)} {
		_, err := f.Submit(t.Context(), hello(), WithOwner(owner))
		assert.ErrorContains(t, err, "owner: must be")
	}
}

func TestSubmitDropsWhatItCannotUseAndLeavesTheCallersTaskAlone(t *testing.T) {
	f := parallel(t)
	written := func() tes.Task {
		task := hello()
		task.ID, task.State, task.CreationTime = "mine", tes.Complete, time.Unix(1, 0)
		task.Logs = []tes.TaskLog{{SystemLogs: []string{strings.Repeat("x", tes.MaxTaskBytes)}}}
		task.Resources.BackendParameters = map[string]string{"GPU_count": "1", "VmSize": "large"}
		return task
	}
	task := written()
	record := f.get(f.submit(task))

	want := hello()
	want.Resources.BackendParameters = map[string]string{"GPU_count": "1"}
	assert.Equal(t, want, record.Task)
	assert.Equal(t, f.owner, record.Owner)
	assert.Equal(t, []string{`warning: the backend parameter "VmSize" is not supported and was ignored`}, record.TES().Logs[0].SystemLogs)
	assert.Equal(t, written(), task)
}

func TestWarningsStayFewAndShort(t *testing.T) {
	task := hello()
	task.Resources.BackendParameters = map[string]string{}
	for i := range 500 {
		task.Resources.BackendParameters[strings.Repeat("k", 1000+i)] = ""
	}
	submission, err := Prepare(task)
	require.NoError(t, err)
	assert.Less(t, len(strings.Join(submission.Warnings, "")), 2000)
	assert.Contains(t, submission.Warnings[maxWarnings], "490 more")
}

func TestTheLargestTaskIsAccepted(t *testing.T) {
	f := parallel(t)
	task := hello()
	task.Inputs = []tes.Input{{Path: "/in", Content: new(strings.Repeat("x", tes.MaxTaskBytes-200))}}
	assert.Equal(t, task, f.get(f.submit(task)).Task)
}

func TestIDsAreValidDistinctAndStableAcrossReleases(t *testing.T) {
	id := newID("", "")
	assert.Regexp(t, `^[a-z][a-z0-9]{19}$`, id)
	assert.NotEqual(t, id, newID("", ""))
	assert.NotEqual(t, newID("ab", "c"), newID("a", "bc"))
	assert.Equal(t, api.TaskID("te55sp5wgcpysq7fbzb8"), newID("alice", "nightly"))
}

func TestARepeatedKeyNeverStartsASecondRun(t *testing.T) {
	for name, end := range map[string]func(*fixture, api.TaskID){
		"while it runs":     func(*fixture, api.TaskID) {},
		"after it is done":  func(f *fixture, id api.TaskID) { f.set(id, api.Status{State: tes.Complete, Released: true}) },
		"after it failed":   func(f *fixture, id api.TaskID) { f.set(id, api.Status{State: tes.SystemError, Released: true}) },
		"after termination": (*fixture).terminate,
	} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			id := f.submit(hello(), WithIdempotencyKey("key"))
			end(f, id)
			before, err := f.Describe(t.Context(), id)
			require.NoError(t, err)

			same := hello()
			same.Volumes, same.Resources.Zones = []string{}, []string{}
			assert.Equal(t, id, f.submit(same, WithIdempotencyKey("key")))

			different := hello()
			different.Executors[0].Image = "debian"
			_, err = f.Submit(t.Context(), different, WithOwner(f.owner), WithIdempotencyKey("key"))
			assert.ErrorIs(t, err, ErrKeyReused)

			after, err := f.Describe(t.Context(), id)
			require.NoError(t, err)
			assert.Equal(t, before.run, after.run)
		})
	}
}

func TestConcurrentSubmissionsWithOneKeyAllGetTheOneTask(t *testing.T) {
	f := parallel(t)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			id, err := f.Submit(t.Context(), hello(), WithOwner(f.owner), WithIdempotencyKey("key"))
			assert.NoError(t, err)
			assert.Equal(t, newID(f.owner, "key"), id)
		})
	}
	group.Wait()
	f.awaitList(Filter{}, newID(f.owner, "key"))
}

func TestANamespaceThatNoWorkerHasSetUpSaysWhatToDo(t *testing.T) {
	f := parallel(t)
	namespace := "bare-" + f.owner
	_, err := f.director.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	bare := New(standin.Connect(t, namespace))

	standin.Eventually(t, func(c *assert.CollectT) {
		_, err := bare.Submit(t.Context(), hello())
		assert.ErrorIs(c, err, ErrUnavailable)
		assert.ErrorContains(c, err, "start Stowage's workers")
	})
	_, err = bare.List(t.Context(), ListRequest{Filter: Filter{State: tes.Running}})
	assert.ErrorContains(t, err, "start Stowage's workers")
}

func TestAMissingNamespaceIsNotAMissingTask(t *testing.T) {
	t.Parallel()
	c, err := Dial(t.Context(), standin.Options("missing"))
	require.NoError(t, err)
	defer c.Close()

	_, err = c.Get(t.Context(), "task")
	assert.ErrorContains(t, err, "missing")
	assert.NotErrorIs(t, err, ErrNotFound)
}

func TestAnEndedContextIsReportedAsItself(t *testing.T) {
	f := parallel(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.Submit(ctx, hello())
	assert.ErrorIs(t, err, context.Canceled)
}

func TestTheWebUIGetsASummaryAndDetails(t *testing.T) {
	f := parallel(t)
	task := hello()
	task.Inputs = []tes.Input{{Path: "/in", URL: "https://example.org/in?signature=secret"}}
	task.Tags = map[string]string{"sample": "NA12878"}
	description, err := f.director.DescribeWorkflow(t.Context(), string(f.submit(task)), "")
	require.NoError(t, err)

	summary, err := description.GetStaticSummary()
	require.NoError(t, err)
	assert.Equal(t, "`hello` in `alpine`", summary)
	details, err := description.GetStaticDetails()
	require.NoError(t, err)
	assert.Contains(t, details, "- `echo hello` in `alpine`\n")
	assert.Contains(t, details, "- `/in` from `https://example.org/in`\n")
	assert.Contains(t, details, "- `sample=NA12878`")
}

func TestTaskTextStaysTextInMarkdown(t *testing.T) {
	for written, want := range map[string]string{
		"[a](https://example.org) <b>": "`[a](https://example.org) <b>`",
		"one\n\n# two":                 "`one  # two`",
		"`a` **b** ``":                 "``` `a` **b** `` ```",
	} {
		assert.Equal(t, want, codeSpan(written, detailSpanBytes))
	}
}

func TestTheMarkdownOfAnyTaskFitsTemporalsLimits(t *testing.T) {
	for _, unit := range []string{"x", "<", "`", "🙂", `"`} {
		long := strings.Repeat(unit, 1000)
		task := tes.Task{Name: long, Description: long, Tags: map[string]string{}}
		for i := range 64 {
			task.Executors = append(task.Executors, tes.Executor{Image: long, Command: []string{long}})
			task.Inputs = append(task.Inputs, tes.Input{Path: long, URL: long})
			task.Outputs = append(task.Outputs, tes.Output{Path: long, URL: long})
			task.Tags[fmt.Sprint(i)] = long
		}
		assert.Less(t, len(encode(staticSummary(task))), 400)
		assert.Less(t, len(encode(staticDetails(api.Submission{Task: task, Owner: long}))), 20_000)
	}
}
