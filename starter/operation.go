package starter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

const (
	waitPoll = 2 * time.Second
	// cancelTimeout bounds the call that cancels an operation whose context has ended.
	cancelTimeout = 5 * time.Second
)

// OperationOption adjusts an operation on a volume or a snapshot.
type OperationOption func(*operation)

// WithWaits reports each thing that an operation waits for, such as an owner
// that is offline. report is not called after the operation has returned.
func WithWaits(report func(message string)) OperationOption {
	return func(o *operation) { o.report = report }
}

// operation is one run of a workflow that changes a record.
type operation struct {
	workflow, id string
	subject      v1alpha1.Ref
	argument     any
	// exclusive refuses to join a run under the same ID, whose request may differ.
	exclusive bool
	report    func(string)
}

// operate is run for an operation on a record of a namespace.
func (c *Client) operate(ctx context.Context, o operation, result any, options []OperationOption) error {
	if err := checkRef(o.subject); err != nil {
		return err
	}
	return c.run(ctx, o, result, options)
}

// run runs an operation to its end. If ctx ends first, it is canceled, and
// undoes itself in the background.
func (c *Client) run(ctx context.Context, o operation, result any, options []OperationOption) error {
	for _, option := range options {
		option(&o)
	}
	run, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: o.id, TaskQueue: api.PoolControl.Queue(), WorkflowExecutionErrorWhenAlreadyStarted: o.exclusive,
	}, o.workflow, o.argument)
	if is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		return api.Permanentf("%s is already being created", o.subject)
	} else if err != nil {
		return classify(ctx, err)
	}

	runID, ended := run.GetRunID(), make(chan error, 1)
	go func() { ended <- outlast(ctx, run, result) }()
	for last := ""; ; {
		select {
		case err := <-ended:
			if err != nil && ctx.Err() != nil {
				return errors.Join(ctx.Err(), c.abandon(ctx, o.id, runID))
			}
			return refusal(ctx, err)
		case <-time.After(waitPoll):
			if o.report == nil {
				continue
			}
			if waiting := c.waiting(ctx, o.id, runID); waiting != "" && waiting != last {
				last = waiting
				o.report(waiting)
			}
		}
	}
}

// abandon cancels a run whose context has ended.
func (c *Client) abandon(ctx context.Context, id, runID string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	return c.temporal.CancelWorkflow(ctx, id, runID)
}

// outlast waits for a run's result, through an outage of Temporal if need be.
func outlast(ctx context.Context, run client.WorkflowRun, result any) error {
	for {
		err := run.Get(ctx, result)
		if is[*temporal.WorkflowExecutionError](err) || !errors.Is(classify(ctx, err), ErrUnavailable) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(waitPoll):
		}
	}
}

// waiting returns what a run waits for, or "" if nothing does or no worker answers.
func (c *Client) waiting(ctx context.Context, id, runID string) string {
	ctx, cancel := context.WithTimeout(ctx, waitPoll)
	defer cancel()
	var status api.Status
	if answer, err := c.temporal.QueryWorkflow(ctx, id, runID, api.QueryStatus); err != nil || answer.Get(&status) != nil {
		return ""
	}
	return status.Waiting
}

// refusal strips what Temporal wraps around a workflow's own error.
func refusal(ctx context.Context, err error) error {
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return &api.PermanentError{Reason: api.ReasonOf(err), Message: failed.Message()}
	}
	if temporal.IsTimeoutError(err) {
		return fmt.Errorf("%w: no worker answered; check that the pools are running", ErrUnavailable)
	}
	return classify(ctx, err)
}

func checkRef(ref v1alpha1.Ref) error {
	var faults fault.List
	if problems := validation.IsDNS1123Label(ref.Namespace); len(problems) > 0 {
		faults.Add("namespace", "%q: %s", ref.Namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Subdomain(ref.Name); len(problems) > 0 {
		faults.Add("name", "%q: %s", ref.Name, strings.Join(problems, "; "))
	}
	return faults.Err()
}
