package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// Kubernetes' snapshot controller gives each VolumeSnapshot a VolumeSnapshotContent, and leaves
// the rest to the CSI driver: to take the snapshot, to report it in the content's status, to
// apply the deletion policy, and then to remove the controller's finalizer. A Snapshot's
// driver does that for each content that names the Snapshot.

// Content is a VolumeSnapshotContent.
type Content = snapshotv1.VolumeSnapshotContent

const (
	// ContentFinalizer is added by the snapshot controller, for the CSI driver to remove.
	ContentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
	// AnnotationSnapshotDeleted is how the snapshot controller says that a content's VolumeSnapshot has been deleted.
	AnnotationSnapshotDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"

	contentMakerPrefix = "VolumeSnapshotContent/"
)

// ContentMaker returns the api.AnnotationMaker of a Snapshot that is made for a content.
func ContentMaker(content *Content) string { return contentMakerPrefix + content.Name }

// BehindContent returns the Snapshot that a content names, with its dataset ID unless it is yet to be taken.
// With an error, the name is one that no other content has, so that a driver can still show that error.
func BehindContent(content *Content) (v1alpha1.Ref, error) {
	bound := content.Spec.VolumeSnapshotRef
	own := v1alpha1.Ref{Namespace: bound.Namespace, Name: "snapshot-" + string(content.UID)}
	text := ptr.Deref(content.Spec.Source.SnapshotHandle, StateOf(content).Handle)
	if text == "" && content.Spec.Source.VolumeHandle != nil {
		return v1alpha1.Ref{Namespace: bound.Namespace, Name: "snapshot-" + string(cmp.Or(bound.UID, content.UID))}, nil
	}
	switch handle, err := api.ParseVolumeHandle(text); {
	case err != nil, len(validation.IsDNS1123Subdomain(handle.Name)) > 0:
		return own, api.Permanentf("the snapshotHandle %q must be NAMESPACE/NAME/DATASET_ID of a Snapshot", text)
	case handle.Namespace != bound.Namespace:
		return own, api.Permanentf("the snapshotHandle names a Snapshot of the namespace %s, so it cannot serve a VolumeSnapshot of %s", handle.Namespace, bound.Namespace)
	default:
		return handle, nil
	}
}

// Names reports whether a content stands for a snapshot, which may be nil.
func Names(content *Content, snapshot *v1alpha1.Snapshot) bool {
	switch handle, err := BehindContent(content); {
	case err != nil, snapshot == nil, handle.String() != v1alpha1.RefTo(snapshot).String():
		return false
	case handle.UID == "":
		return makerOf(snapshot) == ContentMaker(content)
	default:
		return snapshot.DatasetID() == handle.UID || snapshot.Status.Placement == nil && NotedID(snapshot) == handle.UID
	}
}

// HasVolumeSnapshot reports whether a content is bound to a VolumeSnapshot that has not been deleted.
func HasVolumeSnapshot(content *Content) bool {
	return content.Spec.VolumeSnapshotRef.UID != "" && !metav1.HasAnnotation(content.ObjectMeta, AnnotationSnapshotDeleted)
}

// Released reports whether a content's deletion policy is due.
func Released(content *Content) bool { return deleting(content) && !HasVolumeSnapshot(content) }

// Unrecorded reports whether a content is to get a Snapshot, if none has its name. One that has been ready never
// gets another, which would hold other data. Without the finalizer, it could go before its policy was applied.
func Unrecorded(content *Content) bool {
	_, err := BehindContent(content)
	return err == nil && StateOf(content).Handle == "" && !Released(content) && slices.Contains(content.Finalizers, ContentFinalizer)
}

// AwaitedContent returns the name of the content for which a snapshot is yet to be taken, or "".
// The record may have been written after that content had gone.
func AwaitedContent(snapshot *v1alpha1.Snapshot) string {
	name, found := strings.CutPrefix(makerOf(snapshot), contentMakerPrefix)
	if !found || !DependsOnMaker(snapshot) || restored(snapshot) {
		return ""
	}
	return name
}

// ContentState is what a content's status says.
type ContentState struct {
	Ready   bool
	Problem string
	// These are set once it has been ready. Taken is in nanoseconds since 1970.
	Handle       string
	Bytes, Taken int64
}

// StateOf returns what a content says now.
func StateOf(content *Content) (state ContentState) {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	if status.Error != nil {
		state.Problem = ptr.Deref(status.Error.Message, "")
	}
	state.Ready, state.Handle = ptr.Deref(status.ReadyToUse, false), ptr.Deref(status.SnapshotHandle, "")
	state.Bytes, state.Taken = ptr.Deref(status.RestoreSize, 0), ptr.Deref(status.CreationTime, 0)
	return state
}

