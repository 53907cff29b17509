package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
)

// saboteur stands between each workflow and its activities. Being on the
// workflow's side, it reaches those of every pool, the storage agents' too.
type saboteur struct {
	interceptor.InterceptorBase
	stage *stage
}

func (s *saboteur) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	in := &inbound{steps: steps{stage: s.stage}}
	in.Next = next
	return in
}

type inbound struct {
	interceptor.WorkflowInboundInterceptorBase
	steps steps
}

func (in *inbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	in.steps.Next = next
	return in.Next.Init(&in.steps)
}

func (in *inbound) ExecuteWorkflow(ctx workflow.Context, input *interceptor.ExecuteWorkflowInput) (any, error) {
	info := workflow.GetInfo(ctx)
	in.steps.root, in.steps.subject = ctx, info.WorkflowExecution.ID+string(encode(input.Args))
	// A task's objects bear its ID, which its trial may not have heard yet.
	if r := in.steps.stage.trialOf(in.steps.subject); r != nil && info.WorkflowType.Name == api.WorkflowTask {
		r.alias(info.WorkflowExecution.ID)
	}
	return in.Next.ExecuteWorkflow(ctx, input)
}

// steps intercepts the activities of one run of a workflow.
type steps struct {
	interceptor.WorkflowOutboundInterceptorBase
	stage *stage
	root  workflow.Context
	// subject is the workflow's ID and arguments, which name its trial.
	subject string
	count   int
}

func (s *steps) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	options := workflow.GetActivityOptions(ctx)
	attempt := lateAttempt{Queue: options.TaskQueue, Activity: name, Args: encode(args)}
	return s.strike(ctx, s.verdict(ctx, name, options.Summary, s.stage.repeat(attempt)), func(ctx workflow.Context) workflow.Future {
		return s.Next.ExecuteActivity(ctx, name, args...)
	})
}

// ExecuteLocalActivity repeats nothing late: those only read the configuration.
func (s *steps) ExecuteLocalActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	return s.strike(ctx, s.verdict(ctx, name, "local", nil), func(ctx workflow.Context) workflow.Future {
		return s.Next.ExecuteLocalActivity(ctx, name, args...)
	})
}

// particulars are the words of a summary that differ from one trial to the next.
var particulars = regexp.MustCompile(` ?\S*(trial-|\d)\S*`)

// readOnly matches the activities that run beside another workflow's writes, and must not be taken for their sender.
var readOnly = regexp.MustCompile(`^(Plan|Await)(Volume|Snapshot|Backup|Move|Drain)$`)

func (s *steps) verdict(ctx workflow.Context, activity, summary string, late func(context.Context) error) (befalls fault) {
	info := workflow.GetInfo(ctx)
	s.count++
	key := fmt.Sprint(info.WorkflowExecution.RunID, "/", s.count)
	if earlier, replayed := s.stage.verdicts.Load(key); replayed {
		return earlier.(fault)
	}
	defer func() { s.stage.verdicts.Store(key, befalls) }()
	r := s.stage.trialOf(s.subject)
	if r == nil || ctx.Err() != nil || workflow.IsReplaying(ctx) {
		return none
	}
	met := step{workflow: info.WorkflowType.Name, activity: activity, summary: particulars.ReplaceAllString(summary, "")}
	befalls = r.meet(met, late)
	r.update(func() {
		if !readOnly.MatchString(activity) {
			r.latest, r.execution = met, info.WorkflowExecution
		}
		// An undo is what runs out of reach of the workflow's cancellation.
		if r.fault == dropUndo && ctx.Done() != s.root.Done() {
			befalls = dropUndo
		}
	})
	if befalls == cancelAndLate {
		go s.stage.cancel(info.WorkflowExecution)
	}
	return befalls
}

func (s *steps) strike(ctx workflow.Context, befalls fault, execute func(workflow.Context) workflow.Future) workflow.Future {
	if befalls == none {
		return execute(ctx)
	}
	future, result := workflow.NewFuture(ctx)
	failure := temporal.NewApplicationError(injected, "Injected")
	switch befalls {
	case dropUndo:
		result.Set(nil, nil)
	case failBefore:
		result.SetError(failure)
	default:
		steady, _ := workflow.NewDisconnectedContext(ctx)
		effect := execute(steady)
		workflow.Go(steady, func(steady workflow.Context) {
			// Nothing can cancel this wait.
			_ = workflow.Await(steady, func() bool { return effect.IsReady() && (befalls == loseReply || s.root.Err() != nil) })
			switch {
			case befalls == loseReply:
				result.SetError(failure)
			case ctx.Err() != nil:
				// The worst case: the step has had its effect, and the workflow never hears of it.
				result.SetError(ctx.Err())
			default:
				result.Chain(effect)
			}
		})
	}
	return future
}

// lateAttempt is an activity as its workflow asked for it.
type lateAttempt struct {
	Queue, Activity string
	Args            json.RawMessage
}

func (s *stage) repeat(attempt lateAttempt) func(context.Context) error {
	return func(ctx context.Context) error {
		run, err := s.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: s.Namespace}, runLate, attempt)
		if err != nil {
			return err
		}
		return run.Get(ctx, nil)
	}
}

// runLate has the real pool run an attempt. It may refuse, and must answer.
func runLate(ctx workflow.Context, attempt lateAttempt) error {
	var encoded []json.RawMessage
	if err := json.Unmarshal(attempt.Args, &encoded); err != nil {
		return err
	}
	args := make([]any, len(encoded))
	for i, arg := range encoded {
		args[i] = arg
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: attempt.Queue, StartToCloseTimeout: 3 * time.Minute, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	err := workflow.ExecuteActivity(ctx, attempt.Activity, args...).Get(ctx, nil)
	if temporal.IsTimeoutError(err) {
		// A busy Temporal can record an attempt as started, and never deliver it.
		err = workflow.ExecuteActivity(ctx, attempt.Activity, args...).Get(ctx, nil)
	}
	if temporal.IsTimeoutError(err) || temporal.IsPanicError(err) {
		return err
	}
	return nil
}

func encode(args []any) json.RawMessage {
	encoded, _ := json.Marshal(args) // Temporal encodes them in the same way.
	return encoded
}
