// Package storageconfig is the storage document: how an operator wants tasks to be
// run and stored. Its keys follow Funnel's configuration. This package reads
// the document and checks its shape; the planner checks what it means.
package storageconfig

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Document is a whole storage document, with its defaults filled in.
type Document struct {
	// Policy applies to a task that selects no profile.
	Policy
	// Profiles holds the effective policy of each named profile.
	Profiles map[string]Policy `json:"Profiles,omitempty"`
	Server   Server            `json:"Server,omitzero"`
}

// Policy is the part of a Document that a profile can override.
type Policy struct {
	Worker       Worker       `json:"Worker,omitzero"`
	Kubernetes   Kubernetes   `json:"Kubernetes,omitzero"`
	LocalStorage LocalStorage `json:"LocalStorage,omitzero"`
	HTTPStorage  HTTPStorage  `json:"HTTPStorage,omitzero"`
	GenericS3    []GenericS3  `json:"GenericS3,omitempty"`
	GCS          []Buckets    `json:"GCS,omitempty"`
	AzureBlob    []AzureBlob  `json:"AzureBlob,omitempty"`
	DRS          []DRS        `json:"DRS,omitempty"`
	FTP          []FTP        `json:"FTP,omitempty"`
	Cache        Cache        `json:"Cache,omitzero"`
}

// Cache keeps remote inputs for later tasks. Without a Claim or a StorageClass, the settings say where.
type Cache struct {
	Disabled bool `json:"Disabled,omitempty"`
	// Claim names one in the Jobs' namespace that every node can mount. With a StorageClass, it is made if it is missing.
	Claim        string            `json:"Claim,omitempty"`
	StorageClass string            `json:"StorageClass,omitempty"`
	MaxSize      resource.Quantity `json:"MaxSize,omitzero"`
}

// Worker governs staging and uploads.
type Worker struct {
	// WorkDir is where the worker mounts the task's directory, as WorkDir/<taskID>.
	WorkDir string `json:"WorkDir,omitempty"`
	// LeaveWorkDir keeps the task's directory on a volume that outlives the task.
	LeaveWorkDir bool `json:"LeaveWorkDir,omitempty"`
	// RequireOutputs makes an error of whatever is left out of an output, and
	// makes no exception for workflow engines.
	RequireOutputs bool `json:"RequireOutputs,omitempty"`
	// LogTailSize is the number of bytes kept of each stream of each executor.
	LogTailSize          int `json:"LogTailSize"`
	MaxParallelTransfers int `json:"MaxParallelTransfers,omitempty"`
	// TransferRetryWindow is for how long a host may keep failing before its transfers are given up.
	TransferRetryWindow metav1.Duration `json:"TransferRetryWindow,omitzero"`
}

// Layout is a way to group a task's steps into Jobs.
type Layout string

// The layouts. The empty Layout lets the planner choose.
const (
	// LayoutJobs gives staging, each executor and the upload a Job of their own.
	LayoutJobs Layout = "Jobs"
	// LayoutPod runs every step in the worker Job's one Pod.
	LayoutPod Layout = "Pod"
)

// Kubernetes governs a task's Jobs and volumes.
type Kubernetes struct {
	// Namespace is Stowage's own, and JobsNamespace is where tasks run. Each
	// falls back to the one before, and the first to the running process's.
	Namespace     string `json:"Namespace,omitempty"`
	JobsNamespace string `json:"JobsNamespace,omitempty"`
	Layout        Layout `json:"Layout,omitempty"`
	WorkerImage   string `json:"WorkerImage,omitempty"`
	// ServiceAccount is the worker's. Executors have ExecutorServiceAccount.
	ServiceAccount         string              `json:"ServiceAccount,omitempty"`
	ExecutorServiceAccount string              `json:"ExecutorServiceAccount,omitempty"`
	NodeSelector           map[string]string   `json:"NodeSelector,omitempty"`
	Tolerations            []corev1.Toleration `json:"Tolerations,omitempty"`
	Resources              Resources           `json:"Resources,omitzero"`
	// ImagePullSecrets name Secrets in the Jobs' namespace.
	ImagePullSecrets []string `json:"ImagePullSecrets,omitempty"`
	// Queues and Priorities are the LocalQueues and WorkloadPriorityClasses of Kueue that a task
	// may name. The first of each is the default. With none listed, it may name any.
	Queues     []string `json:"Queues,omitempty"`
	Priorities []string `json:"Priorities,omitempty"`
	// Zones holds, for each name that a task may give in resources.zones, the labels of that zone's nodes.
	Zones map[string]map[string]string `json:"Zones,omitempty"`
	// Preemptible applies to the tasks that set resources.preemptible, and NotPreemptible to the others.
	Preemptible    Placement `json:"Preemptible,omitzero"`
	NotPreemptible Placement `json:"NotPreemptible,omitzero"`
	// ForbiddenPathPrefixes are container paths that no task may name.
	ForbiddenPathPrefixes []string `json:"ForbiddenPathPrefixes,omitempty"`

	// Each of these is a Go template of a whole YAML document.
	WorkerTemplate   string `json:"WorkerTemplate,omitempty"`
	ExecutorTemplate string `json:"ExecutorTemplate,omitempty"`
	PVTemplate       string `json:"PVTemplate,omitempty"`
	PVCTemplate      string `json:"PVCTemplate,omitempty"`

	Storage   *Storage  `json:"Storage,omitempty"`
	Retention Retention `json:"Retention,omitzero"`
}

