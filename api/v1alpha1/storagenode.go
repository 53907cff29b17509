package v1alpha1

import (
	"net"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MaxReservations bounds the reservations on one pool, and so the size of a
// StorageNode. A reservation lasts only until its volume has been observed.
const MaxReservations = 128

// StorageNode is a logical owner of ZFS pools. It is not tied to a Node: a host
// may be reinstalled, and the owner returns with its pools.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=stowage
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="an owner's name has at most 63 characters"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Domain,type=string,JSONPath=`.spec.networkDomain`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Drain,type=string,JSONPath=`.status.conditions[?(@.type=="Drained")].message`,priority=1
// +kubebuilder:printcolumn:name=NFS,type=string,JSONPath=`.spec.nfs.host`,priority=1
// +kubebuilder:printcolumn:name=NVMe,type=string,JSONPath=`.spec.nvme.host`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type StorageNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StorageNodeSpec `json:"spec"`
	// +optional
	Status StorageNodeStatus `json:"status,omitzero"`
}

// StorageNodeSpec says which pools an owner has, and how clients reach them.
//
// +kubebuilder:validation:XValidation:rule="!has(self.nfs) || has(self.poolMountRoot)",message="nfs needs poolMountRoot"
type StorageNodeSpec struct {
	// AuthoritativePoolGUIDs are the decimal GUIDs of the only pools that the
	// owner's agent may change.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=20
	// +kubebuilder:validation:items:Pattern=`^[1-9][0-9]*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the pools of an owner are immutable; give another pool another StorageNode"
	AuthoritativePoolGUIDs []string `json:"authoritativePoolGUIDs"`
	// NetworkDomain is where the owner is. Volumes are placed for it when they may be.
	NetworkDomain Domain `json:"networkDomain"`
	// ReachableFrom lists the domains whose nodes can reach the endpoints. When
	// empty, that is NetworkDomain alone.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	ReachableFrom []Domain `json:"reachableFrom,omitempty"`
	// PoolMountRoot is the folder at or below which the pool is mounted.
	// +kubebuilder:validation:Pattern=`^/`
	PoolMountRoot string `json:"poolMountRoot,omitempty"`
	// NFS serves filesystems. It is used only by an owner with one pool.
	NFS *NFSEndpoint `json:"nfs,omitempty"`
	// NVMe serves block volumes.
	NVMe *NVMeEndpoint `json:"nvme,omitempty"`
	// OvercommitRatio bounds what a pool promises to volumes and snapshots, as a multiple
	// of its capacity, such as 2 or "1.5". The default is 1.
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).isGreaterThan(quantity('0')) && !quantity(string(self)).isGreaterThan(quantity('1000'))",message="must be above 0 and at most 1000"
	OvercommitRatio *resource.Quantity `json:"overcommitRatio,omitempty"`
	// Unschedulable keeps new volumes away. Those already placed are still served.
	Unschedulable bool `json:"unschedulable,omitempty"`
	// Drain keeps new volumes away too, and moves each of the owner's to another.
	Drain bool `json:"drain,omitempty"`
	// MoveAddress is the HOST:PORT at which other owners fetch the volumes that move
	// away. The default is the host of NVMe, or else of NFS, with the port 4430.
	// +kubebuilder:validation:MaxLength=260
	// +kubebuilder:validation:Pattern=`^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\]):[1-9][0-9]{0,4}$`
	MoveAddress string `json:"moveAddress,omitempty"`
}

// Domain is a value of the node label topology.stowage.dev/network-domain.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
type Domain string

