package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab"
)

// task passes a file through two executors. Each appends to its file and then
// reports to the witness, so a retry that starts from dirty files shows in the output.
type task struct {
	name, profile string
	// fails makes the last executor fail.
	fails bool
	// inBucket sends the output to S3, and large makes that a multipart upload.
	inBucket, large bool
	// shares makes it read the reference, through the cache.
	shares bool
	// older puts a file at the output's URL first.
	older bool
	// during, if set, is called for each run of an executor, which waits for it.
	during func(ctx context.Context, executor int)

	mu sync.Mutex
	id api.TaskID
	// refusal, if not zero, is the HTTP status with which the bucket refuses the output.
	refusal int
	// runs lists the executors in the order in which they started.
	runs []int
	// disruptions counts the times that the test may have taken the task's Pod away.
	disruptions int
	// jobDeleted and claimDeleted are set when the test may have deleted those.
	jobDeleted, claimDeleted bool
	// canceled and terminated come from the history of the closed workflow.
	canceled, terminated bool
	// exited is set once Stowage has shown that all executors exited, and succeeded if none of them failed.
	exited, succeeded bool
	// kept is set if the workflow kept the workspace, and rerun once a rerun is COMPLETE.
	kept, rerun bool
	// swept is set if a sweep kept the workspace of a terminated workflow.
	swept bool
	state tes.State
	// findings are those that a later look could not make.
	findings []string
}

const executors = 2

func (k *task) update(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

func (k *task) String() string { return fmt.Sprintf("task %s (%s, %s)", k.id, k.name, k.profile) }

// hasOwnPolicy reports whether the task's profile replaces the default retention. Its storage is left to expire.
func (k *task) hasOwnPolicy() bool {
	return slices.Contains([]string{"kept", "kept-briefly", "checkpoints"}, k.profile)
}

// endedByCancel includes a task that was terminated while it was being canceled.
func (k *task) endedByCancel() bool { return k.state == tes.Canceled || k.canceled && k.terminated }

// endsAsPlanned reports whether the task has ended as it would if nothing harmed it.
func (k *task) endsAsPlanned(status api.Status) bool {
	switch {
	case k.fails:
		return status.State == tes.ExecutorError && lastExecutorFailed.MatchString(status.Reason)
	case k.refusal == http.StatusForbidden:
		return status.State == tes.SystemError && k.succeeded && uploadRefused.MatchString(status.Reason)
	}
	return status.State == tes.Complete
}

var (
	lastExecutorFailed = regexp.MustCompile(`executor 1 exited with code 1\b`)
	uploadRefused      = regexp.MustCompile(`(?i)access ?denied|\b403\b`)
)

// noteExits records what a status shows of the executors. The caller holds the task's lock.
func (k *task) noteExits(status api.Status) {
	if len(status.Executors) == executors {
		k.exited = true
		k.succeeded = !slices.ContainsFunc(status.Executors, func(result api.ExecutorResult) bool { return result.ExitCode != 0 })
	}
}

// serve returns the URL at which Pods reach a handler.
func serve(t *testing.T, env *lab.Env, handler http.Handler) string {
	t.Helper()
	listener, err := env.Listen(t.Context())
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // It ends when the server is closed.
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return "http://" + listener.Addr().String()
}

// serveWitness counts the runs of executors, outside anything that Stowage records.
func (w *world) serveWitness(t *testing.T) {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/{task}/{executor}", func(_ http.ResponseWriter, r *http.Request) {
		found, _ := w.tasks.Load(r.PathValue("task"))
		k := found.(*task)
		executor, _ := strconv.Atoi(r.PathValue("executor")) // submit wrote it.
		k.update(func() {
			if k.runs = append(k.runs, executor); k.exited {
				k.findings = append(k.findings, fmt.Sprintf("ran again: %s started executor %d after all had exited", k, executor))
			}
		})
		if k.during != nil {
			k.during(r.Context(), executor)
		}
	})
	w.witness = serve(t, w.Lab, mux)
}

