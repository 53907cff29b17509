package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"go.temporal.io/sdk/client"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/starter"
)

// clusterScenarios need no storage host. The cheaper come first, since a step
// goes to the first that meets it.
func clusterScenarios() []scenario {
	return []scenario{
		{name: "a task with its own PV", play: taskOn("pair", false)},
		{name: "a task that fails on an existing claim", play: taskOn("existing", true)},
		{name: "a task in several Jobs", play: taskOn("jobs", false)},
		{name: "a task with a sidecar", play: taskOn("sidecar", false)},
		{name: "a terminated task", play: terminatedTask, slow: true},
		{name: "a terminated task whose Job is deleted", play: abandonedTask, slow: true},
		{name: "a task that is followed", play: followedTask, slow: true},
		{name: "a task whose claim is held", play: heldClaim, slow: true},
		{name: "a task whose Pod is evicted", play: evictedTask, slow: true},
		{name: "a task whose claim is deleted", play: deletedClaim, slow: true},
		{name: "a task whose output is held back", play: heldBackOutput, slow: true},
		{name: "a refused upload and its rerun", play: refusedUpload, slow: true},
		{name: "a task that is terminated in its upload", play: terminatedUpload, slow: true},
		{name: "a set", play: volumeSet, slow: true},
		{name: "the doctor", play: doctor, slow: true},
	}
}

// withTask plays a task's part, and returns the task. One that the trial has canceled need not play it to the end.
func (r *trial) withTask(profile string, part func(context.Context, *task) error) (k *task) {
	r.t.Helper()
	r.must(func(ctx context.Context) error {
		k = &task{name: r.name(), profile: profile}
		err := part(ctx, k)
		if err != nil && r.fault == cancelAndLate {
			if now, _ := r.Client.Describe(ctx, k.id); now.State == tes.Canceling || now.State == tes.Canceled {
				_, err = r.finish(ctx, k)
			}
		}
		return err
	})
	return k
}

func taskOn(profile string, fails bool) func(*trial) {
	return func(r *trial) {
		r.withTask(profile, func(ctx context.Context, k *task) error {
			k.fails = fails
			return r.run(ctx, k)
		})
	}
}

// ask runs a workflow whose arguments would not name the trial.
func (r *trial) ask(ctx context.Context, workflow string, args ...any) error {
	run, err := r.start(ctx, "chaos/"+r.name(), workflow, args...)
	if err != nil {
		return err
	}
	return run.Get(ctx, nil)
}

func (r *trial) call(workflow string, args ...any) {
	r.t.Helper()
	r.must(func(ctx context.Context) error { return r.ask(ctx, workflow, args...) })
}

func terminatedTask(r *trial) {
	r.leaveToTheSweep("pair", r.terminate)
}

// abandonedTask has nothing but a directory on an operator's claim, and only its Job's plan leads to that.
func abandonedTask(r *trial) {
	r.leaveToTheSweep("existing", r.abandon)
}

// leaveToTheSweep has end strike a running task, and sweeps up after it. The
// executor waits until then, since a sweep keeps a task that it finds in its upload.
func (r *trial) leaveToTheSweep(profile string, end func(context.Context, *task) error) {
	r.withTask(profile, func(ctx context.Context, k *task) error {
		resume, err := r.pause(r.t.Context(), k)
		if err == nil {
			err = end(ctx, k)
		}
		if err != nil {
			resume()
		}
		return err
	})
	r.sweeps.RLock()
	defer r.sweeps.RUnlock()
	r.sweepUntilClean()
}

func (r *trial) sweepUntilClean() {
	r.until(func(ctx context.Context) error {
		r.call(api.WorkflowSweep, api.SweepRequest{})
		return r.clean(ctx, r.scope())
	})
}

// followedTask is asked for its output while it runs. A follower asks again after any error.
func followedTask(r *trial) {
	r.withTask("pair", func(ctx context.Context, k *task) error {
		resume, err := r.pause(ctx, k)
		defer resume()
		if err != nil {
			return err
		}
		err = persevere(ctx, func(ctx context.Context) error {
			_, err := r.Client.ReadLogs(ctx, k.id, starter.LogCursor{Follow: true})
			return err
		})
		resume()
		_ = r.Temporal.SignalWorkflow(ctx, k.id.OutputID(), "", api.SignalDone, nil) // The trial may have canceled it.
		return errors.Join(err, r.conclude(ctx, k))
	})
}

// evictedTask loses its Pod in the last executor, when both have appended to their files.
func evictedTask(r *trial) {
	r.withTask("pair", func(ctx context.Context, k *task) error {
		var once sync.Once
		k.older, k.during = true, func(request context.Context, executor int) {
			if executor < executors-1 {
				return
			}
			evicted := false
			once.Do(func() { evicted = r.evict(ctx, k) == nil })
			if evicted {
				<-request.Done()
			}
		}
		err := r.run(ctx, k)
		k.update(func() {
			if err == nil && !slices.Equal(k.runs, []int{0, 1, 0, 1}) {
				err = fmt.Errorf("%s started the executors %v, and so did not start afresh", k, k.runs)
			}
		})
		return err
	})
}

// deletedClaim takes away the claim through which the task's directory would be wiped.
func deletedClaim(r *trial) {
	harm := r.claimDeletion()
	k := r.withTask("pair", func(ctx context.Context, k *task) error {
		resume, err := r.pause(ctx, k)
		defer resume()
		if err != nil {
			return err
		}
		if err := harm.do(ctx, k); err != nil {
			return err
		}
		resume()
		status, err := r.finish(ctx, k)
		if err == nil && !k.endsAsPlanned(status) && !harm.explains(k, status) {
			return fmt.Errorf("%s is %s: %s", k, status.State, status.Reason)
		}
		return err
	})
	if k.kept {
		r.giveUp(k)
	}
}

