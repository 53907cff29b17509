package workers

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"k8s.io/utils/lru"

	"github.com/stowage-dev/stowage/api"
)

const (
	// freeWakes is what a task gets from this process before its history is
	// measured. It is more than most tasks need.
	freeWakes    = 32
	countedTasks = 10_000
	// A history that has passed a quarter of Temporal's limits gets no more.
	longEvents, longBytes = 12_000, 12 << 20
)

// waker signals tasks. It may drop a wake: that is a hint, and the workflow's
// timer stands behind it. A signal adds to a history whether or not it is heeded,
// so only the sender can keep an object that never rests from filling one.
type waker struct {
	temporal client.Client
	// sent counts the wakes of each task. The queue gives a task to one sender at a time.
	sent *lru.Cache
}

func newWaker(temporal client.Client) waker {
	return waker{temporal: temporal, sent: lru.New(countedTasks)}
}

// wake signals the task's workflow or, once that has closed, its release.
func (w waker) wake(ctx context.Context, id api.TaskID) error {
	counted, _ := w.sent.Get(id)
	sent, _ := counted.(int)
	w.sent.Add(id, sent+1)
	for _, workflowID := range []string{string(id), id.ReleaseID()} {
		if sent >= freeWakes && w.hasLongHistory(ctx, workflowID) {
			continue
		}
		err := w.temporal.SignalWorkflow(ctx, workflowID, "", api.SignalWake, nil)
		if !notFound(err) {
			return err
		}
	}
	return nil
}

func (w waker) hasLongHistory(ctx context.Context, workflowID string) bool {
	described, _ := w.temporal.DescribeWorkflowExecution(ctx, workflowID, "") // The signal will meet the same fault.
	info := described.GetWorkflowExecutionInfo()
	return info.GetHistoryLength() >= longEvents || info.GetHistorySizeBytes() >= longBytes
}

// notFound reports whether Temporal has no such workflow or, for a signal, no open one.
func notFound(err error) bool {
	_, is := errors.AsType[*serviceerror.NotFound](err)
	return is
}
