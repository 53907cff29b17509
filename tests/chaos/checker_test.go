package chaos

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
)

// scope is what to check.
type scope struct {
	// owns picks things and tasks by any text that names them.
	owns func(text string) bool
	// onHost includes the storage host, which is slow to ask.
	onHost bool
}

var everything = scope{owns: func(string) bool { return true }, onHost: true}

// check is the one checker. Once the work in its scope is over, all that has
// appeared since that began is a leak. Bystanders are checked whoever owns them.
func (w *world) check(ctx context.Context, within scope) (findings []string, err error) {
	found, err := w.inventory(ctx, within.onHost)
	if err != nil {
		return nil, err
	}
	for name, was := range w.bystanders {
		switch now, present := found[name]; {
		case was.onHost && !within.onHost:
		case !present:
			findings = append(findings, "lost: "+name)
		case now.fingerprint != was.fingerprint:
			findings = append(findings, fmt.Sprintf("changed: %s, from %s to %s", name, was.fingerprint, now.fingerprint))
		}
	}
	for _, value := range w.tasks.Range {
		if k := value.(*task); within.owns(k.name) {
			more, err := w.checkTask(ctx, k)
			if err != nil {
				return nil, err
			}
			findings = append(findings, more...)
		}
	}
	for name, thing := range found {
		if !w.overlooked[name] && within.owns(name+" "+thing.text) {
			findings = append(findings, "remains: "+name)
		}
	}
	slices.Sort(findings)
	return findings, nil
}

func (w *world) checkTask(ctx context.Context, k *task) (findings []string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	findings = slices.Clone(k.findings)
	if k.ranTooOften() {
		findings = append(findings, fmt.Sprintf("ran again: %s started the executors %v, and lost %d Pods", k, k.runs, k.disruptions))
	}
	unfinished, err := w.unfinishedFiles(k)
	for _, name := range unfinished {
		findings = append(findings, "remains: "+name)
	}
	if err != nil || k.state == "" {
		return findings, err
	}
	if unsaved := k.state == tes.ExecutorError || k.state == tes.SystemError && k.succeeded; k.kept && !unsaved && !k.hasOwnPolicy() {
		findings = append(findings, fmt.Sprintf("kept for nothing: %s is %s, after the executors %v", k, k.state, k.runs))
	}
	stored, err := w.stored(ctx, k)
	if kind := k.judgeOutput(stored); err == nil && kind != "" {
		findings = append(findings, fmt.Sprintf("%s: %s is %s after the executors %v, and %s holds %s", kind, k, k.state, k.runs, w.outputURL(k), stored))
	}
	return findings, err
}

// ranTooOften allows one new start for each Pod that was taken away: at the first
// executor, or on a dataset, which may have checkpoints, at the one that was cut off.
func (k *task) ranTooOften() bool {
	starts, last := 0, -1
	for _, executor := range k.runs {
		switch {
		case executor == last+1:
		case executor == 0, executor == last && (k.profile == "zfs" || k.profile == "checkpoints"):
			starts++
		default:
			return true
		}
		last = executor
	}
	return starts > k.disruptions
}

// checkReleased looks once, as soon as a task's workflow has closed, since a sweep
// would soon make up for an undo that fell short. It leaves out Pods: Kubernetes may
// make one for a Job that is gone, and then collects it.
func (w *world) checkReleased(ctx context.Context, k *task) error {
	var found inventory
	err := persevere(ctx, func(ctx context.Context) (err error) {
		found, err = w.inventory(ctx, false)
		return err
	})
	if err != nil {
		return err
	}
	k.update(func() {
		for name := range found {
			kind, _, _ := strings.Cut(name, "/")
			if strings.Contains(name, string(k.id)) && kind != "Pod" && kind != "Workflow" {
				k.findings = append(k.findings, "outlived its workflow: "+name)
			}
		}
	})
	return nil
}

// settle waits until the checker finds nothing, and otherwise returns what it finds.
func (w *world) settle(ctx context.Context, within scope) error {
	return persevere(ctx, func(ctx context.Context) error { return w.clean(ctx, within) })
}

// mayClear picks the findings that are about how things stand, and not about what has happened.
var mayClear = regexp.MustCompile(`^(remains|lost|changed): `).MatchString

func (w *world) clean(ctx context.Context, within scope) error {
	findings, err := w.check(ctx, within)
	if len(findings) == 0 {
		return err
	}
	err = errors.New("the checker finds:\n" + strings.Join(findings, "\n"))
	if slices.ContainsFunc(findings, mayClear) {
		return err
	}
	return errors.Join(err, errLasting)
}

// overlookWhatIsThere keeps a test from being blamed for what came before it.
func (w *world) overlookWhatIsThere(t *testing.T) {
	t.Helper()
	found, err := w.inventory(t.Context(), true)
	require.NoError(t, err)
	w.tasks.Clear()
	w.overlooked = map[string]bool{}
	for name := range found {
		w.overlooked[name] = true
	}
}
