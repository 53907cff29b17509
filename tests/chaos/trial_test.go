package chaos

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// fault is what can befall a step.
type fault string

const (
	none fault = ""
	// failBefore reports an error, and the step has no effect.
	failBefore fault = "fail before"
	// loseReply reports an error, though the step has had its effect.
	loseReply fault = "lose the reply of"
	// cancelAndLate cancels the workflow during the step. Once all is undone and
	// checked, the step takes effect again, as an attempt that timed out would.
	cancelAndLate fault = "cancel during, then finish late"
	// dropUndo reports success for each undo, and does not run it.
	dropUndo fault = "drop the undo"
)

// injected is in the message of each error that a fault reports.
const injected = "injected fault"

// step is a workflow's activity, or one kind of write that an activity sends to the API server.
type step struct {
	workflow, activity string
	// summary tells apart the uses that a workflow makes of an activity.
	summary string
	// request is a method and a resource.
	request string
}

func (s step) String() string {
	if s.request != "" {
		return s.request + " in " + s.activity
	}
	return fmt.Sprintf("%s.%s (%s)", s.workflow, s.activity, s.summary)
}

// trial is one run of a scenario, in which a fault strikes each target once.
type trial struct {
	*stage
	t *testing.T
	// mark is in the name of all that the trial makes.
	mark string
	// onHost is set for a trial that uses the storage host.
	onHost bool

	mu      sync.Mutex
	fault   fault
	targets []step
	// aliases name what is the trial's and does not bear its mark.
	aliases []string
	met     []step
	struck  []step
	// latest is the last activity that was scheduled, and by which workflow.
	latest    step
	execution workflow.Execution
	names     int
	// late repeats the steps that are to finish late, and afterwards follows them.
	late       []func(context.Context) error
	afterwards func()
}

func (r *trial) owns(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(text, r.mark) || slices.ContainsFunc(r.aliases, func(alias string) bool { return strings.Contains(text, alias) })
}

func (r *trial) scope() scope { return scope{owns: r.owns, onHost: r.onHost} }

func (r *trial) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *trial) alias(name string) { r.update(func() { r.aliases = append(r.aliases, name) }) }

// name returns a new name that bears the mark.
func (r *trial) name() string {
	r.names++
	return fmt.Sprintf("%s-%d", r.mark, r.names)
}

// meet notes a step, and returns what is to befall it. late, if not nil, repeats the step.
func (r *trial) meet(s step, late func(context.Context) error) fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.met, s) {
		r.met = append(r.met, s)
	}
	if !slices.Contains(r.targets, s) || slices.Contains(r.struck, s) {
		return none
	}
	r.struck = append(r.struck, s)
	if r.fault == cancelAndLate && late != nil {
		r.late = append(r.late, late)
	}
	return r.fault
}

var canceled = regexp.MustCompile(`(?i)canceled`)

// excuses reports whether an error is the trial's own fault, passed on.
func (r *trial) excuses(err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil || len(r.struck) == 0 {
		return false
	}
	return strings.Contains(err.Error(), injected) || r.fault == cancelAndLate && canceled.MatchString(err.Error())
}

// must does what a user would: it asks again after an error that the fault
// explains. Any other fails the test, as when a retry trips over its first attempt.
func (r *trial) must(operation func(context.Context) error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), *patience)
	defer cancel()
	err := operation(ctx)
	for retries := len(r.targets); retries > 0 && r.excuses(err); retries-- {
		err = operation(ctx)
	}
	require.NoError(r.t, err, "trial %s", r.mark)
}

// until waits for a condition.
func (r *trial) until(holds func(context.Context) error) {
	r.t.Helper()
	require.NoError(r.t, persevere(r.t.Context(), holds), "trial %s", r.mark)
}

// play runs a scenario and then the checker. Late steps come after that, so
// what they leave is for a sweep and the next check.
func (r *trial) play(scenario func(*trial)) {
	r.t.Helper()
	// One fault can keep a later step from coming, as in a sweep that gives up early.
	for struck, again := 0, true; again; {
		scenario(r)
		r.update(func() {
			again, struck = *sample == 0 && struck < len(r.struck) && len(r.struck) < len(r.targets), len(r.struck)
		})
	}
	require.NoError(r.t, r.settle(r.t.Context(), r.scope()), "trial %s", r.mark)
	var late []func(context.Context) error
	r.update(func() { late, r.targets = r.late, nil })
	for _, repeat := range late {
		r.must(repeat)
	}
	if len(late) > 0 && r.afterwards != nil {
		r.afterwards()
	}
}

func (s *stage) newTrial(t *testing.T, f fault, targets []step) *trial {
	t.Helper()
	r := &trial{stage: s, t: t, mark: harness.Name("trial"), fault: f, targets: targets}
	s.trials.Store(r, true)
	t.Cleanup(func() { s.trials.Delete(r) })
	return r
}
