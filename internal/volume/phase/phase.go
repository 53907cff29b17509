// Package phase reads and sets how far a Volume or a Snapshot has come. That is
// the reason of its Ready condition: Creating, Available, Failed or Deleting.
package phase

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Record is a Volume or a Snapshot.
type Record interface {
	runtime.Object
	metav1.Object
	Conditions() *[]metav1.Condition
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
