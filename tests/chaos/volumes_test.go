package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	"go.temporal.io/sdk/temporal"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

// operationsPerVolume are: create, snapshot, clone, expand, and three deletions.
const operationsPerVolume = 7

// life is a volume's operations in a storm, with what they have made.
type life struct {
	*storm
	// random is nil for operations that only outages may disturb.
	random *rand.Rand
	// deletions gives back what its user was told exists, or may exist. Anything else must go by itself.
	deletions  []deletion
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

func (l *life) end(ctx context.Context) error {
	for _, next := range l.deletions {
		next.run(ctx)
	}
	return errors.Join(l.errs...)
}

// runVolume takes a volume through its operations. A creation that is canceled or
// refused skips those that need it, so further volumes make up the storm's count.
func (s *storm) runVolume(ctx context.Context, index int) error {
	random := dice('v', index)
	for extra := 0; ; extra++ {
		l := &life{storm: s, random: random}
		err := l.live(ctx, fmt.Sprintf("volume-%d-%d", index, extra))
		s.operated.Add(l.operations)
		if err != nil || s.skipped.Add(operationsPerVolume-l.operations) <= 0 {
			return err
		}
		s.skipped.Add(-operationsPerVolume)
	}
}

func (l *life) live(ctx context.Context, name string) error {
	spec := v1alpha1.VolumeSpec{Protocol: v1alpha1.NFS, Encrypted: l.random.IntN(3) == 0, Claim: &v1alpha1.VolumeClaim{Name: name}}
	if l.random.IntN(2) == 0 {
		spec.Protocol = v1alpha1.NVMe
	}
	if !l.create(ctx, name, spec) {
		return l.end(ctx)
	}
	// sums holds what each volume and snapshot must hold, for as long as it exists.
	sums := map[string]string{name: l.fill(ctx, name, 0)}

	ref := l.ref(name + "-snapshot")
	taken, stands := l.operate(ctx, api.SnapshotWorkflowID(ref, "create"), api.WorkflowCreateSnapshot,
		api.SnapshotRequest{Ref: ref, Spec: v1alpha1.SnapshotSpec{Volume: name}}, func(ctx context.Context) error {
			_, err := l.records.Snapshots(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			return err
		})
	if taken {
		sums[ref.Name] = sums[name]
	}
	if stands {
		l.deletions = append(l.deletions, deletion{ref.Name, func(ctx context.Context) {
			l.operate(ctx, api.SnapshotWorkflowID(ref, "delete"), api.WorkflowDeleteSnapshot, api.Deletion{Ref: ref}, nil)
		}})
	}
	sums[name] = l.fill(ctx, name, 1)
	if taken && l.random.IntN(3) == 0 {
		rollback := api.RollbackRequest{Volume: l.ref(name), Snapshot: ref.Name}
		if done, _ := l.operate(ctx, api.VolumeWorkflowID(rollback.Volume, "rollback"), api.WorkflowRollBackVolume, rollback, nil); done {
			l.verify(ctx, name, sums[ref.Name])
			sums[name] = l.fill(ctx, name, 3)
		}
	}
	if clone := name + "-clone"; taken && l.create(ctx, clone, v1alpha1.VolumeSpec{Source: &v1alpha1.VolumeSource{Snapshot: ref.Name}}) {
		l.verify(ctx, clone, sums[ref.Name])
		sums[clone] = l.fill(ctx, clone, 2)
	}
	if l.random.IntN(3) == 0 {
		l.backUp(ctx, name, sums)
	}
	if spec.Protocol == v1alpha1.NVMe && l.random.IntN(2) == 0 {
		l.move(ctx, name)
	}
	growth := api.Growth{Volume: l.ref(name), Bytes: 16 << 20}
	l.operate(ctx, growth.WorkflowID(), api.WorkflowExpandVolume, growth, l.exists(name))
	l.random.Shuffle(len(l.deletions), func(i, j int) { l.deletions[i], l.deletions[j] = l.deletions[j], l.deletions[i] })
	// Each is read last just before it goes, and so after those that went before it.
	for _, next := range l.deletions {
		if sum, known := sums[next.name]; known {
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