func (w *world) submit(ctx context.Context, k *task) error {
	w.tasks.Store(k.name, k)
	if k.older {
		if err := w.put(ctx, k, []byte(olderText)); err != nil {
			return err
		}
	}
	scripts := [executors]string{"cat /in/text /in/text >>/between/twice", "tr a-z A-Z </between/twice >>/out/loud"}
	if k.large {
		scripts[executors-1] += fmt.Sprintf("; dd if=/dev/zero bs=1048576 count=%d >>/out/loud", paddingMiB)
	}
	for i, script := range scripts {
		scripts[i] = fmt.Sprintf("echo begun; %s; wget -q -O /dev/null %s/%s/%d", script, w.witness, k.name, i)
	}
	if k.fails {
		scripts[executors-1] += "; exit 1"
	}
	spec := w.Script(scripts[:]...)
	spec.Name, spec.Volumes = k.name, []string{"/between"}
	spec.Inputs = []tes.Input{{Path: "/in/text", Content: new(k.input())}}
	if k.shares {
		w.shareReference(&spec)
	}
	spec.Outputs = []tes.Output{{Path: "/out/loud", URL: w.outputURL(k)}}
	spec.Resources.BackendParameters = map[string]string{string(tes.StorageProfile): k.profile}
	return persevere(ctx, func(ctx context.Context) error {
		id, err := w.Client.Submit(ctx, spec, starter.WithIdempotencyKey(w.Namespace+k.name))
		k.update(func() { k.id = id })
		return err
	})
}

// finish waits until a task's workflow has closed.
func (w *world) finish(ctx context.Context, k *task) (status api.Status, err error) {
	stopPolling := w.pollStates(ctx, k)
	err = persevere(ctx, func(ctx context.Context) error {
		_, err := outcome(ctx, w.Temporal.GetWorkflow(ctx, string(k.id), ""))
		if err != nil {
			return err
		}
		record, err := w.Client.Get(ctx, k.id)
		if status = record.Status; err != nil || !record.Closed {
			return cmp.Or(err, errors.New("it is not closed"))
		}
		return w.readHistory(ctx, k, status.State)
	})
	polled := stopPolling()
	if err != nil {
		record, _ := w.Client.Get(context.WithoutCancel(ctx), k.id) // Only to explain.
		return status, fmt.Errorf("%s is stuck: %w\n%s", k, err, harness.Log(record.Status))
	}
	k.update(func() {
		k.state, k.kept = status.State, !status.RetainedUntil.IsZero()
		k.noteExits(status)
		k.noteStates("its polls", append(polled, status.State))
	})
	if !status.Released || k.kept {
		return status, nil
	}
	return status, w.checkReleased(ctx, k)
}

// conclude is finish for a task that must end as it would unharmed.
func (w *world) conclude(ctx context.Context, k *task) error {
	status, err := w.finish(ctx, k)
	if err == nil && !k.endsAsPlanned(status) {
		return fmt.Errorf("task %s is %s: %s", k.id, status.State, status.Reason)
	}
	return err
}

func (w *world) run(ctx context.Context, k *task) error {
	if err := w.submit(ctx, k); err != nil {
		return err
	}
	return w.conclude(ctx, k)
}

// await waits until a task's status satisfies reached, and fails if the task ends first.
func (w *world) await(ctx context.Context, k *task, reached func(api.Status) bool) (status api.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	for now, err := range w.Client.Watch(ctx, k.id) {
		if err != nil {
			return status, fmt.Errorf("task %s: %w\n%s", k.id, err, harness.Log(status))
		}
		if status = now; reached(status) {
			return status, nil
		}
	}
	return status, fmt.Errorf("task %s ended first, as %s: %s", k.id, status.State, status.Reason)
}

// pause submits a task, and returns while its first executor waits for resume.
func (w *world) pause(ctx context.Context, k *task) (resume func(), err error) {
	paused, resume := context.WithCancel(ctx)
	k.during = func(request context.Context, _ int) {
		select {
		case <-paused.Done():
		case <-request.Done():
		}
	}
	if err = w.submit(ctx, k); err == nil {
		_, err = w.await(ctx, k, harness.Running)
	}
	return resume, err
}

// start starts a workflow exactly once, through any outage of Temporal.
func (w *world) start(ctx context.Context, id, workflow string, args ...any) (run client.WorkflowRun, err error) {
	options := client.StartWorkflowOptions{ID: id, TaskQueue: api.PoolControl.Queue(), WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE}
	err = persevere(ctx, func(ctx context.Context) (err error) {
		run, err = w.Temporal.ExecuteWorkflow(ctx, options, workflow, args...)
		return err
	})
	return run, err
}

// outcome tells how a workflow ended from a failure to find that out.
func outcome(ctx context.Context, run client.WorkflowRun) (ending, err error) {
	err = run.Get(ctx, nil)
	if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); ended {
		return err, nil
	}
	return nil, err
}
