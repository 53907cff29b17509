package api

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// The pools that run on storage hosts and on the nodes that mount from them.
const (
	// PoolStorage is the agent of one owner. Its queue is StorageQueue.
	PoolStorage Pool = "storage"
	// PoolNode is the CSI node plugin. It serves kubelet, and has no queue.
	PoolNode Pool = "node"
)

// StorageQueue returns the task queue of an owner's agent.
func StorageQueue(owner string) string { return PoolStorage.Queue() + "/" + owner }

// The drivers. Each takes the Ref of a record, with no UID, and runs for as long as
// that record has work due. The cluster pool starts them, and they answer QueryStatus.
const (
	WorkflowVolume   = "Volume"
	WorkflowSnapshot = "Snapshot"
)

// The requests that a client starts. Those that change a record wait for its driver, and answer QueryStatus.
const (
	// WorkflowCreateVolume takes a VolumeRequest and returns the Volume. With a
	// source, it is a clone or a restore, and with a dataset ID an adoption.
	WorkflowCreateVolume = "CreateVolume"
	// WorkflowImportVolume takes a VolumeRequest and returns the Volume.
	WorkflowImportVolume = "ImportVolume"
	// WorkflowExpandVolume takes a Growth and returns the Volume.
	WorkflowExpandVolume = "ExpandVolume"
	// WorkflowModifyVolume takes a Modification.
	WorkflowModifyVolume = "ModifyVolume"
	// WorkflowDeleteVolume takes a Deletion. For an import, it is de-adoption.
	WorkflowDeleteVolume = "DeleteVolume"
	// WorkflowCreateSnapshot takes a SnapshotRequest and returns the Snapshot.
	WorkflowCreateSnapshot = "CreateSnapshot"
	// WorkflowDeleteSnapshot takes a Deletion.
	WorkflowDeleteSnapshot = "DeleteSnapshot"
	// WorkflowListVolumes takes a RecordQuery and returns a VolumeList.
	WorkflowListVolumes = "ListVolumes"
	// WorkflowListSnapshots takes a RecordQuery and returns a SnapshotList.
	WorkflowListSnapshots = "ListSnapshots"
	// WorkflowListRetained takes the dataset ID after which to start, or "", and returns a RetainedList.
	WorkflowListRetained = "ListRetained"
)

// The names, labels and annotations of volumes in Kubernetes.
const (
	// Driver is the CSI driver, and the provisioner of a StorageClass.
	Driver = "zfs.stowage.dev"
	// LabelNetworkDomain is the topology key. It says what a node can reach.
	LabelNetworkDomain = "topology.stowage.dev/network-domain"
	// AnnotationMaker holds the VolumeRequest.Maker that a record was made for.
	AnnotationMaker = "stowage.dev/maker"
	// AnnotationRefuseIfFull marks a Volume that fails, and does not wait, if no pool has room for it.
	AnnotationRefuseIfFull = "stowage.dev/refuse-if-full"
	// AnnotationVolume holds a VolumeHandle, on what was made or granted for that volume.
	AnnotationVolume = "stowage.dev/volume"
	// AnnotationAddresses holds the addresses at which a VolumeAttachment's node is admitted, with spaces between them.
	AnnotationAddresses = "stowage.dev/addresses"
	// AnnotationDatasetID holds the dataset ID of a record or a claim. A backup keeps it, as it
	// does not keep a status or a UID, so what is restored can find its own data.
	AnnotationDatasetID = "stowage.dev/dataset-id"
	// LabelDeletedKey holds a pool's GUID, on the key of a deleted volume whose dataset is still in that pool.
	LabelDeletedKey = "stowage.dev/deleted-key"
	// LabelPendingKey marks a key's Secret that no dataset has been given yet.
	LabelPendingKey = "stowage.dev/pending-key"
	// VolumeFinalizer keeps a record, a PV or an attachment until the storage host has let go.
	VolumeFinalizer = "stowage.dev/volume"
)

// VolumeDriverID returns the ID of a volume's WorkflowVolume.
func VolumeDriverID(volume v1alpha1.Ref) string { return "volume/" + volume.String() }

// SnapshotDriverID returns the ID of a snapshot's WorkflowSnapshot.
func SnapshotDriverID(snapshot v1alpha1.Ref) string { return "snapshot/" + snapshot.String() }

// VolumeWorkflowID returns the ID of a request, such as "create", about a volume.
func VolumeWorkflowID(volume v1alpha1.Ref, operation string) string {
	return VolumeDriverID(volume) + "/" + operation
}

// SnapshotWorkflowID returns the ID of a request about a snapshot.
func SnapshotWorkflowID(snapshot v1alpha1.Ref, operation string) string {
	return SnapshotDriverID(snapshot) + "/" + operation
}

// ProvisionedVolume names the Volume that is provisioned for a claim.
func ProvisionedVolume(claim v1alpha1.Ref) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: claim.Namespace, Name: "pvc-" + string(claim.UID)}
}

// VolumeHandle returns what a PV calls the volume with this Handle.
func VolumeHandle(volume v1alpha1.Ref) string { return volume.String() + "/" + string(volume.UID) }