// Placement says on which nodes a Pod may run.
type Placement struct {
	NodeSelector map[string]string   `json:"NodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"Tolerations,omitempty"`
}

// Retention says when, and for how long, a task's storage outlives the task.
type Retention struct {
	// Policy is a payload.RetentionPolicy.
	Policy string          `json:"Policy,omitempty"`
	Expiry metav1.Duration `json:"Expiry,omitzero"`
}

// Dataset gives each task a ZFS volume of its own, with disk_gb as its quota.
type Dataset struct {
	// Name is the name of the volume, as WorkspaceVolume or a mount gives it.
	Name string `json:"Name"`
	// StorageClass is one of Stowage's, and supplies the volume's parameters.
	StorageClass string `json:"StorageClass"`
}

// Resources holds what a task gets when it does not ask, and the most it may ask for.
type Resources struct {
	Defaults Amounts `json:"Defaults,omitzero"`
	Limits   Amounts `json:"Limits,omitzero"`
}

// Amounts is a quantity of each resource; zero means none is set. In the
// document, a RamGb or DiskGb with no unit counts 2^30 bytes.
type Amounts struct {
	Cpus   resource.Quantity `json:"Cpus,omitzero"`
	RAMGb  resource.Quantity `json:"RamGb,omitzero"`
	DiskGb resource.Quantity `json:"DiskGb,omitzero"`
	// Timeout is for how long each executor may run.
	Timeout metav1.Duration `json:"Timeout,omitzero"`
}

// Storage names a task's volumes with native Kubernetes objects.
type Storage struct {
	WorkspaceVolume   string               `json:"WorkspaceVolume,omitempty"`
	WorkerContainer   string               `json:"WorkerContainer,omitempty"`
	ExecutorContainer string               `json:"ExecutorContainer,omitempty"`
	Volumes           []corev1.Volume      `json:"volumes,omitempty"`
	VolumeMounts      []corev1.VolumeMount `json:"volumeMounts,omitempty"`
	// The templates stay JSON, since a string in them may be a Go template
	// where the typed object needs a quantity.
	VolumeClaimTemplates      []json.RawMessage `json:"volumeClaimTemplates,omitempty"`
	PersistentVolumeTemplates []json.RawMessage `json:"persistentVolumeTemplates,omitempty"`

	Datasets []Dataset `json:"Datasets,omitempty"`
	// AllowedSnapshots are the names, or patterns, of the Snapshots that a task may clone.
	AllowedSnapshots []string `json:"AllowedSnapshots,omitempty"`
}

// TaskAccess says whose tasks a user of the TES server may see and cancel.
type TaskAccess string

// The kinds of TaskAccess.
const (
	AccessAll          TaskAccess = "All"
	AccessOwner        TaskAccess = "Owner"
	AccessOwnerOrAdmin TaskAccess = "OwnerOrAdmin"
)

// Server says who may use the TES server.
type Server struct {
	ServiceName string            `json:"ServiceName,omitempty"`
	BasicAuth   []BasicCredential `json:"BasicAuth,omitempty"`
	OidcAuth    *OidcAuth         `json:"OidcAuth,omitempty"`
	TaskAccess  TaskAccess        `json:"TaskAccess,omitempty"`
	// Tenants, if there are any, are the only ones but admins who may submit tasks.
	Tenants []Tenant `json:"Tenants,omitempty"`
}

// Tenant binds people to the profiles that they may use.
type Tenant struct {
	// Users are those of BasicAuth. Subjects and Groups are those of OIDC tokens.
	Users    []string `json:"Users,omitempty"`
	Subjects []string `json:"Subjects,omitempty"`
	Groups   []string `json:"Groups,omitempty"`
	// Profiles begins with the default.
	Profiles []string `json:"Profiles"`
}

// HasAuth reports whether callers must say who they are.
func (s Server) HasAuth() bool { return len(s.BasicAuth) > 0 || s.OidcAuth != nil }

// BasicCredential is a user with either a Password or a PasswordFile.
type BasicCredential struct {
	User         string `json:"User"`
	Password     string `json:"Password,omitempty"`
	PasswordFile string `json:"PasswordFile,omitempty"`
	Admin        bool   `json:"Admin,omitempty"`
}

// OidcAuth accepts bearer tokens from one OpenID Connect issuer.
type OidcAuth struct {
	// ServiceConfigURL is the issuer, or its discovery document.
	ServiceConfigURL string `json:"ServiceConfigURL"`
	RequireAudience  string `json:"RequireAudience"`
	RequireScope     string `json:"RequireScope,omitempty"`
	// GroupsClaim is the claim that lists a token's groups. The default is "groups".
	GroupsClaim string `json:"GroupsClaim,omitempty"`
	// Admins are token subjects.
	Admins []string `json:"Admins,omitempty"`
}
