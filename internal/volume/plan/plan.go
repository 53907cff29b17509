// Package plan decides what the driver of a volume or a snapshot does next, from
// what it has observed. A plan is a list of operations that do not depend on each
// other. The driver tries each, observes again, and ends when the plan is empty.
//
// A record's maker is the request, the claim or the task that created it. A request
// confirms its record in a second step, since a write that timed out may land after
// the request has been undone: a record that such a request never confirmed is
// deleted. A task creates and deletes its own records for as long as it runs.
package plan

import (
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// Run is how a workflow stands.
type Run int

// The ways that a workflow can stand.
const (
	// RunUnknown is for one that Temporal does not know, or was not asked about.
	RunUnknown Run = iota
	// RunOpen includes a paused workflow.
	RunOpen
	// RunUndone is for one that failed or was canceled, and so has run its undo.
	RunUndone
	// RunEnded is for one that closed in any other way.
	RunEnded
)

// TaskOf returns the task that made a record, or "".
func TaskOf(record phase.Record) api.TaskID {
	labels := record.GetLabels()
	task := payload.Owner{TaskID: api.TaskID(labels[api.LabelTaskID]), Installation: labels[api.LabelInstallation]}
	if makerOf(record) != task.Maker() {
		return ""
	}
	return task.TaskID
}

// DependsOnMaker reports whether a record's plan depends on how the workflow that made it stands.
func DependsOnMaker(record phase.Record) bool {
	if TaskOf(record) != "" {
		return markedForDeletion(record)
	}
	return makerOf(record) != "" && !provisioned(record) && phase.Of(record) == "" && !deleting(record)
}

func makerOf(record phase.Record) string { return record.GetAnnotations()[api.AnnotationMaker] }

// provisioned reports whether a record is a volume that a claim has made.
func provisioned(record phase.Record) bool {
	volume, _ := record.(*v1alpha1.Volume)
	return volume != nil && volume.Spec.Claim != nil && volume.Spec.Claim.UID != "" && makerOf(volume) == string(volume.Spec.Claim.UID)
}

func markedForDeletion(record phase.Record) bool {
	return deleting(record) || phase.Of(record) == v1alpha1.ReasonDeleting
}

// lifecycle holds the steps by which a kind of record comes and goes.
type lifecycle struct {
	kind                payload.SubjectKind
	record, adopt, mark payload.VolumeStep
	create              []payload.VolumeStep
	// drop holds the steps of a deletion, by the reason for which the dataset stays. "" destroys it.
	drop map[v1alpha1.RetainReason][]payload.VolumeStep
}

// next returns the operation that creates or deletes a record, if either is due.
func (l lifecycle) next(record phase.Record, created bool, maker Run) []payload.VolumeOperation {
	if !DependsOnMaker(record) {
		maker = RunUnknown
	}
	switch current := phase.Of(record); {
	case maker == RunOpen, deleting(record) && !hasFinalizer(record):
		return nil
	case deleting(record) && current == v1alpha1.ReasonDeleting:
		deletion := l.operation(record, "delete", l.drop[phase.Retained(record)]...)
		deletion[0].Deletes = true
		return deletion
	case markedForDeletion(record):
		// A placement may be granted until the mark is made, so the rest is planned after it.
		return l.operation(record, "mark for deletion", l.mark)
	case maker == RunUndone:
		return l.undo(record)
	case created, current == v1alpha1.ReasonFailed, TaskOf(record) != "" && !restored(record):
		return nil
	}
	creation := l.operation(record, "create")
	o := &creation[0]
	if !hasFinalizer(record) {
		o.Steps = append(o.Steps, l.record)
	}
	if query, due := search(record); due {
		o.Query, o.Steps = query, append(o.Steps, payload.FindDataset, l.adopt)
	}
	o.Steps = append(o.Steps, l.create...)
	return creation
}

// undo deletes a record that its maker no longer wants.
func (l lifecycle) undo(record phase.Record) []payload.VolumeOperation {
	undo := l.operation(record, "undo the creation", l.mark)
	undo[0].Maker = makerOf(record)
	return undo
}

func (l lifecycle) operation(record phase.Record, name string, steps ...payload.VolumeStep) []payload.VolumeOperation {
	return []payload.VolumeOperation{{
		Name: name, Kind: l.kind, Subject: v1alpha1.RefTo(record), Steps: steps, Patient: record.GetAnnotations()[api.AnnotationRefuseIfFull] == "",
	}}
}

func planOf(record phase.Record, at *v1alpha1.Placement) payload.VolumePlan {
	p := payload.VolumePlan{
		Record: payload.Located{Ref: v1alpha1.RefTo(record)}, Generation: record.GetGeneration(), DependsOnMaker: DependsOnMaker(record),
	}
	if at != nil {
		p.Record.Owner = at.Owner
	}
	return p
}
