package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
)

// resource is the part of a typed client that ownership needs.
type resource[T any] interface {
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

func labelled(owner payload.Owner, object metav1.Object) bool {
	return object.GetLabels()[api.LabelTaskID] == string(owner.TaskID) && object.GetLabels()[api.LabelInstallation] == owner.Installation
}

// isWorker reports whether a Job is the owner's anchor.
func isWorker(owner payload.Owner, job *batchv1.Job) bool {
	return labelled(owner, job) && job.Name == string(owner.TaskID) && (owner.WorkerUID == "" || owner.WorkerUID == job.UID)
}

// owns reports whether an object was made under the owner's anchor.
func owns(owner payload.Owner, object metav1.Object) bool {
	uid := object.GetLabels()[api.LabelWorkerUID]
	return labelled(owner, object) && uid != "" && (owner.WorkerUID == "" || string(owner.WorkerUID) == uid)
}

func stamp(owner payload.Owner, meta *metav1.ObjectMeta) {
	metav1.SetMetaDataLabel(meta, api.LabelWorkerUID, string(owner.WorkerUID))
}

// stampStorage is stamp for a claim or a PV.
func stampStorage(owner payload.Owner, meta *metav1.ObjectMeta) {
	stamp(owner, meta)
	metav1.SetMetaDataAnnotation(meta, api.AnnotationName, meta.Name)
}

// original reports whether a claim or a PV has the name that it was stamped with.
func original(object metav1.Object) bool {
	return object.GetAnnotations()[api.AnnotationName] == object.GetName()
}

// tieToWorker lets Kubernetes collect the object if Stowage never does.
func tieToWorker(owner payload.Owner, meta *metav1.ObjectMeta) {
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: string(owner.TaskID), UID: owner.WorkerUID}}
}

// admitWithWorker is tieToWorker for a Job of a queued task, which Kueue then counts under the worker Job's admission.
func admitWithWorker(owner payload.Owner, meta *metav1.ObjectMeta) {
	tieToWorker(owner, meta)
	meta.OwnerReferences[0].Controller = new(true)
}

// worker returns the owner's anchor, or nil when there is none.
func (c *Cluster) worker(ctx context.Context, owner payload.Owner) (*batchv1.Job, error) {
	job, err := find(ctx, c.client.BatchV1().Jobs(owner.Namespace), "Job", string(owner.TaskID))
	if job == nil || !isWorker(owner, job) {
		return nil, err
	}
	return job, nil
}

// liveWorker fails permanently once the worker Job is on its way out.
func (c *Cluster) liveWorker(ctx context.Context, owner payload.Owner) (*batchv1.Job, error) {
	worker, err := c.worker(ctx, owner)
	if err == nil && (worker == nil || worker.DeletionTimestamp != nil) {
		return nil, api.Permanentf("%s", jobDeleted(string(owner.TaskID)))
	}
	return worker, err
}

func jobDeleted(name string) string {
	return fmt.Sprintf("the Job %s was deleted while the task needed it", name)
}

// ensure creates an object, or accepts the one that an earlier attempt made.
func ensure[T metav1.Object](ctx context.Context, client resource[T], kind string, want T) (T, error) {
	action := fmt.Sprintf("create %s %s", kind, want.GetName())
	got, err := client.Create(ctx, want, metav1.CreateOptions{})
	if err == nil {
		return got, nil
	}
	// Quota is checked before the name, so a full one can hide our own object.
	if refusal := k8s.Failed(action, err); !apierrors.IsAlreadyExists(err) && !isWait(refusal) {
		return got, refusal
	}
	got, getErr := client.Get(ctx, want.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(getErr) {
		return got, k8s.Failed(action, err)
	} else if getErr != nil {
		return got, k8s.Failed(action, getErr)
	}
	if field, differs := difference(want, got); differs {
		return got, api.Permanentf("%s: one exists already and is not this task's, since its %s differs; it is left as it is", action, field)
	}
	if got.GetDeletionTimestamp() != nil {
		return got, api.Permanentf("%s: it is being deleted", action)
	}
	return got, nil
}

// ensureAnchored is ensure for an object that must not outlive the worker Job.
func ensureAnchored[T metav1.Object](ctx context.Context, c *Cluster, owner payload.Owner, client resource[T], kind string, want T) (T, error) {
	if _, err := c.liveWorker(ctx, owner); err != nil {
		return want, err
	}
	got, err := ensure(ctx, client, kind, want)
	if err != nil {
		return got, err
	}
	// The attempt may have timed out by now, and must still take back what it made.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), takeBackTimeout)
	defer cancel()
	_, err = c.liveWorker(ctx, owner)
	if isPermanent(err) {
		if err := remove(ctx, client, kind, got); err != nil {
			return got, err
		}
	}
	return got, err
}

// remove deletes exactly the object that was read, and accepts its absence.
func remove[T metav1.Object](ctx context.Context, client resource[T], kind string, object T) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return deleteExactly(ctx, client, kind, object, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

func deleteExactly[T metav1.Object](ctx context.Context, client resource[T], kind string, object T, options metav1.DeleteOptions) error {
	options.Preconditions = metav1.NewUIDPreconditions(string(object.GetUID()))
	err := client.Delete(ctx, object.GetName(), options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete %s %s: %w", kind, object.GetName(), err)
	}
	return nil
}

// difference finds a field that want sets and got does not match. The server
// adds defaults, so the two are never equal.
func difference(want, got metav1.Object) (fault.Path, bool) {
	wanted, wantErr := json.Marshal(want)
	found, gotErr := json.Marshal(got)
	if wantErr != nil || gotErr != nil {
		return "encoding", true
	}
	return firstUnmatched("", wanted, found)
}

// changing are the fields that differ between an object as sent and as it lives.
var changing = []fault.Path{"apiVersion", "kind", "status", "spec.suspend", "spec.podReplacementPolicy", "metadata.annotations." + api.AnnotationWorkspace}

func firstUnmatched(at fault.Path, want, got json.RawMessage) (fault.Path, bool) {
	if slices.Contains(changing, at) || bytes.Equal(want, got) || string(want) == "null" {
		return "", false
	}
	// A value of another shape leaves got empty, and so fails to match.
	var wantFields, gotFields map[string]json.RawMessage
	if json.Unmarshal(want, &wantFields) == nil {
		_ = json.Unmarshal(got, &gotFields)
		for _, key := range slices.Sorted(maps.Keys(wantFields)) {
			if field, differs := firstUnmatched(at.Field(key), wantFields[key], gotFields[key]); differs {
				return field, true
			}
		}
		return "", false
	}
	var wantItems, gotItems []json.RawMessage
	if json.Unmarshal(want, &wantItems) != nil || json.Unmarshal(got, &gotItems) != nil || len(gotItems) < len(wantItems) {
		return at, true
	}
	// Admission may append to a list: a finalizer, a toleration, a sidecar.
	for i := range wantItems {
		if field, differs := firstUnmatched(at.Index(i), wantItems[i], gotItems[i]); differs {
			return field, true
		}
	}
	return "", false
}
