package chaos

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// The lab's owners.
const alpha, beta = "alpha", "beta"

// marked makes a block volume that starts with the trial's mark. check requires that it still does.
func (r *trial) marked(spec v1alpha1.VolumeSpec) (volume *v1alpha1.Volume, check func(owner string) error, remove func()) {
	spec.Protocol = v1alpha1.NVMe
	volume, remove = r.create(spec)
	_, err := r.sh(r.t.Context(), "printf %s | dd of=/dev/zvol/%s conv=fsync", r.mark, volume.Status.Dataset)
	require.NoError(r.t, err)
	return volume, func(owner string) error {
		now, err := r.records.Volumes(r.Namespace).Get(r.t.Context(), volume.Name, metav1.GetOptions{})
		if err != nil || now.Status.Placement.Owner != owner || now.Status.Move != nil {
			return fmt.Errorf("the volume is %+v: %w", now.Status, err)
		}
		data, err := r.sh(r.t.Context(), "head -c %d /dev/zvol/%s", len(r.mark), now.Status.Dataset)
		require.NoError(r.t, err)
		require.Equal(r.t, r.mark, data)
		return nil
	}, remove
}

func movedVolume(r *trial) {
	volume, check, remove := r.marked(v1alpha1.VolumeSpec{Owner: alpha, Encrypted: true})
	snapshot := api.SnapshotRequest{Ref: r.ref(r.name()), Spec: v1alpha1.SnapshotSpec{Volume: volume.Name}}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateSnapshot(ctx, snapshot)
		return err
	})
	r.must(func(ctx context.Context) error {
		request := api.MoveRequest{Ref: r.ref(r.name()), Spec: v1alpha1.VolumeMoveSpec{Volume: volume.Name, Owner: beta}}
		run, err := r.start(ctx, api.MoveWorkflowID(request.Ref), api.WorkflowMoveVolume, request)
		if err != nil {
			return err
		}
		return run.Get(ctx, nil)
	})
	require.NoError(r.t, check(beta))
	r.must(func(ctx context.Context) error { return r.Client.DeleteSnapshot(ctx, snapshot.Ref) })
	remove()
}

// canceledMove deletes a move that has copied its volume, and waits for that to be detached.
func canceledMove(r *trial) {
	volume, check, remove := r.marked(v1alpha1.VolumeSpec{Owner: alpha, Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
	detach, moves := r.attach(volume), r.records.VolumeMoves(r.Namespace)
	move, err := moves.Create(r.t.Context(), &v1alpha1.VolumeMove{
		ObjectMeta: metav1.ObjectMeta{Name: r.name()}, Spec: v1alpha1.VolumeMoveSpec{Volume: volume.Name, Owner: beta},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.until(func(ctx context.Context) error {
		now, err := moves.Get(ctx, move.Name, metav1.GetOptions{})
		if err == nil && meta.FindStatusCondition(now.Status.Conditions, v1alpha1.ConditionStalled) == nil {
			return fmt.Errorf("the move is %+v", now.Status)
		}
		return err
	})
	require.NoError(r.t, moves.Delete(r.t.Context(), move.Name, metav1.DeleteOptions{}))
	r.until(func(context.Context) error { return check(alpha) })
	detach()
	remove()
}

// drainedOwner stops its drain once its own volume has left, since the owner may have what other tests have retained.
func drainedOwner(r *trial) {
	r.alias(api.DrainDriverID(v1alpha1.Ref{Name: beta}))
	_, check, remove := r.marked(v1alpha1.VolumeSpec{Owner: beta})
	_, err := r.records.StorageNodes().Patch(r.t.Context(), beta, types.MergePatchType, []byte(`{"spec": {"drain": true}}`), metav1.PatchOptions{})
	require.NoError(r.t, err)
	r.until(func(context.Context) error { return check(alpha) })
	r.must(func(ctx context.Context) error {
		return r.Client.DrainOwner(ctx, api.DrainRequest{Owner: beta, Stop: true})
	})
	remove()
}

// move takes a block volume to another pool, which its PV's domains reach in any case. One that is terminated goes on by itself.
func (l *life) move(ctx context.Context, name string) {
	spec := v1alpha1.VolumeMoveSpec{Volume: name, Owner: beta, Pool: []string{"vault", "annex"}[l.random.IntN(2)]}
	ref, moves := l.ref(name+"-move"), l.records.VolumeMoves(l.Namespace)
	l.operate(ctx, api.MoveWorkflowID(ref), api.WorkflowMoveVolume, api.MoveRequest{Ref: ref, Spec: spec}, func(ctx context.Context) error {
		_, err := moves.Get(ctx, ref.Name, metav1.GetOptions{})
		return err
	})
	l.must(ctx, func(ctx context.Context) error {
		if err := moves.Delete(ctx, ref.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the move %s has yet to go: %w", ref, err)
		}
		return nil
	})
}

// drain moves a block volume to an owner, and then drains that owner. The caller holds l.draining for reading.
func (l *life) drain(ctx context.Context, name string) {
	l.move(ctx, name)
	l.draining.RUnlock()
	defer l.draining.RLock()
	l.draining.Lock()
	defer l.draining.Unlock()

	id := api.DrainDriverID(v1alpha1.Ref{Name: beta}) + "/" + name
	if done, _ := l.operate(ctx, id+"/begin", api.WorkflowDrainOwner, api.DrainRequest{Owner: beta}, func(ctx context.Context) error {
		owner, err := l.records.StorageNodes().Get(ctx, beta, metav1.GetOptions{})
		if err == nil && !owner.Spec.Drain {
			return errors.New("it is not being drained yet")
		}
		return err
	}); done {
		l.outcomes.add("drain of an owner")
		l.must(ctx, func(ctx context.Context) error {
			volume, err := l.get(ctx, name)
			if err == nil && volume.Status.Placement.Owner == beta {
				return fmt.Errorf("%s is still on a drained owner: %w", name, errLasting)
			}
			return err
		})
	}
	l.operate(ctx, id+"/stop", api.WorkflowDrainOwner, api.DrainRequest{Owner: beta, Stop: true}, nil)
}
