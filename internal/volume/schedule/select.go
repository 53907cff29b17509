// Package schedule decides which volumes a VolumeSchedule copies, and which of its copies it deletes. A copy is a snapshot or a backup.
package schedule

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// Selects reports whether a schedule copies a volume, whose claim may be nil.
func Selects(spec v1alpha1.VolumeScheduleSpec, volume *v1alpha1.Volume, claim *corev1.PersistentVolumeClaim) (bool, error) {
	selector := labels.Everything()
	if spec.Selector != nil {
		var err error
		if selector, err = metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
			return false, api.Permanentf("spec.selector: %v", err)
		}
	}
	all, class := labels.Set(volume.Labels), ptr.Deref(volume.Spec.Claim, v1alpha1.VolumeClaim{}).StorageClass
	if claim != nil && claim.Spec.VolumeName == volume.Status.PersistentVolume {
		all = labels.Merge(all, claim.Labels)
	}
	copyable := phase.Of(volume) == v1alpha1.ReasonAvailable && volume.DeletionTimestamp == nil && !volume.Imported() && volume.Labels[api.LabelTaskID] == ""
	return copyable && selector.Matches(all) && (spec.StorageClass == "" || spec.StorageClass == class), nil
}

const timeInName = "20060102-150405"

// NameOf names the copy that a run makes of a volume.
func NameOf(schedule string, volume *v1alpha1.Volume, run time.Time) string {
	const longest = 150
	name := volume.Name
	if len(name) > longest {
		name = string(volume.DatasetID())
	}
	return fmt.Sprintf("%s-%s-%s", name, schedule, run.UTC().Format(timeInName))
}

// TimeOf returns the time in a copy's name, since a record that was restored is younger than its data.
// For a name with no time, as that of a copy which was labeled by hand, it returns when the record was created.
func TimeOf(record metav1.Object) time.Time {
	name := record.GetName()
	if run, err := time.Parse(timeInName, name[max(0, len(name)-len(timeInName)):]); err == nil {
		return run
	}
	return record.GetCreationTimestamp().Time
}