// WantedState returns what a content should say. snapshot is the one with the name that BehindContent gives, or nil.
func WantedState(content *Content, snapshot *v1alpha1.Snapshot) ContentState {
	state := StateOf(content)
	handle, err := BehindContent(content)
	if err == nil && snapshot == nil && state.Handle == "" {
		// It may be saying why it has no record yet.
		return state
	}
	state.Ready, state.Problem = false, ""
	switch {
	case err != nil:
		state.Problem = err.Error()
	case snapshot == nil:
		state.Problem = fmt.Sprintf(`the Snapshot %s has been deleted; if "stowage volume retained" lists its data, make a new content with this snapshotHandle`, handle)
	case !Names(content, snapshot):
		state.Problem = fmt.Sprintf("the Snapshot %s is another one of that name, with the dataset ID %s", handle, snapshot.DatasetID())
	case TaskOf(snapshot) != "":
		state.Problem = fmt.Sprintf("the Snapshot %s is a checkpoint, which task %s may delete at any time, so it cannot serve a VolumeSnapshot", handle, TaskOf(snapshot))
	case phase.Of(snapshot) == v1alpha1.ReasonDeleting:
		state.Problem = fmt.Sprintf("the Snapshot %s is being deleted", handle)
	case phase.Of(snapshot) == v1alpha1.ReasonAvailable:
		handle.UID = snapshot.DatasetID()
		state.Ready, state.Handle, state.Bytes = true, api.VolumeHandle(handle), snapshot.Status.Content.Size.Value()
		state.Taken = cmp.Or(state.Taken, meta.FindStatusCondition(snapshot.Status.Conditions, v1alpha1.ConditionReady).LastTransitionTime.UnixNano())
	default:
		if stall := meta.FindStatusCondition(snapshot.Status.Conditions, v1alpha1.ConditionStalled); stall != nil {
			state.Problem = stall.Message
		}
	}
	return state
}

// ContentRetention says why a snapshot's dataset outlives its namespace, or "" if it does not.
// It reports false for a snapshot on which no deletion policy bears.
func (w SnapshotWorld) ContentRetention() (v1alpha1.RetainReason, bool) {
	naming := w.Naming()
	kept := func(content *Content) bool {
		return content.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentDelete || content.Spec.VolumeSnapshotRef.UID == ""
	}
	switch {
	case slices.ContainsFunc(naming, kept):
		return v1alpha1.RetainPolicy, true
	case len(naming) > 0:
		return "", true
	}
	// A record outlives the content that made it only if that content retained it.
	return v1alpha1.RetainPolicy, strings.HasPrefix(makerOf(w.Snapshot), contentMakerPrefix)
}

// Naming returns the contents that stand for the snapshot.
func (w SnapshotWorld) Naming() []*Content {
	return slices.DeleteFunc(slices.Clone(w.Contents), func(content *Content) bool { return !Names(content, w.Snapshot) })
}

// wanted reports whether a content that has not been released stands for the snapshot.
func (w SnapshotWorld) wanted() bool {
	return slices.ContainsFunc(w.Naming(), func(content *Content) bool { return !Released(content) })
}

// endedBy reports whether the snapshot goes with a content. One that has failed has nothing to retain.
func (w SnapshotWorld) endedBy(content *Content) bool {
	if !Names(content, w.Snapshot) || w.wanted() {
		return false
	}
	failed := phase.Of(w.Snapshot) == v1alpha1.ReasonFailed && makerOf(w.Snapshot) == ContentMaker(content)
	return failed || content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete
}

// withContents adds the work for the contents to the operations on the record itself, or replaces those if the record is to go.
func (w SnapshotWorld) withContents(operations []payload.VolumeOperation) []payload.VolumeOperation {
	switch s := w.Snapshot; {
	case s == nil, markedForDeletion(s):
	case slices.ContainsFunc(w.Contents, w.endedBy):
		operations = snapshots.operation(s, "apply the deletion policy to", snapshots.mark)
	case AwaitedContent(s) != "" && !w.wanted():
		operations = snapshots.undo(s)
	}
	for _, content := range w.Contents {
		switch {
		case Released(content):
			if slices.Contains(content.Finalizers, ContentFinalizer) && !w.endedBy(content) {
				operations = append(operations, on(payload.SubjectContent, content, "release", payload.ReleaseContent))
			}
		case w.Snapshot == nil && Unrecorded(content):
			operations = append(operations, recording(content))
		case WantedState(content, w.Snapshot) != StateOf(content):
			operations = append(operations, on(payload.SubjectContent, content, "update the status of", payload.PublishContent))
		}
	}
	return operations
}

// recording gives a content its record. One that names a dataset gets a record only if that dataset is retained.
func recording(content *Content) payload.VolumeOperation {
	o := on(payload.SubjectContent, content, "record the snapshot of", payload.RecordContent)
	if handle, _ := BehindContent(content); handle.UID != "" {
		o.Query, o.Steps = payload.DatasetQuery{ID: handle.UID, Snapshot: true, Required: true}, []payload.VolumeStep{payload.FindDataset, payload.RecordContent}
	}
	return o
}
