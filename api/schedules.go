package api

import "github.com/stowage-dev/stowage/api/v1alpha1"

const (
	// WorkflowRunVolumeSchedule takes the Ref of a VolumeSchedule. It deletes the
	// old snapshots or backups, and asks for new ones. Their drivers do the rest.
	WorkflowRunVolumeSchedule = "RunVolumeSchedule"
	// LabelSchedule holds the name of the VolumeSchedule that made a Snapshot or a Backup, and that may delete it.
	LabelSchedule = "stowage.dev/schedule"
)

// VolumeScheduleID returns the ID of the Temporal Schedule that runs a VolumeSchedule.
func VolumeScheduleID(schedule v1alpha1.Ref) string { return "volumeschedule/" + schedule.String() }
