package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

const mebibyte = 1 << 20

// GrownSize returns the size that a volume's autoGrow asks for, which may be less than it has. Its data
// would fill that to two thirds of the threshold. Since the present size plays no part, a
// measurement that was taken before a growth causes no second one.
func GrownSize(v *v1alpha1.Volume) int64 {
	grow := v.Spec.AutoGrow
	if grow == nil {
		return 0
	}
	mebibytes := divideUp(divideUp(v.Status.FullBytes, mebibyte)*150, grow.Threshold())
	return min(mebibytes*mebibyte, grow.Limit.Value())
}

// growths reserves room for each size that is asked of a volume. claim is nil unless it is bound.
func growths(v *v1alpha1.Volume, claim *corev1.PersistentVolumeClaim) (operations []payload.VolumeOperation) {
	// The spec follows a size that was granted, and each size beyond that needs room.
	granted := max(v.Status.GrantedBytes, v.Status.Capacity.Value())
	sizes := []int64{max(v.Spec.Size.Value(), v.Status.GrantedBytes)}
	if claim != nil {
		sizes = append(sizes, claim.Spec.Resources.Requests.Storage().Value())
	}
	switch grown := GrownSize(v); {
	case grown <= max(granted, slices.Max(sizes)):
	case v.Spec.Claim == nil || v.Spec.Claim.UID == "":
		sizes = append(sizes, grown)
	// The volume that a claim asked for grows through that claim, so that the namespace's quota applies.
	case claim != nil:
		raise := on(payload.SubjectVolume, v, "ask for more room for", payload.RaiseClaim)
		raise.Bytes = grown
		operations = append(operations, raise)
	}
	for i, size := range slices.Compact(sizes) {
		if size > granted || i == 0 && size > v.Spec.Size.Value() {
			growth := on(payload.SubjectVolume, v, "grant a larger size", payload.GrantGrowth)
			growth.Bytes, growth.Patient, growth.Undo = size, true, payload.RevokeGrowth
			operations = append(operations, growth)
		}
	}
	return operations
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
