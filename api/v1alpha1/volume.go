package v1alpha1

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Volume is a ZFS filesystem or zvol, and its export. Deleting the record
// destroys the data, unless it was imported. Deleting its namespace does so
// only under the reclaim policy Delete.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=zvol,categories=stowage
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.status.placement.owner`
// +kubebuilder:selectablefield:JSONPath=`.spec.importPath`
// +kubebuilder:selectablefield:JSONPath=`.status.datasetID`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Protocol,type=string,JSONPath=`.spec.protocol`
// +kubebuilder:printcolumn:name=Capacity,type=string,JSONPath=`.status.capacity`
// +kubebuilder:printcolumn:name=Owner,type=string,JSONPath=`.status.placement.owner`
// +kubebuilder:printcolumn:name=Claim,type=string,JSONPath=`.spec.claim.name`
// +kubebuilder:printcolumn:name=Domain,type=string,JSONPath=`.status.placement.networkDomain`,priority=1
// +kubebuilder:printcolumn:name=Dataset,type=string,JSONPath=`.status.dataset`,priority=1
// +kubebuilder:printcolumn:name=Backup,type=date,JSONPath=`.status.lastBackup.time`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Stalled,type=string,JSONPath=`.status.conditions[?(@.type=="Stalled")].message`
type Volume struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumeSpec `json:"spec"`
	// +optional
	Status VolumeStatus `json:"status,omitzero"`
}

// The fields by which Volumes can be listed.
const (
	FieldOwner      = "status.placement.owner"
	FieldImportPath = "spec.importPath"
	FieldDatasetID  = "status.datasetID"
)

// KeyField is the entry of a Secret that holds a raw encryption key.
const KeyField = "key"

// Protocol is how a volume is served, and so what kind of dataset it is.
//
// +kubebuilder:validation:Enum=nfs;nvme
type Protocol string

// The protocols.
const (
	// NFS serves a ZFS filesystem to any number of nodes.
	NFS Protocol = "nfs"
	// NVMe serves a zvol to one node at a time, over TCP.
	NVMe Protocol = "nvme"
)

// VolumeSpec describes a volume. Only its size, compression, autoGrow and rollback can change.
//
// +kubebuilder:validation:XValidation:rule="self.protocol == oldSelf.protocol",message="protocol is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.fsType) == has(oldSelf.fsType) && (!has(self.fsType) || self.fsType == oldSelf.fsType)",message="fsType is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.raw) == has(oldSelf.raw) && (!has(self.raw) || self.raw == oldSelf.raw)",message="raw is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.encrypted) == has(oldSelf.encrypted) && (!has(self.encrypted) || self.encrypted == oldSelf.encrypted)",message="encrypted is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.root) == has(oldSelf.root) && (!has(self.root) || self.root == oldSelf.root)",message="root is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.owner) == has(oldSelf.owner) && (!has(self.owner) || self.owner == oldSelf.owner)",message="owner is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.pool) == has(oldSelf.pool) && (!has(self.pool) || self.pool == oldSelf.pool)",message="pool is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.networkDomains) == has(oldSelf.networkDomains) && (!has(self.networkDomains) || self.networkDomains == oldSelf.networkDomains)",message="networkDomains is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.source) == has(oldSelf.source) && (!has(self.source) || self.source == oldSelf.source)",message="source is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.writeLimit) == has(oldSelf.writeLimit) && (!has(self.writeLimit) || quantity(string(self.writeLimit)) == quantity(string(oldSelf.writeLimit)))",message="writeLimit is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.source) || !has(self.writeLimit)",message="only a clone has a writeLimit"
// +kubebuilder:validation:XValidation:rule="has(self.importPath) == has(oldSelf.importPath) && (!has(self.importPath) || self.importPath == oldSelf.importPath)",message="importPath is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.backup) == has(oldSelf.backup) && (!has(self.backup) || self.backup == oldSelf.backup)",message="backup is immutable"
// +kubebuilder:validation:XValidation:rule="!has(self.backup) || !(has(self.source) || has(self.importPath) || has(self.root))",message="a volume that is restored from a backup has no source, importPath or root"
// +kubebuilder:validation:XValidation:rule="has(self.claim) == has(oldSelf.claim) && (!has(self.claim) || self.claim == oldSelf.claim)",message="claim is immutable"
// +kubebuilder:validation:XValidation:rule="!has(self.importPath) || quantity(string(self.size)) == quantity(string(oldSelf.size))",message="an imported volume cannot be expanded"
// +kubebuilder:validation:XValidation:rule="self.protocol == 'nvme' || !(has(self.fsType) || has(self.raw))",message="only an nvme volume has an fsType or is raw"
// +kubebuilder:validation:XValidation:rule="!(has(self.fsType) && has(self.raw) && self.raw)",message="a raw volume has no fsType"
// +kubebuilder:validation:XValidation:rule="self.protocol == 'nfs' || !has(self.root)",message="only an nfs volume has a root owner and mode"
// +kubebuilder:validation:XValidation:rule="!has(self.importPath) || !(has(self.source) || has(self.root) || has(self.compression) || has(self.encrypted))",message="an import is taken as it is, with no source, root, compression or encryption"
// +kubebuilder:validation:XValidation:rule="!has(self.autoGrow) || !(has(self.importPath) || has(self.raw) && self.raw)",message="neither an import nor a raw volume can grow by itself"
type VolumeSpec struct {
	// +kubebuilder:default=nfs
	Protocol Protocol `json:"protocol,omitempty"`
	// Size is a filesystem's quota, or the size of a zvol.
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity('1Mi')) && !quantity(string(self)).isGreaterThan(quantity('1Pi'))",message="must be between 1Mi and 1Pi"
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity(string(oldSelf)))",message="a volume cannot shrink"
	Size resource.Quantity `json:"size"`
	// AutoGrow raises the size when the filesystem fills up.
	AutoGrow *AutoGrow `json:"autoGrow,omitempty"`
	// Rollback is refused while the volume is in use, and ignored in a new record.
	Rollback *Rollback `json:"rollback,omitempty"`
	// FSType is the filesystem on an nvme volume. The default is ext4.
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:Enum=ext4;xfs
	FSType string `json:"fsType,omitempty"`
	// Raw gives Pods an nvme volume as a block device.
	Raw bool `json:"raw,omitempty"`
	// Compression is a ZFS algorithm such as lz4 or zstd-3. The default is the pool's.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^(on|off|lz4|lzjb|zle|gzip(-[1-9])?|zstd(-[1-9]|-1[0-9]|-fast(-([1-9]|[1-9]0|100|500|1000))?)?)$`
	Compression string `json:"compression,omitempty"`
	// Encrypted turns on ZFS's encryption, with a key that is kept in a Secret.
	Encrypted bool `json:"encrypted,omitempty"`
	// Root says who may use an nfs volume's top folder. By default, anyone may.
	Root *RootAccess `json:"root,omitempty"`

	// Owner restricts placement to one StorageNode. A move overrides it, and Pool.
	// +kubebuilder:validation:MaxLength=63
	Owner string `json:"owner,omitempty"`
	// Pool restricts placement to pools with this name or GUID.
	// +kubebuilder:validation:MaxLength=255
	Pool string `json:"pool,omitempty"`
	// NetworkDomains restricts placement to owners that one of them can reach.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	NetworkDomains []Domain `json:"networkDomains,omitempty"`

	// Source makes the volume a clone, on its source's pool.
	Source *VolumeSource `json:"source,omitempty"`
	// Backup is the URL of a backup, of the same namespace, with which the volume starts.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^s3://`
	Backup string `json:"backup,omitempty"`
	// WriteLimit bounds what an nfs clone and its snapshots may add to the blocks
	// that it shares. Only that much counts against its pool. It does not apply
	// to an nvme volume, whose own filesystem could not survive a refused write.
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity('1Mi')) && !quantity(string(self)).isGreaterThan(quantity('1Pi'))",message="must be between 1Mi and 1Pi"
	WriteLimit *resource.Quantity `json:"writeLimit,omitempty"`
	// ImportPath is an existing dataset outside <pool>/csi. Only
	// "stowage volume import" can bring such a record into service.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[A-Za-z][-A-Za-z0-9_.:]*(/[-A-Za-z0-9_.: ]+)+$`
	ImportPath string `json:"importPath,omitempty"`
	// Claim asks for a PersistentVolume, bound to a claim in this namespace.
	Claim *VolumeClaim `json:"claim,omitempty"`
}