// NFSEndpoint is where clients mount filesystems. A change applies to later mounts.
type NFSEndpoint struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9.:-]+$`
	Host string `json:"host"`
	// +kubebuilder:default=2049
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// AllowedNetworks hold the addresses from which nodes may mount, such as 10.0.0.0/16.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=43
	// +kubebuilder:validation:items:XValidation:rule="isCIDR(self)",message="must be a network such as 10.0.0.0/16"
	AllowedNetworks []string `json:"allowedNetworks"`
}

// NVMeEndpoint is where the NVMe-TCP target listens. A change applies to later connections.
type NVMeEndpoint struct {
	// +kubebuilder:validation:MaxLength=39
	// +kubebuilder:validation:XValidation:rule="isIP(self)",message="must be an IP address of the storage host"
	Host string `json:"host"`
	// +kubebuilder:default=4420
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// StorageNodeStatus holds the agent's last observation, and what has been reserved since.
type StorageNodeStatus struct {
	// Observation is a marker that rises with each sample that the agent
	// publishes. It stands in for a time, so no two clocks are ever compared.
	Observation int64 `json:"observation,omitempty"`
	// BootID is that of the agent's kernel. Owners with the same one share a host.
	BootID string `json:"bootID,omitempty"`
	// PublicKey is the Ed25519 key by which other owners know the agent. Each start makes a new one.
	PublicKey []byte `json:"publicKey,omitempty"`
	// Addresses are all of the host's. Its NFS server answers at each, so nodes keep their Pods from each.
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`
	// +listType=map
	// +listMapKey=guid
	// +kubebuilder:validation:MaxItems=32
	Pools []Pool `json:"pools,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Pool is the ledger of one ZFS pool.
type Pool struct {
	GUID string `json:"guid"`
	// Name is only a label, which an administrator may change.
	Name   string `json:"name,omitempty"`
	Health string `json:"health,omitempty"`
	// Problem says why the pool cannot be used.
	Problem string `json:"problem,omitempty"`
	// FreeBytes is what could still be written when the pool was observed.
	FreeBytes int64 `json:"freeBytes,omitempty"`
	// CapacityBytes is FreeBytes plus what the volumes themselves had written.
	CapacityBytes int64 `json:"capacityBytes,omitempty"`
	// CommittedBytes is the most that the observed volumes and their snapshots can come to occupy.
	CommittedBytes int64 `json:"committedBytes,omitempty"`
	// ZvolBytesPerGi is what a full zvol of 1Gi occupies here, with its metadata and any raidz padding.
	ZvolBytesPerGi int64 `json:"zvolBytesPerGi,omitempty"`
	// Reservations are the promises that those figures do not include yet.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Reservations []Reservation `json:"reservations,omitempty"`
}

// Reservation holds room for a volume to be created at, or to grow to, a size.
type Reservation struct {
	// Volume has the volume's dataset ID as its UID.
	Volume Ref `json:"volume"`
	// SizeBytes is the size at which the volume needs the reservation no more.
	SizeBytes int64 `json:"sizeBytes"`
	// Bytes is the room that is held.
	Bytes int64 `json:"bytes"`
	// ReceivedBytes is the part of Bytes that a restore or a move has already written.
	ReceivedBytes int64 `json:"receivedBytes,omitempty"`
}

// Ref names a Volume or a Snapshot. With a UID, it names no later one of that name.
type Ref struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
}

// RefTo returns the Ref of a record.
func RefTo(record metav1.Object) Ref {
	return Ref{Namespace: record.GetNamespace(), Name: record.GetName(), UID: record.GetUID()}
}

// String returns "namespace/name".
func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// Domains returns the domains from which the owner can be reached.
func (s StorageNodeSpec) Domains() []Domain {
	if len(s.ReachableFrom) == 0 {
		return []Domain{s.NetworkDomain}
	}
	return s.ReachableFrom
}

// MoveEndpoint returns MoveAddress, or its default.
func (s StorageNodeSpec) MoveEndpoint() string {
	const port = "4430"
	switch {
	case s.MoveAddress == "" && s.NVMe != nil:
		return net.JoinHostPort(s.NVMe.Host, port)
	case s.MoveAddress == "" && s.NFS != nil:
		return net.JoinHostPort(s.NFS.Host, port)
	}
	return s.MoveAddress
}

// Pool returns the ledger of the pool with a GUID, or nil.
func (s *StorageNodeStatus) Pool(guid string) *Pool {
	for i := range s.Pools {
		if s.Pools[i].GUID == guid {
			return &s.Pools[i]
		}
	}
	return nil
}

// StorageNodeList is a list of StorageNodes.
//
// +kubebuilder:object:root=true
type StorageNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StorageNode `json:"items"`
}
