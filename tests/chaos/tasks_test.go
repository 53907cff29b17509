package chaos

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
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
)

// task passes a file through two executors, each of which reports to the witness first.
type task struct {
	name, profile string
	// fails makes the last executor fail.
	fails bool
	// during, if set, is called for each run of an executor, which waits for it.
	during func(ctx context.Context, executor int)

	mu sync.Mutex
	id api.TaskID
	// runs lists the executors in the order in which they started.
	runs []int
	// disruptions counts the times that the test took the task's Pod away.
	disruptions int
	// claimLost is set when the test deleted the claim, and with it the way to the task's directory.
	claimLost bool
	// exited counts the executors that had exited when the Pod was taken away.
	exited int
	state  tes.State
	// findings are those that a later look could not make.
	findings []string
}

const executors = 2

func (k *task) update(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

func (k *task) input() string { return strings.Repeat(k.name+"\n", 200) }

func (k *task) checksum() [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.ToUpper(k.input() + k.input())))
}

// expected is the state in which the task ends if nothing harms it.
func (k *task) expected() tes.State {
	if k.fails {
		return tes.ExecutorError
	}
	return tes.Complete
}

func (w *world) output(k *task) string { return filepath.Join(w.dir, "outputs", k.name) }

// serveWitness counts the runs of executors, outside anything that Stowage records.
func (w *world) serveWitness(t *testing.T) {
	t.Helper()
	listener, err := w.Lab.Listen(t.Context())
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/{task}/{executor}", func(_ http.ResponseWriter, r *http.Request) {
		found, _ := w.tasks.Load(r.PathValue("task"))
		k := found.(*task)
		executor, _ := strconv.Atoi(r.PathValue("executor")) // submit wrote it.
		k.update(func() {
			if k.runs = append(k.runs, executor); executor < k.exited {
				k.findings = append(k.findings, fmt.Sprintf("ran again: task %s (%s) started executor %d after it had exited", k.id, k.name, executor))
			}
		})
		if k.during != nil {
			k.during(r.Context(), executor)
		}
	})
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }() // It ends when the server is closed.
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	w.witness = "http://" + listener.Addr().String()
}

func (w *world) submit(ctx context.Context, k *task) error {
	w.tasks.Store(k.name, k)
	scripts := [executors]string{"cat /in/text /in/text >/between/twice", "tr a-z A-Z </between/twice >/out/loud; test " + strconv.FormatBool(k.fails) + " = false"}
	for i, script := range scripts {
		scripts[i] = fmt.Sprintf("echo begun; wget -q -O /dev/null %s/%s/%d; %s", w.witness, k.name, i, script)
	}
	spec := w.Script(scripts[:]...)
	spec.Name, spec.Volumes = k.name, []string{"/between"}
	spec.Inputs = []tes.Input{{Path: "/in/text", Content: new(k.input())}}
	spec.Outputs = []tes.Output{{Path: "/out/loud", URL: "file://" + w.output(k)}}
	spec.Resources.BackendParameters = map[string]string{string(tes.StorageProfile): k.profile}
	return persevere(ctx, func(ctx context.Context) error {
		id, err := w.Client.Submit(ctx, spec, starter.WithIdempotencyKey(w.Namespace+k.name))
		k.update(func() { k.id = id })
		return err
	})
}

// finish waits until a task's workflow has closed.
func (w *world) finish(ctx context.Context, k *task) (status api.Status, err error) {
	err = persevere(ctx, func(ctx context.Context) error {
		_, err := outcome(ctx, w.Temporal.GetWorkflow(ctx, string(k.id), ""))
		if err != nil {
			return err
		}
		record, err := w.Client.Get(ctx, k.id)
		if status = record.Status; err == nil && !record.Closed {
			return errors.New("it is not closed")
		}
		return err
	})
	if err != nil {
		record, _ := w.Client.Get(context.WithoutCancel(ctx), k.id) // Only to explain.
		return status, fmt.Errorf("task %s (%s, %s) is stuck: %w\n%s", k.id, k.name, k.profile, err, harness.Log(record.Status))
	}
	k.update(func() { k.state = status.State })
	if !status.Released || !status.RetainedUntil.IsZero() {
		return status, nil
	}
	return status, persevere(ctx, func(ctx context.Context) error { return w.checkReleased(ctx, k) })
}

// conclude is finish for a task that must end as it would unharmed.
func (w *world) conclude(ctx context.Context, k *task) error {
	status, err := w.finish(ctx, k)
	if err == nil && status.State != k.expected() {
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
func (w *world) pause(ctx context.Context, k *task) (status api.Status, resume func(), err error) {
	paused, resume := context.WithCancel(ctx)
	k.during = func(request context.Context, _ int) {
		select {
		case <-paused.Done():
		case <-request.Done():
		}
	}
	if err = w.submit(ctx, k); err == nil {
		status, err = w.await(ctx, k, harness.Running)
	}
	return status, resume, err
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