// ParseVolumeHandle is the reverse of VolumeHandle.
func ParseVolumeHandle(handle string) (v1alpha1.Ref, error) {
	parts := strings.Split(handle, "/")
	if len(parts) != 3 || parts[0] == "" || parts[1] == "" || parts[2] == "" {
		return v1alpha1.Ref{}, Permanentf("the volume handle %q must be NAMESPACE/NAME/UID of a Volume", handle)
	}
	return v1alpha1.Ref{Namespace: parts[0], Name: parts[1], UID: types.UID(parts[2])}, nil
}

// VolumeRequest asks for a volume.
type VolumeRequest struct {
	// Ref names the record to create. With a UID, it names one that exists,
	// which is brought into service and never deleted; Spec is then ignored.
	Ref  v1alpha1.Ref        `json:"ref"`
	Spec v1alpha1.VolumeSpec `json:"spec,omitzero"`
	// Adopt is the ID of a retained dataset, which the volume takes in place of a new one.
	// That fills the protocol and the size, and the filesystem if the dataset records one.
	Adopt types.UID `json:"adopt,omitempty"`
	// Class is a StorageClass whose parameters fill what Spec leaves empty. A
	// source then fills the protocol, the filesystem and the size.
	Class string `json:"class,omitempty"`
	// Labels go on the record. LabelTaskID and LabelInstallation also mark the dataset.
	Labels map[string]string `json:"labels,omitempty"`
	// Maker is the proof that a record of this name came from this request. It
	// defaults to the workflow's run.
	Maker string `json:"maker,omitempty"`
	// Patient waits for room, with CauseClaim, rather than be refused for lack of it.
	Patient bool `json:"patient,omitempty"`
	// From is the URL of a file or a directory with which to fill the volume, as a task of Profile would fetch it.
	// The volume needs a claim, in the namespace of that profile's tasks.
	From    string `json:"from,omitempty"`
	Profile string `json:"profile,omitempty"`
}

// SnapshotRequest asks for a snapshot. Its fields are like a VolumeRequest's.
type SnapshotRequest struct {
	Ref    v1alpha1.Ref          `json:"ref"`
	Spec   v1alpha1.SnapshotSpec `json:"spec,omitzero"`
	Adopt  types.UID             `json:"adopt,omitempty"`
	Labels map[string]string     `json:"labels,omitempty"`
	Maker  string                `json:"maker,omitempty"`
}

// Growth asks for a volume to be larger.
type Growth struct {
	Volume  v1alpha1.Ref `json:"volume"`
	Bytes   int64        `json:"bytes"`
	Patient bool         `json:"patient,omitempty"`
}

// WorkflowID returns the ID of the growth's WorkflowExpandVolume.
func (g Growth) WorkflowID() string {
	return VolumeWorkflowID(g.Volume, fmt.Sprint("expand/", g.Bytes))
}

// Modification asks for a volume to take the attributes in its spec.
type Modification struct {
	Volume v1alpha1.Ref `json:"volume"`
	// AttributesClass is a VolumeAttributesClass to write into the spec first.
	AttributesClass string `json:"attributesClass,omitempty"`
	// Compression is written into the spec first, if there is no class.
	Compression string `json:"compression,omitempty"`
}

// Deletion asks for a volume or a snapshot to be deleted.
type Deletion struct {
	Ref v1alpha1.Ref `json:"ref"`
	// Maker, if set, leaves alone a record that was made for anyone else.
	Maker string `json:"maker,omitempty"`
	// Strict refuses a record that is absent or in use, where the default is to
	// accept the one and wait for the other.
	Strict bool `json:"strict,omitempty"`
}

// RecordQuery asks for a page of a namespace's records, or for the one with a name.
type RecordQuery struct {
	// Namespace is empty for all of them.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Continue  string `json:"continue,omitempty"`
}

// PersistentVolumeSpec returns the parts of a PV that follow from an exported
// volume: its source, node affinity, capacity, mode and usual access mode. It
// holds no endpoint, which may change while a PV's source cannot.
func PersistentVolumeSpec(volume *v1alpha1.Volume) corev1.PersistentVolumeSpec {
	mode, access := corev1.PersistentVolumeFilesystem, corev1.ReadWriteMany
	if volume.Spec.Protocol == v1alpha1.NVMe {
		access = corev1.ReadWriteOnce
	}
	if volume.Spec.Raw {
		mode = corev1.PersistentVolumeBlock
	}
	// Kubelet gives a volume's files to a Pod's fsGroup only if the PV has a type,
	// and an import's files must keep their owners.
	var fsType string
	if volume.Spec.Protocol == v1alpha1.NVMe && !volume.Spec.Raw && !volume.Imported() {
		fsType = cmp.Or(volume.Spec.FSType, v1alpha1.DefaultFSType)
	}
	domains := []string{string(volume.Status.Placement.NetworkDomain)}
	for _, domain := range volume.Status.NetworkDomains {
		if domain != volume.Status.Placement.NetworkDomain {
			domains = append(domains, string(domain))
		}
	}
	return corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: Driver, VolumeHandle: VolumeHandle(volume.Handle()), FSType: fsType,
		}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{
				Key: LabelNetworkDomain, Operator: corev1.NodeSelectorOpIn, Values: domains,
			}},
		}}}},
		Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *volume.Status.Capacity},
		VolumeMode:                    &mode,
		AccessModes:                   []corev1.PersistentVolumeAccessMode{access},
		PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
	}
}
