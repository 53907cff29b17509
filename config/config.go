// Package config loads Stowage's configuration and keeps it current. Flat
// settings and one storage document come from layers, lowest first: compiled
// defaults, the ConfigMaps stowage-defaults and stowage-configs, Temporal's
// environment variables, and the command line. A layer is taken whole or not
// at all, and a Config never changes once it has been handed out.
package config

import (
	"cmp"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// The ConfigMaps, in the installation's namespace. Neither has to exist.
const (
	// DefaultsConfigMap is written by Helm.
	DefaultsConfigMap = "stowage-defaults"
	// OverridesConfigMap is the operator's, and wins over DefaultsConfigMap.
	OverridesConfigMap = "stowage-configs"
)

// Config is the whole configuration at one moment. It is shared: do not change it.
type Config struct {
	Settings
	// Namespace is the Kubernetes namespace of the installation.
	Namespace string
	Document  storageconfig.Document
}

// JobsNamespaces lists every namespace in which a task may have objects.
func (c *Config) JobsNamespaces() []string {
	fallback := cmp.Or(c.Service.JobsNamespace, c.Namespace)
	namespaces := append([]string{plan.JobsNamespace(c.Document.Policy, fallback)}, c.Service.OtherJobsNamespaces...)
	for _, profile := range c.Document.Profiles {
		namespaces = append(namespaces, plan.JobsNamespace(profile, fallback))
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// PlanRequest returns the request for a task's plan under this configuration. It lacks what only a running process knows.
func (c *Config) PlanRequest(id api.TaskID, task tes.Task) plan.Request {
	return plan.Request{
		ID: id, Task: task, Document: c.Document, Namespace: c.Namespace, JobsNamespace: c.Service.JobsNamespace,
		Archive:         plan.Archive{Archive: c.Archive.Archive, CredentialsSecret: c.Archive.CredentialsSecret, Claim: c.Archive.Claim, MaxLogBytes: c.Archive.MaxLogSize},
		Cache:           storageconfig.Cache{Claim: c.Cache.Claim, StorageClass: c.Cache.StorageClass, MaxSize: *resource.NewQuantity(c.Cache.MaxSize, resource.BinarySI)},
		AllowedNetworks: c.Service.AllowedNetworks, DeniedNetworks: c.Service.DeniedNetworks, ExcludedNodes: c.Service.ExcludedNodes,
	}
}

// Settings holds the flat keys. The table in keys.go explains each of them.
type Settings struct {
	Log                 Log
	Kubernetes          Kubernetes
	Service             Service
	Cache               Cache
	Archive             Archive
	Sweep               Sweep
	VolumeSets          VolumeSets
	Volumes             Volumes
	Health              Health
	Server              Server
	Temporal            Temporal
	AdmissionController AdmissionController
}

// Log governs a process's own log.
type Log struct {
	Level slog.Level
	// Format is "text" or "json".
	Format string
}

// Kubernetes bounds the rate of calls to the API server.
type Kubernetes struct {
	QPS   float32
	Burst int
}

// Service governs how tasks are run. A timeout of zero means none.
type Service struct {
	PolicyGroup            string
	EnableConfigHotRefresh bool
	VolumeBindTimeout      time.Duration
	ScheduleTimeout        time.Duration
	ImagePullTimeout       time.Duration
	MountTimeout           time.Duration
	QuotaTimeout           time.Duration
	StopTimeout            time.Duration
	MaxRetries             int
	AllowedNetworks        protocol.Networks
	DeniedNetworks         protocol.Networks
	ExcludedNodes          []labels.Set
	// JobsNamespace is empty for the installation's own.
	JobsNamespace string
	// OtherJobsNamespaces are searched for tasks, beside those that the storage document names.
	OtherJobsNamespaces []string
}

// Cache is the input cache of each policy that names none.
type Cache struct {
	Claim, StorageClass string
	MaxSize             int64
}

// Archive is where logs, records and the inputs of large tasks are kept.
type Archive struct {
	api.Archive
	// CredentialsSecret and Claim are how a task's worker reaches it.
	CredentialsSecret, Claim string
	MaxLogSize               int64
	Expiry                   time.Duration
}

// Sweep governs the search for orphans.
type Sweep struct {
	Interval time.Duration
	Grace    time.Duration
}

// VolumeSets governs the VolumeSet controller.
type VolumeSets struct {
	Enabled bool
}

// Volumes governs ZFS volumes.
type Volumes struct {
	Enabled           bool
	InventoryInterval time.Duration
	OfflineAfter      time.Duration
	// KeyNamespace is empty for the installation's own.
	KeyNamespace string
	// FormerKeyNamespaces has commas between its names.
	FormerKeyNamespaces string
}

// Health governs probes and metrics.
type Health struct {
	CheckInterval time.Duration
	Listen        string
}

// Server governs the TES server.
type Server struct {
	Listen               string
	TLSCertFile          string
	TLSKeyFile           string
	AllowUnauthenticated bool
	MaxBodyBytes         int64
	RequestsPerSecond    float32
	RequestTimeout       time.Duration
}

// Temporal says how to reach Temporal.
type Temporal struct {
	Address        string
	Namespace      string
	UIURL          string
	TLS            TemporalTLS
	APIKeyFile     string
	PayloadKeysDir string

	// apiKey is unexported so that no encoder can write it out.
	apiKey string
}

// TemporalTLS secures the connection to Temporal.
type TemporalTLS struct {
	Enabled    bool
	CAFile     string
	CertFile   string
	KeyFile    string
	ServerName string
}

// AdmissionController governs the admission webhook.
type AdmissionController struct {
	Listen  string
	CertDir string

	ProcessNamespaces Patterns
	BypassNamespaces  Patterns

	BypassAuth       bool
	TrustControllers bool
	SystemUsers      Patterns
	ExternalUsers    Patterns
	ExternalGroups   Patterns
}

// Patterns is a list of regular expressions.
type Patterns []*regexp.Regexp

// Match reports whether any of the patterns matches the name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) })
}
