package workers

import (
	"time"

	"go.temporal.io/sdk/workflow"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	volumes "github.com/stowage-dev/stowage/activities/volume"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

// underWay is how long work that a workflow has begun is left to that workflow.
// Doing it twice is safe, and only wasteful.
const underWay = time.Minute

// duty is a workflow that an object's state calls for. The state comes from a
// cache, so each workflow reads it again before it acts.
type duty struct {
	workflow, id string
	argument     any
	// grace delays the first start.
	grace time.Duration
	// maker, if set, is the run that began the record. If that failed or was
	// canceled, only a duty that undoes is due; otherwise only the others are.
	maker  workflow.Execution
	undoes bool
	// lastResort makes an undo due after a termination too, since nothing else can finish the record.
	lastResort bool
}

func graceIf(begun bool) time.Duration {
	if begun {
		return underWay
	}
	return 0
}

func claimDuties(claim *corev1.PersistentVolumeClaim, pvs corelisters.PersistentVolumeLister) (duties []duty) {
	if ref := v1alpha1.RefTo(claim); volumes.Unprovisioned(claim) {
		return []duty{{workflow: api.WorkflowProvisionClaim, id: api.VolumeWorkflowID(api.ProvisionedVolume(ref), "create"), argument: ref}}
	}
	pv, err := pvs.Get(claim.Spec.VolumeName)
	if err != nil || claim.Status.Phase != corev1.ClaimBound || records.Deleting(claim) || !records.HasFinalizer(pv) {
		return nil
	}
	volume, ours := volumes.BehindPV(pv)
	if ours && volumes.Outgrown(claim) {
		duties = append(duties, expansion(volume, claim.Spec.Resources.Requests.Storage().Value()))
	}
	if class := volumes.WantedAttributes(claim); ours && class != "" {
		duties = append(duties, duty{
			workflow: api.WorkflowModifyVolume, id: api.VolumeWorkflowID(volume, "modify"), argument: api.Modification{Volume: volume, AttributesClass: class},
		})
	}
	return duties
}

func expansion(volume v1alpha1.Ref, bytes int64) duty {
	growth := api.Growth{Volume: volume, Bytes: bytes, Patient: true}
	return duty{workflow: api.WorkflowExpandVolume, id: growth.WorkflowID(), argument: growth}
}

// persistentVolumeDuties also serves a PV that came after its volume had gone, whatever its policy.
func persistentVolumeDuties(pv *corev1.PersistentVolume, known cache.Store) []duty {
	ref, _ := volumes.BehindPV(pv)
	record, exists, _ := known.GetByKey(ref.String())
	recorded := exists && record.(*v1alpha1.Volume).UID == ref.UID
	if !volumes.Unclaimed(pv) || recorded && !volumes.Reclaimable(pv) {
		return nil
	}
	return []duty{{workflow: api.WorkflowReclaimVolume, id: "pv/" + pv.Name + "/reclaim", argument: pv.Name}}
}

func attachmentDuties(attachment *storagev1.VolumeAttachment) []duty {
	// An attachment's name is used again for the same volume and node.
	id := "attachment/" + string(attachment.UID)
	switch {
	case attachment.Spec.Attacher != api.Driver:
		return nil
	case records.Deleting(attachment) && records.HasFinalizer(attachment):
		return []duty{{workflow: api.WorkflowDetachVolume, id: id + "/detach", argument: attachment.Name}}
	case !records.Deleting(attachment) && !attachment.Status.Attached:
		return []duty{{workflow: api.WorkflowAttachVolume, id: id + "/attach", argument: attachment.Name}}
	}
	return nil
}

func volumeDuties(volume *v1alpha1.Volume) (duties []duty) {
	ref, status, phase := v1alpha1.RefTo(volume), volume.Status, records.Phase(volume)
	switch {
	case deletionDue(volume):
		return []duty{{
			workflow: api.WorkflowDeleteVolume, id: api.VolumeWorkflowID(ref, "delete"), argument: api.Deletion{Ref: ref}, grace: graceIf(phase == v1alpha1.ReasonDeleting),
		}}
	case records.Deleting(volume), phase == v1alpha1.ReasonFailed:
		return nil
	case phase != v1alpha1.ReasonAvailable, volume.Spec.Claim != nil && status.PersistentVolume == "":
		return finishOrUndo(creationDuties(volume), volume, api.WorkflowDeleteVolume, api.VolumeWorkflowID)
	}
	if size := volume.Spec.Size; size.Cmp(*status.Capacity) > 0 {
		duties = append(duties, expansion(ref, size.Value()))
	} else if status.GrantedBytes > status.Capacity.Value() {
		duties = append(duties, expansion(ref, status.GrantedBytes))
	}
	if wanted := volume.Spec.Compression; wanted != "" && wanted != status.Compression {
		duties = append(duties, duty{workflow: api.WorkflowModifyVolume, id: api.VolumeWorkflowID(ref, "modify"), argument: api.Modification{Volume: ref}})
	}
	return duties
}

// creationDuties serves a record that was applied by hand, or whose workflow was terminated.
func creationDuties(volume *v1alpha1.Volume) []duty {
	request := api.VolumeRequest{Ref: v1alpha1.RefTo(volume), Patient: true}
	maker := volume.Annotations[api.AnnotationMaker]
	switch claim := volume.Spec.Claim; {
	// Only its own workflow has checked that no other record has the dataset.
	case ofTask(volume), volume.Imported() && maker != "":
		return nil
	// Asked for afresh, it is undone if its claim has gone.
	case claim != nil && maker != "" && maker == string(claim.UID):
		request.Ref.UID, request.Spec, request.Maker = "", volume.Spec, maker
	}
	return []duty{{workflow: api.WorkflowCreateVolume, id: api.VolumeWorkflowID(request.Ref, "create"), argument: request, grace: graceIf(maker != "")}}
}

// finishOrUndo adds to the duties that would finish a record the undo of the run
// that made it. A write that timed out may land after that undo, and the record
// must then not be served.
func finishOrUndo(finish []duty, record records.Record, deletion string, idOf func(v1alpha1.Ref, string) string) []duty {
	ref, maker := v1alpha1.RefTo(record), record.GetAnnotations()[api.AnnotationMaker]
	if maker == "" || ofTask(record) {
		return finish
	}
	run := workflow.Execution{ID: idOf(ref, "create"), RunID: maker}
	for i := range finish {
		finish[i].maker = run
	}
	return append(finish, duty{
		workflow: deletion, id: idOf(ref, "undo"), argument: api.Deletion{Ref: ref, Maker: maker}, grace: firstRecheck,
		maker: run, undoes: true, lastResort: len(finish) == 0,
	})
}

func snapshotDuties(snapshot *v1alpha1.Snapshot) []duty {
	ref, phase := v1alpha1.RefTo(snapshot), records.Phase(snapshot)
	switch {
	case deletionDue(snapshot):
		return []duty{{
			workflow: api.WorkflowDeleteSnapshot, id: api.SnapshotWorkflowID(ref, "delete"), argument: api.Deletion{Ref: ref}, grace: graceIf(phase == v1alpha1.ReasonDeleting),
		}}
	case records.Deleting(snapshot), ofTask(snapshot), phase == v1alpha1.ReasonAvailable, phase == v1alpha1.ReasonFailed:
		return nil
	}
	begun := snapshot.Annotations[api.AnnotationMaker] != ""
	creation := duty{workflow: api.WorkflowCreateSnapshot, id: api.SnapshotWorkflowID(ref, "create"), argument: api.SnapshotRequest{Ref: ref}, grace: graceIf(begun)}
	return finishOrUndo([]duty{creation}, snapshot, api.WorkflowDeleteSnapshot, api.SnapshotWorkflowID)
}

func deletionDue(record records.Record) bool {
	if records.Deleting(record) {
		return records.HasFinalizer(record)
	}
	return records.Phase(record) == v1alpha1.ReasonDeleting
}

// ofTask reports whether creating a record is a step of a task's own saga.
func ofTask(record records.Record) bool { return record.GetLabels()[api.LabelTaskID] != "" }
