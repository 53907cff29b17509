package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	"go.temporal.io/sdk/temporal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// life is a volume's operations in a storm, with what they have made.
type life struct {
	*storm
	// random is nil for operations that only outages may disturb.
	random *rand.Rand
	// deletions gives back what its user was told exists, or may exist. Anything else must go by itself.
	deletions []deletion
	// sums holds what each volume and snapshot must hold, for as long as it exists.
	sums       map[string]string
	operations int64
	errs       []error
}

type deletion struct {
	name string
	run  func(context.Context)
}

// refusable matches the reasons for which an outage may refuse an operation.
var refusable = regexp.MustCompile(`cannot \w+ resource "persistentvolumes"|\bfree\b|\bspace\b|overcommit|no room`)

// operate runs an operation, and reports whether it succeeded and whether its effect may stand.
func (l *life) operate(ctx context.Context, id, workflow string, argument any, recorded func(context.Context) error) (done, stands bool) {
	l.operations++
	run, err := l.start(ctx, id, workflow, argument)
	var ending error
	if err == nil {
		stop := l.meddle(ctx, id, run.GetRunID(), recorded)
		err = persevere(ctx, func(ctx context.Context) (err error) {
			ending, err = outcome(ctx, run)
			return err
		})
		stop()
	}
	result := "refused"
	switch {
	case err != nil:
		result, l.errs = "stuck", append(l.errs, fmt.Errorf("%s is stuck: %w", id, err))
	case ending == nil:
		result = "done"
	case temporal.IsCanceledError(ending):
		result = "canceled"
	case temporal.IsTerminatedError(ending):
		result = "terminated"
	case !refusable.MatchString(ending.Error()):
		l.errs = append(l.errs, ending)
	}
	l.outcomes.add("volume operation " + result)
	return result == "done", result != "canceled" && result != "refused"
}

// meddle cancels or terminates one operation in six, once it has made its record.
func (l *life) meddle(ctx context.Context, id, runID string, recorded func(context.Context) error) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	if l.random == nil || recorded == nil {
		return stop
	}
	roll, delay := l.random.IntN(12), time.Duration(l.random.Int64N(int64(time.Second)))
	go func() {
		if roll > 1 || persevere(ctx, recorded) != nil {
			return
		}
		time.Sleep(delay)
		if roll == 0 && l.Temporal.CancelWorkflow(ctx, id, runID) == nil {
			l.faults.add("cancel a volume operation")
		} else if roll == 1 && l.Temporal.TerminateWorkflow(ctx, id, runID, "chaos") == nil {
			l.faults.add("terminate a volume operation")
		}
	}()
	return stop
}

// must repeats try through any outage, and reports whether it succeeded.
func (l *life) must(ctx context.Context, try func(context.Context) error) bool {
	err := persevere(ctx, try)
	l.errs = append(l.errs, err)
	return err == nil
}

// awaitRecord waits for a record that no request stands behind, and reports whether it became available.
func (l *life) awaitRecord(ctx context.Context, kind string, get func(context.Context) (phase.Record, error)) (available bool) {
	l.must(ctx, func(ctx context.Context) error {
		record, err := get(ctx)
		if err != nil {
			return fmt.Errorf("a %s: %w", kind, err)
		}
		state := fmt.Errorf("the %s %s is %+v", kind, record.GetName(), *record.Conditions())
		switch current := phase.Of(record); {
		case current == v1alpha1.ReasonAvailable:
			available = true
			l.outcomes.add(kind + " made")
		case current != v1alpha1.ReasonFailed:
			return state
		case !refusable.MatchString(state.Error()):
			return errors.Join(state, errLasting)
		default:
			l.outcomes.add(kind + " refused")
		}
		return nil
	})
	return available
}

// creator is the client of a kind of resource.
type creator[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

// declare creates a resource as kubectl would, and returns it with its UID.
func declare[T metav1.Object](ctx context.Context, l *life, client creator[T], resource T) T {
	l.must(ctx, func(ctx context.Context) error {
		made, err := client.Create(ctx, resource, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			made, err = client.Get(ctx, resource.GetName(), metav1.GetOptions{})
		}
		if err == nil {
			resource = made
		}
		return err
	})
	return resource
}

// deleteLater has the life delete a resource as kubectl would, once it has read the data of the record beneath.
func (l *life) deleteLater(record, name string, remove func(context.Context, string, metav1.DeleteOptions) error) {
	l.deletions = append(l.deletions, deletion{record, func(ctx context.Context) {
		l.must(ctx, func(ctx context.Context) error {
			return records.IgnoreNotFound(remove(ctx, name, metav1.DeleteOptions{}))
		})
	}})
}

func (l *life) get(ctx context.Context, name string) (*v1alpha1.Volume, error) {
	return l.records.Volumes(l.Namespace).Get(ctx, name, metav1.GetOptions{})
}

func (l *life) exists(name string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := l.get(ctx, name)
		return err
	}
}

func (l *life) create(ctx context.Context, name string, spec v1alpha1.VolumeSpec) bool {
	ref := l.ref(name)
	done, stands := l.operate(ctx, api.VolumeWorkflowID(ref, "create"), api.WorkflowCreateVolume, l.volume(name, spec), l.exists(name))
	if stands {
		l.deletions = append(l.deletions, deletion{name, func(ctx context.Context) {
			l.operate(ctx, api.VolumeWorkflowID(ref, "delete"), api.WorkflowDeleteVolume, api.Deletion{Ref: ref}, func(ctx context.Context) error {
				volume, err := l.get(ctx, name)
				if err == nil && !records.Deleting(volume) {
					return errors.New("it is not being deleted yet")
				}
				return err
			})
		}})
	}
	return done
}

// end reads each volume and snapshot just before it goes, and so after those that went before it.
func (l *life) end(ctx context.Context) error {
	for _, next := range l.deletions {
		if sum, known := l.sums[next.name]; known {
			l.verify(ctx, next.name, sum)
		}
		next.run(ctx)
	}
	return errors.Join(l.errs...)
}

// runShortLived makes a volume and deletes it. It calls placed once the host has work to do.
func (s *storm) runShortLived(ctx context.Context, name string, placed func()) error {
	defer placed()
	l := &life{storm: s}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		waitUntil(watching, func() bool {
			volume, err := l.get(watching, name)
			return err == nil && volume.Status.Placement != nil
		})
		placed()
	}()
	if l.create(ctx, name, v1alpha1.VolumeSpec{}) {
		l.verify(ctx, name, l.fill(ctx, name, 0))
	}
	return l.end(ctx)
}