// DefaultFSType is the filesystem of an nvme volume that names none.
const DefaultFSType = "ext4"

// RootAccess is the owner and mode of a folder. It is set on the server, since
// a Pod's fsGroup does not apply to NFS.
type RootAccess struct {
	// +kubebuilder:validation:Minimum=0
	UID int32 `json:"uid,omitempty"`
	// +kubebuilder:validation:Minimum=0
	GID int32 `json:"gid,omitempty"`
	// Mode is in octal, such as "2770".
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:Pattern=`^[0-7]{3,4}$`
	Mode string `json:"mode"`
}

// VolumeSource names a record in the same namespace.
//
// +kubebuilder:validation:XValidation:rule="has(self.volume) != has(self.snapshot)",message="name a volume or a snapshot"
type VolumeSource struct {
	// +kubebuilder:validation:MaxLength=253
	Volume string `json:"volume,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	Snapshot string `json:"snapshot,omitempty"`
}

// VolumeClaim is the PersistentVolumeClaim through which Pods use a volume.
type VolumeClaim struct {
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// UID is that of the claim that asked for the volume. Without one, the claim
	// is created with the volume and deleted with it.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=36
	UID types.UID `json:"uid,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	StorageClass string `json:"storageClass,omitempty"`
}

// VolumeStatus says where a volume is, and how far it has come.
//
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.placement) || !has(self.placement) || self.placement == oldSelf.placement || has(self.adoptedBy) != has(oldSelf.adoptedBy) || has(self.adoptedBy) && self.adoptedBy != oldSelf.adoptedBy || has(self.movedBy) && (!has(oldSelf.movedBy) || self.movedBy != oldSelf.movedBy)",message="a placement is immutable, except to a move"
type VolumeStatus struct {
	Placement *Placement `json:"placement,omitempty"`
	// DatasetID is the UID of the record for which the dataset was made. It is set with the placement.
	// +kubebuilder:validation:Type=string
	DatasetID types.UID `json:"datasetID,omitempty"`
	// AdoptedBy is the UID of this record, if its dataset was made for an earlier one.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=36
	AdoptedBy types.UID `json:"adoptedBy,omitempty"`
	// MovedBy is the UID of the VolumeMove that last changed the placement.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=36
	MovedBy types.UID `json:"movedBy,omitempty"`
	// Move is set while the volume is being moved.
	Move *MoveLock `json:"move,omitempty"`
	// Origin is the source as it was found when the volume was placed.
	Origin *Origin `json:"origin,omitempty"`
	// Restore is set once the volume may read the backup in its spec.
	Restore *Restore `json:"restore,omitempty"`
	// LastBackup is the newest backup that has been made of the volume.
	LastBackup *LastBackup `json:"lastBackup,omitempty"`
	// GrantedBytes is the size for which room has been reserved. The agent
	// follows this and not the spec, which anyone may raise.
	GrantedBytes int64 `json:"grantedBytes,omitempty"`
	// FullBytes is what the filesystem held when a node last found it past the threshold of spec.autoGrow.
	FullBytes int64 `json:"fullBytes,omitempty"`
	// RollbackSerial is the highest serial of spec.rollback that has been dealt with.
	RollbackSerial int64           `json:"rollbackSerial,omitempty"`
	Rollback       *RollbackStatus `json:"rollback,omitempty"`
	// Key is the Secret that holds the encryption key.
	Key *corev1.SecretReference `json:"key,omitempty"`
	// Blank is set on an nvme volume until a node first uses it. Only a blank
	// volume is ever formatted.
	Blank bool `json:"blank,omitempty"`

	// Dataset is the full ZFS name. It is set once the volume is exported.
	Dataset     string             `json:"dataset,omitempty"`
	Capacity    *resource.Quantity `json:"capacity,omitempty"`
	Compression string             `json:"compression,omitempty"`
	// ExportPath is what an NFS client mounts.
	ExportPath string `json:"exportPath,omitempty"`
	// NQN is what an NVMe client connects to.
	NQN string `json:"nqn,omitempty"`

	// NetworkDomains are those of the nodes that may use the volume, as its PV is to name them.
	// +listType=atomic
	NetworkDomains []Domain `json:"networkDomains,omitempty"`

	// PersistentVolume is set once the one that spec.claim asks for has been made.
	PersistentVolume string `json:"persistentVolume,omitempty"`
	// Attachments lists the nodes that may be using the volume.
	// +listType=map
	// +listMapKey=name
	Attachments []Attachment `json:"attachments,omitempty"`
	// AdmittedAddresses are those of the attachments when the volume was last exported.
	// +listType=atomic
	AdmittedAddresses []string `json:"admittedAddresses,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Placement is the pool that holds a volume or a snapshot.
type Placement struct {
	// +kubebuilder:validation:MaxLength=63
	Owner string `json:"owner"`
	// +kubebuilder:validation:MaxLength=20
	PoolGUID string `json:"poolGUID"`
	// NetworkDomain is the domain for which the pool was chosen.
	NetworkDomain Domain `json:"networkDomain"`
}

// Origin identifies a volume, or one of its snapshots, by their dataset IDs.
type Origin struct {
	Volume   types.UID `json:"volume"`
	Snapshot types.UID `json:"snapshot,omitempty"`
}

// Attachment is a VolumeAttachment that has been granted.
type Attachment struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// Addresses are those from which the node may connect. If they are not
	// known, an nfs volume admits all of its owner's allowed networks.
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`
}

