package plan

import (
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// RollbackDue reports whether a volume has a rollback that has begun and not finished.
func RollbackDue(v *v1alpha1.Volume) bool {
	return v.RollingBack() || v.Status.Rollback != nil && len(v.Status.Rollback.Delete) > 0
}

// rollbacks sees a rollback through, and only then begins the one that the spec asks for.
func rollbacks(v *v1alpha1.Volume) []payload.VolumeOperation {
	switch asked := v.Spec.Rollback; {
	case RollbackDue(v):
		// A node that was detached by force can write until AdmitNodes has cut it off.
		return []payload.VolumeOperation{on(payload.SubjectVolume, v, "roll back", payload.AdmitNodes, payload.RollBackDataset, payload.FinishRollback)}
	case asked != nil && asked.Serial > v.Status.RollbackSerial:
		begin := on(payload.SubjectVolume, v, "begin the rollback of", payload.BeginRollback)
		begin.Rollback = payload.Rollback{
			RollbackRequest: api.RollbackRequest{Snapshot: asked.Snapshot, DeleteSnapshots: asked.DeleteSnapshots}, Serial: asked.Serial,
		}
		return []payload.VolumeOperation{begin}
	}
	return nil
}
