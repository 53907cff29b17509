package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VolumeSchedule takes snapshots or backups of its namespace's volumes again and
// again, and deletes the old ones. Deleting it deletes none.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=stowage
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="a schedule's name has at most 63 characters"
// +kubebuilder:printcolumn:name=To,type=string,JSONPath=`.spec.to`
// +kubebuilder:printcolumn:name=Volumes,type=integer,JSONPath=`.status.volumes`
// +kubebuilder:printcolumn:name="Last run",type=date,JSONPath=`.status.lastRun`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.problem`
type VolumeSchedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumeScheduleSpec `json:"spec"`
	// +optional
	Status VolumeScheduleStatus `json:"status,omitzero"`
}

// VolumeScheduleSpec says which volumes to copy, where to, and how many copies to keep.
//
// +kubebuilder:validation:XValidation:rule="has(self.to) || !has(self.maxChain)",message="only backups have a maxChain"
type VolumeScheduleSpec struct {
	// Selector picks volumes by their labels together with their claims'. By default, it picks all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// StorageClass leaves out the volumes whose claims have another.
	// +kubebuilder:validation:MaxLength=253
	StorageClass string `json:"storageClass,omitempty"`
	// To is as in a Backup. Without it, the schedule takes snapshots.
	// +kubebuilder:validation:MaxLength=500
	// +kubebuilder:validation:Pattern=`^s3://`
	To string `json:"to,omitempty"`
	// MaxChain is as in a Backup.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	MaxChain int32 `json:"maxChain,omitempty"`
	Keep     Keep  `json:"keep"`
	// Suspend stops both the copying and the deleting.
	Suspend bool `json:"suspend,omitempty"`
}

// Keep counts the hours, days and weeks, in UTC, of which a volume's last copy is kept. A period with no copy does not count.
//
// +kubebuilder:validation:XValidation:rule="has(self.hourly) && self.hourly > 0 || has(self.daily) && self.daily > 0 || has(self.weekly) && self.weekly > 0",message="keep at least one hourly, daily or weekly copy"
type Keep struct {
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Hourly int32 `json:"hourly,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Daily int32 `json:"daily,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Weekly int32 `json:"weekly,omitempty"`
}

// The longer periods of Keep.
const (
	Day  = 24 * time.Hour
	Week = 7 * Day
)

// Interval is how often a schedule runs: once in the shortest period that it keeps.
func (k Keep) Interval() time.Duration {
	switch {
	case k.Hourly > 0:
		return time.Hour
	case k.Daily > 0:
		return Day
	}
	return Week
}

// VolumeScheduleStatus describes the last run.
type VolumeScheduleStatus struct {
	LastRun *metav1.Time `json:"lastRun,omitempty"`
	// Volumes is how many it selected.
	Volumes int32 `json:"volumes,omitempty"`
	// Problem is the first thing that went wrong in it, or with a copy of the run before.
	Problem string `json:"problem,omitempty"`
}

// VolumeScheduleList is a list of VolumeSchedules.
//
// +kubebuilder:object:root=true
type VolumeScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeSchedule `json:"items"`
}