// Addresses returns those of all attached nodes, sorted.
func (v *Volume) Addresses() (all []string) {
	for _, attachment := range v.Status.Attachments {
		all = append(all, attachment.Addresses...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Imported reports whether the volume's data is somebody else's.
func (v *Volume) Imported() bool { return v.Spec.ImportPath != "" }

// DatasetID names the volume's dataset, export, key and PV for life. It is the
// UID of the record for which the dataset was made.
func (v *Volume) DatasetID() types.UID { return cmp.Or(v.Status.DatasetID, v.UID) }

// Adopted reports whether the volume's dataset was made for an earlier record.
func (v *Volume) Adopted() bool { return v.DatasetID() != v.UID }

// Handle is the volume's Ref with its dataset ID in place of its UID.
func (v *Volume) Handle() Ref { return Ref{Namespace: v.Namespace, Name: v.Name, UID: v.DatasetID()} }

// WriteLimit returns the bytes of the write limit that applies, or zero. A clone that has been moved shares no blocks.
func (v *Volume) WriteLimit() int64 {
	if v.Spec.WriteLimit == nil || v.Spec.Protocol != NFS || v.Status.MovedBy != "" {
		return 0
	}
	return v.Spec.WriteLimit.Value()
}

// Conditions returns the conditions, for reading or changing.
func (v *Volume) Conditions() *[]metav1.Condition { return &v.Status.Conditions }

// VolumeList is a list of Volumes.
//
// +kubebuilder:object:root=true
type VolumeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Volume `json:"items"`
}