func heldBackOutput(r *trial) {
	k := r.withTask("pair", func(ctx context.Context, k *task) error {
		k.fails, k.older = true, true
		return r.run(ctx, k)
	})
	r.call(api.WorkflowListKept, api.KeptQuery{})
	r.giveUp(k)
}

func refusedUpload(r *trial) {
	r.save(r.withTask("pair", func(ctx context.Context, k *task) error {
		k.inBucket, k.older, k.refusal = true, true, http.StatusForbidden
		return r.run(ctx, k)
	}))
}

// terminatedUpload leaves it to a sweep to keep finished work, with a multipart upload under way.
func terminatedUpload(r *trial) {
	k := r.withTask("pair", func(ctx context.Context, k *task) error {
		k.inBucket, k.large, k.refusal = true, true, http.StatusServiceUnavailable
		if err := r.submit(ctx, k); err != nil {
			return err
		}
		if _, err := r.await(ctx, k, func(status api.Status) bool { return len(status.Executors) == executors }); err != nil {
			return err
		}
		if err := r.terminate(ctx, k); err != nil {
			return err
		}
		_, err := r.finish(ctx, k)
		return err
	})
	r.until(func(ctx context.Context) error {
		r.sweeps.RLock()
		defer r.sweeps.RUnlock()
		r.call(api.WorkflowSweep, api.SweepRequest{})
		_, err := r.findKept(ctx, k)
		return err
	})
	r.save(k)
}

// save reruns a task's upload, unless the trial has canceled the task. A fault may keep the rerun from releasing the workspace.
func (r *trial) save(k *task) {
	r.t.Helper()
	if !k.endedByCancel() {
		r.must(func(ctx context.Context) error { return r.rerun(ctx, k) })
	}
	if r.fault != none {
		r.giveUp(k)
	}
}

// giveUp releases a kept workspace. A fault may stop that once the workspace has expired, and a sweep then does the rest.
func (r *trial) giveUp(k *task) {
	r.t.Helper()
	r.must(func(ctx context.Context) error { return r.release(ctx, k) })
	if r.fault != none && r.clean(r.t.Context(), r.scope()) != nil {
		r.sweeps.RLock()
		defer r.sweeps.RUnlock()
		r.sweepUntilClean()
	}
}

// heldClaim stops a release half-way, with a finalizer of someone else's.
func heldClaim(r *trial) {
	const finalizer = "example.org/hold"
	r.withTask("pair", func(ctx context.Context, k *task) error {
		resume, err := r.pause(ctx, k)
		defer resume()
		if err != nil {
			return err
		}
		patch := func(directive string) error {
			_, err := r.Kube.CoreV1().PersistentVolumeClaims(r.Namespace).Patch(ctx, string(k.id)+"-workspace", types.StrategicMergePatchType,
				fmt.Appendf(nil, `{"metadata": {%q: [%q]}}`, directive, finalizer), metav1.PatchOptions{})
			return err
		}
		if err := patch("finalizers"); err != nil {
			return err
		}
		resume()
		_, err = r.await(ctx, k, func(status api.Status) bool { return strings.Contains(status.Waiting, finalizer) })
		return errors.Join(err, patch("$deleteFromPrimitiveList/finalizers"), r.conclude(ctx, k))
	})
}

const setManifest = `
metadata: {name: %s, namespace: %s}
spec:
  replicas: 1
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %s, command: [sleep, "3600"]}]
  storage:
    storageClass: standard
    pvcRetentionPolicy: {whenDeleted: Delete}
    volumes: [{name: data, size: 1Gi, mountPath: /data}]
`

func (w *world) applySet(ctx context.Context, ref api.SetRef) error {
	var set v1alpha1.VolumeSet
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, setManifest, ref.Name, ref.Namespace, w.Lab.Image), &set); err != nil {
		return err
	}
	_, err := w.Client.ApplySet(ctx, set)
	return err
}

func volumeSet(r *trial) {
	ref := api.SetRef{Namespace: r.Namespace, Name: r.name()}
	// After a cancellation, a set rests until its next change or the next resync. This stands in for those.
	until := func(holds func(*v1alpha1.VolumeSet, error) bool) {
		r.until(func(ctx context.Context) error {
			set, err := r.records.VolumeSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			if holds(set, err) {
				return nil
			}
			if r.fault == cancelAndLate {
				_, err = r.Temporal.SignalWithStartWorkflow(ctx, ref.WorkflowID(), api.SignalWake, nil,
					client.StartWorkflowOptions{TaskQueue: api.PoolControl.Queue()}, api.WorkflowVolumeSet, ref)
			}
			return errors.Join(err, fmt.Errorf("the set is %+v", set.Status))
		})
	}
	r.must(func(ctx context.Context) error { return r.applySet(ctx, ref) })
	until(func(set *v1alpha1.VolumeSet, err error) bool {
		return err == nil && meta.IsStatusConditionTrue(set.Status.Conditions, v1alpha1.SetReady)
	})
	r.call(api.WorkflowGetVolumeSet, ref)
	r.call(api.WorkflowListVolumeSets, api.SetQuery{})
	// To apply a set has no undo, so one that is applied late is its user's to delete.
	r.afterwards = func() {
		r.must(func(ctx context.Context) error {
			if _, err := r.Client.DeleteSet(ctx, ref); !errors.Is(err, starter.ErrNoSet) {
				return err
			}
			return nil
		})
		until(func(_ *v1alpha1.VolumeSet, err error) bool { return apierrors.IsNotFound(err) })
	}
	r.afterwards()
}

func doctor(r *trial) {
	r.call(api.WorkflowShowConfig)
	r.call(api.WorkflowExamine)
}
