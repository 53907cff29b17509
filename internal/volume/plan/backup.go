package plan

import (
	"slices"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

var backups = lifecycle{kind: payload.SubjectBackup, mark: payload.MarkBackup}

// BackupWorld is all that bears on a backup's plan.
type BackupWorld struct {
	// Backup is nil if there is no record.
	Backup *v1alpha1.Backup
	Maker  Run
}

// Plan returns what the backup's driver does next.
func (w BackupWorld) Plan() (p payload.VolumePlan) {
	b := w.Backup
	if b == nil {
		return p
	}
	p = planOf(b, b.Status.Placement)
	switch failed := phase.Of(b) == v1alpha1.ReasonFailed; {
	case deleting(b) && hasFinalizer(b), !deleting(b) && failed && b.Status.Placement != nil:
		p.Operations = backups.operation(b, "remove", payload.ReleaseBackup, payload.ForgetBackup)
		p.Operations[0].Deletes = true
	case deleting(b), failed, b.Finished(), p.DependsOnMaker && w.Maker == RunOpen:
	case p.DependsOnMaker && w.Maker == RunUndone:
		p.Operations = backups.undo(b)
	case !hasFinalizer(b):
		p.Operations = backups.operation(b, "create", payload.RecordBackup, payload.PinBackup, payload.SendBackup)
	default:
		p.Operations = backups.operation(b, "create", payload.PinBackup, payload.SendBackup)
	}
	return p
}

// withRestore adds the steps of a restore to the creation and the deletion of a volume that starts from a backup.
func withRestore(volume *v1alpha1.Volume, operations []payload.VolumeOperation) []payload.VolumeOperation {
	if volume.Spec.Backup == "" {
		return operations
	}
	before := map[payload.VolumeStep]payload.VolumeStep{
		payload.PlaceVolume: payload.CheckRestore, payload.ServeVolume: payload.ReceiveVolume, payload.DestroyVolume: payload.DiscardReceived,
	}
	operations = slices.Clone(operations)
	for i, operation := range operations {
		operations[i].Steps = nil
		for _, step := range operation.Steps {
			if added, found := before[step]; found {
				operations[i].Steps = append(operations[i].Steps, added)
			}
			operations[i].Steps = append(operations[i].Steps, step)
		}
	}
	return operations
}
