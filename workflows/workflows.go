// Package workflows registers Stowage's lifecycles. Each is in a package below, and
// reads as the list of its steps. The code is replayed from stored histories: a
// change to the order or the kind of its commands needs workflow.GetVersion.
package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/workflows/doctor"
	"github.com/stowage-dev/stowage/workflows/sweep"
	"github.com/stowage-dev/stowage/workflows/task"
	"github.com/stowage-dev/stowage/workflows/volume"
	"github.com/stowage-dev/stowage/workflows/volumeset"
)

// Registry is a worker, a replayer or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(definition any, options workflow.RegisterOptions)
}

// Register registers every workflow under its name in package api.
func Register(registry Registry) {
	register := func(name string, definition any) {
		registry.RegisterWorkflowWithOptions(definition, workflow.RegisterOptions{Name: name})
	}
	register(api.WorkflowTask, task.Task)
	register(api.WorkflowRelease, task.Release)
	register(api.WorkflowImage, task.Image)
	register(api.WorkflowFollowOutput, task.FollowOutput)
	register(api.WorkflowListKept, task.ListKept)
	register(api.WorkflowReleaseKept, task.ReleaseKept)

	register(api.WorkflowSweep, sweep.Sweep)

	register(api.WorkflowExamine, doctor.Examine)
	register(api.WorkflowShowConfig, doctor.ShowConfig)

	register(api.WorkflowVolume, volume.Volume)
	register(api.WorkflowSnapshot, volume.Snapshot)
	register(api.WorkflowCreateVolume, volume.CreateVolume)
	register(api.WorkflowImportVolume, volume.ImportVolume)
	register(api.WorkflowExpandVolume, volume.ExpandVolume)
	register(api.WorkflowModifyVolume, volume.ModifyVolume)
	register(api.WorkflowRollBackVolume, volume.RollBackVolume)
	register(api.WorkflowDeleteVolume, volume.DeleteVolume)
	register(api.WorkflowCreateSnapshot, volume.CreateSnapshot)
	register(api.WorkflowDeleteSnapshot, volume.DeleteSnapshot)
	register(api.WorkflowListVolumes, volume.ListVolumes)
	register(api.WorkflowListSnapshots, volume.ListSnapshots)
	register(api.WorkflowListStorageNodes, volume.ListStorageNodes)
	register(api.WorkflowListRetained, volume.ListRetained)

	register(api.WorkflowVolumeMove, volume.Move)
	register(api.WorkflowMoveVolume, volume.MoveVolume)
	register(api.WorkflowDrain, volume.Drain)
	register(api.WorkflowDrainOwner, volume.DrainOwner)

	register(api.WorkflowBackup, volume.Backup)
	register(api.WorkflowCreateBackup, volume.CreateBackup)
	register(api.WorkflowDeleteBackup, volume.DeleteBackup)
	register(api.WorkflowListBackups, volume.ListBackups)
	register(api.WorkflowRunVolumeSchedule, volume.RunVolumeSchedule)

	register(api.WorkflowVolumeSet, volumeset.VolumeSet)
	register(api.WorkflowApplyVolumeSet, volumeset.ApplyVolumeSet)
	register(api.WorkflowGetVolumeSet, volumeset.GetVolumeSet)
	register(api.WorkflowListVolumeSets, volumeset.ListVolumeSets)
	register(api.WorkflowDeleteVolumeSet, volumeset.DeleteVolumeSet)
}
