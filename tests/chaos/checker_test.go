package chaos

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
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
			k.update(func() {
				findings = append(findings, w.checkTask(k)...)
				if k.claimLost {
					delete(found, "Directory/"+string(k.id))
				}
			})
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

// checkTask allows one more run of an executor for each Pod that was taken away,
// and none once a later executor has shown that it had finished.
func (w *world) checkTask(k *task) (findings []string) {
	findings = slices.Clone(k.findings)
	distinct := len(slices.Compact(slices.Clone(k.runs)))
	if !slices.IsSorted(k.runs) || len(k.runs)-distinct > k.disruptions {
		findings = append(findings, fmt.Sprintf("ran again: task %s (%s) started the executors %v, and lost %d Pods", k.id, k.name, k.runs, k.disruptions))
	}
	if k.state != tes.Complete {
		return findings
	}
	if content, err := os.ReadFile(w.output(k)); err != nil || sha256.Sum256(content) != k.checksum() || distinct < executors {
		findings = append(findings, fmt.Sprintf("wrong output: task %s (%s) is COMPLETE with %d bytes, from the executors %v", k.id, k.name, len(content), k.runs))
	}
	return findings
}

// checkReleased looks once, as soon as a task's workflow has closed, since a sweep
// would soon make up for an undo that fell short. It leaves out Pods: Kubernetes may
// make one for a Job that is gone, and then collects it.
func (w *world) checkReleased(ctx context.Context, k *task) error {
	found, err := w.inventory(ctx, false)
	if err != nil {
		return err
	}
	k.update(func() {
		for name := range found {
			kind, _, _ := strings.Cut(name, "/")
			if strings.Contains(name, string(k.id)) && kind != "Pod" && kind != "Workflow" && (kind != "Directory" || !k.claimLost) {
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
