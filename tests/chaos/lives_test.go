package chaos

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// operationsPerVolume are: create, snapshot, clone, expand, and three deletions.
const operationsPerVolume = 7

// turn is one further operation that a volume undergoes. Volumes take them in order, so a storm of five has all.
type turn int

const (
	turnVolumeSnapshot turn = iota
	turnGrowth
	turnScheduledSnapshots
	turnScheduledBackups
	turnDrain
	turns
)

// runVolume takes a volume through its operations. A creation that is canceled or
// refused skips those that need it, so further volumes take its turn and make up the storm's count.
func (s *storm) runVolume(ctx context.Context, index int) error {
	random := dice('v', index)
	for extra := 0; ; extra++ {
		l := &life{storm: s, random: random, sums: map[string]string{}}
		err := l.live(ctx, fmt.Sprintf("volume-%d-%d", index, extra), turn(index)%turns)
		s.operated.Add(l.operations)
		if owed := s.skipped.Add(operationsPerVolume - l.operations); err != nil || owed <= 0 && len(l.sums) > 0 {
			return err
		}
		s.skipped.Add(-operationsPerVolume)
	}
}

func (l *life) live(ctx context.Context, name string, turn turn) error {
	spec := v1alpha1.VolumeSpec{Protocol: v1alpha1.NFS, Encrypted: l.random.IntN(3) == 0, Claim: &v1alpha1.VolumeClaim{Name: name}}
	if l.random.IntN(2) == 0 || turn == turnDrain {
		spec.Protocol = v1alpha1.NVMe
		l.draining.RLock()
		defer l.draining.RUnlock()
	}
	if !l.create(ctx, name, spec) {
		return l.end(ctx)
	}
	l.sums[name] = l.fill(ctx, name, 0)
	snapshot := name + "-snapshot"
	taken := l.snapshot(ctx, name, snapshot)
	l.sums[name] = l.fill(ctx, name, 1)
	if taken && l.random.IntN(3) == 0 {
		l.rollBack(ctx, name, snapshot)
	}
	if clone := name + "-clone"; taken && l.create(ctx, clone, v1alpha1.VolumeSpec{Source: &v1alpha1.VolumeSource{Snapshot: snapshot}}) {
		l.verify(ctx, clone, l.sums[snapshot])
		l.sums[clone] = l.fill(ctx, clone, 2)
	}
	if l.random.IntN(3) == 0 {
		l.backUp(ctx, name)
	}
	switch turn {
	case turnVolumeSnapshot:
		l.takeVolumeSnapshot(ctx, name, spec.Protocol)
	case turnGrowth:
		l.growWhenFull(ctx, name)
	case turnScheduledSnapshots:
		l.scheduleSnapshots(ctx, name)
	case turnScheduledBackups:
		l.scheduleBackups(ctx, name)
	default:
		l.drain(ctx, name)
	}
	if spec.Protocol == v1alpha1.NVMe && turn != turnDrain && l.random.IntN(2) == 0 {
		l.move(ctx, name)
	}
	growth := api.Growth{Volume: l.ref(name), Bytes: 16 << 20}
	l.operate(ctx, growth.WorkflowID(), api.WorkflowExpandVolume, growth, l.exists(name))
	l.random.Shuffle(len(l.deletions), func(i, j int) { l.deletions[i], l.deletions[j] = l.deletions[j], l.deletions[i] })
	return l.end(ctx)
}

func (l *life) snapshot(ctx context.Context, volume, name string) bool {
	ref := l.ref(name)
	taken, stands := l.operate(ctx, api.SnapshotWorkflowID(ref, "create"), api.WorkflowCreateSnapshot,
		api.SnapshotRequest{Ref: ref, Spec: v1alpha1.SnapshotSpec{Volume: volume}}, func(ctx context.Context) error {
			_, err := l.records.Snapshots(ref.Namespace).Get(ctx, name, metav1.GetOptions{})
			return err
		})
	if taken {
		l.sums[name] = l.sums[volume]
	}
	if stands {
		l.deletions = append(l.deletions, deletion{name, func(ctx context.Context) {
			l.operate(ctx, api.SnapshotWorkflowID(ref, "delete"), api.WorkflowDeleteSnapshot, api.Deletion{Ref: ref}, nil)
		}})
	}
	return taken
}

func (l *life) rollBack(ctx context.Context, volume, snapshot string) {
	request := api.RollbackRequest{Volume: l.ref(volume), Snapshot: snapshot}
	if done, _ := l.operate(ctx, api.VolumeWorkflowID(request.Volume, "rollback"), api.WorkflowRollBackVolume, request, nil); done {
		l.verify(ctx, volume, l.sums[snapshot])
		l.sums[volume] = l.fill(ctx, volume, 3)
	}
}

// growWhenFull reports a volume as full, as the node's plugin does once kubelet has measured it in a Pod.
func (l *life) growWhenFull(ctx context.Context, name string) {
	l.patch(ctx, name, `{"spec": {"autoGrow": {"limit": "12Mi"}}}`)
	l.patch(ctx, name, `{"status": {"fullBytes": 8000000}}`, "status")
	if l.must(ctx, func(ctx context.Context) error {
		volume, err := l.get(ctx, name)
		if err == nil && volume.Status.Capacity.String() != "12Mi" {
			return fmt.Errorf("%s has not grown by itself: %+v", name, volume.Status)
		}
		return err
	}) {
		l.outcomes.add("growth at a threshold")
	}
}

func (l *life) patch(ctx context.Context, volume, patch string, subresource ...string) {
	l.must(ctx, func(ctx context.Context) error {
		_, err := l.records.Volumes(l.Namespace).Patch(ctx, volume, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
		return err
	})
}
