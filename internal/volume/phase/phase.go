// Package phase reads and sets how far the making of a record has come. That is
// the reason of its Ready condition: Creating, Available, Failed or Deleting.
package phase

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Record is a Volume, a Snapshot, a Backup or a VolumeMove.
type Record interface {
	runtime.Object
	metav1.Object
	Conditions() *[]metav1.Condition
	DatasetID() types.UID
}

// Of returns a record's phase, or "" before it has one.
func Of(record Record) string {
	if ready := meta.FindStatusCondition(*record.Conditions(), v1alpha1.ConditionReady); ready != nil {
		return ready.Reason
	}
	return ""
}

// Set sets the phase, and ends a stall that the last phase had. Nothing follows ReasonDeleting.
func Set(record Record, reason string) {
	if current := Of(record); current == reason || current == v1alpha1.ReasonDeleting {
		return
	}
	status := metav1.ConditionFalse
	if reason == v1alpha1.ReasonAvailable {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(record.Conditions(), metav1.Condition{Type: v1alpha1.ConditionReady, Status: status, Reason: reason})
	meta.RemoveStatusCondition(record.Conditions(), v1alpha1.ConditionStalled)
}

// Retained returns why a record that is being deleted leaves its dataset in place, or "" if it does not.
func Retained(record Record) v1alpha1.RetainReason {
	if retained := meta.FindStatusCondition(*record.Conditions(), v1alpha1.ConditionRetained); retained != nil {
		return v1alpha1.RetainReason(retained.Reason)
	}
	return ""
}

// Retain sets what Retained returns.
func Retain(record Record, reason v1alpha1.RetainReason) {
	if reason == "" {
		meta.RemoveStatusCondition(record.Conditions(), v1alpha1.ConditionRetained)
		return
	}
	meta.SetStatusCondition(record.Conditions(), metav1.Condition{Type: v1alpha1.ConditionRetained, Status: metav1.ConditionTrue, Reason: string(reason)})
}

// Description returns what a record says about its phase, such as how far a transfer has come.
func Description(record Record) string {
	if ready := meta.FindStatusCondition(*record.Conditions(), v1alpha1.ConditionReady); ready != nil {
		return ready.Message
	}
	return ""
}

// Describe sets what Description returns, until the next phase.
func Describe(record Record, message string) {
	if ready := meta.FindStatusCondition(*record.Conditions(), v1alpha1.ConditionReady); ready != nil {
		ready.Message = message
	}
}
