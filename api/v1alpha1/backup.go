package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Backup is a copy of a volume in a bucket. The copy needs neither this record
// nor the volume, and by default outlives both.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=zbackup,categories=stowage
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Volume,type=string,JSONPath=`.status.content.volume`
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.status.url`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Progress,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Stalled,type=string,JSONPath=`.status.conditions[?(@.type=="Stalled")].message`
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BackupSpec `json:"spec"`
	// +optional
	Status BackupStatus `json:"status,omitzero"`
}

// BackupSpec names what to back up, in the same namespace, and where to.
//
// +kubebuilder:validation:XValidation:rule="has(self.volume) != has(self.claim)",message="name a volume or a claim"
// +kubebuilder:validation:XValidation:rule="has(self.volume) == has(oldSelf.volume)",message="the source is immutable"
type BackupSpec struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the source is immutable"
	Volume string `json:"volume,omitempty"`
	// Claim is a PersistentVolumeClaim that is bound to a Volume.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the source is immutable"
	Claim string `json:"claim,omitempty"`
	// To is a URL such as s3://bucket/folder, which a BackupStore must allow.
	// +kubebuilder:validation:MaxLength=500
	// +kubebuilder:validation:Pattern=`^s3://`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the destination is immutable"
	To string `json:"to"`
	// MaxChain is the most backups that a restore of this one may have to read. 1 asks for a full backup. The default is 30.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	MaxChain int32 `json:"maxChain,omitempty"`
	// DeletionPolicy says what deleting this record does to a finished backup. The default is Retain.
	// Deleting the record's namespace always retains it.
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// The default and the limit of BackupSpec.MaxChain.
const (
	DefaultMaxChain = 30
	LongestChain    = 1000
)

// DeletionPolicy says whether data goes with its record.
//
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	RetainData DeletionPolicy = "Retain"
	DeleteData DeletionPolicy = "Delete"
)

// BackupStatus says where a backup is, and how far it has come.
type BackupStatus struct {
	// URL is the backup's own folder.
	URL string `json:"url,omitempty"`
	// Store is the BackupStore through which that is reached.
	Store   string   `json:"store,omitempty"`
	Content *Content `json:"content,omitempty"`
	// Placement is the volume's pool. It is cleared once the backup has finished, or has failed and been removed.
	Placement *Placement `json:"placement,omitempty"`
	// Key is the Secret that holds the backup's copy of its volume's key.
	Key *corev1.SecretReference `json:"key,omitempty"`
	// Parent is the URL of the backup to which this one adds. A full backup has none.
	Parent string `json:"parent,omitempty"`
	// Time is the moment that the backup shows. It is set once the backup has finished.
	Time *metav1.Time `json:"time,omitempty"`
	// StoredBytes is what this backup adds to the bucket.
	StoredBytes int64 `json:"storedBytes,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LastBackup is a volume's newest finished backup.
type LastBackup struct {
	URL  string      `json:"url"`
	Time metav1.Time `json:"time"`
}

// Restore grants a volume the backup in its spec.
type Restore struct {
	// Store is the BackupStore through which the backup is read.
	Store string `json:"store"`
	// Key is the Secret from which the key of an encrypted backup is copied.
	Key *corev1.SecretReference `json:"key,omitempty"`
}

// Finished reports whether the backup can be restored.
func (b *Backup) Finished() bool { return b.Status.Time != nil }

// DatasetID names the ZFS snapshot that a backup has while it is being sent.
func (b *Backup) DatasetID() types.UID { return b.UID }

// Conditions returns the conditions, for reading or changing.
func (b *Backup) Conditions() *[]metav1.Condition { return &b.Status.Conditions }

// BackupList is a list of Backups.
//
// +kubebuilder:object:root=true
type BackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Backup `json:"items"`
}
