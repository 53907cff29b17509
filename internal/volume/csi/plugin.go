// Package csi is the node plugin through which Pods reach ZFS volumes, over NFS
// or NVMe-TCP.
//
// It has no controller service and no sidecars. A PV names only its volume, and
// the endpoint is looked up at each staging, so a changed endpoint applies to
// later mounts. Unstaging needs no lookup: it must work when the volume's
// record, or the API server, has gone.
package csi

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	mount "k8s.io/mount-utils"
	"k8s.io/utils/exec"

	"github.com/stowage-dev/stowage/api"
)

// ErrNotFound is what Volumes wraps when a volume does not exist. kubelet shows
// any error in an Event on the Pod, and tries again.
var ErrNotFound = errors.New("no such volume")

// Volumes is the plugin's view of the volumes' records. An id is a PV's volumeHandle.
type Volumes interface {
	// Lookup says where a volume is served now. It must not answer from a cache,
	// where New might be out of date.
	Lookup(ctx context.Context, id string) (Volume, error)
	// MarkFormatted makes New false for good. No Pod gets a new block volume
	// until this has succeeded, even one that uses it raw.
	MarkFormatted(ctx context.Context, id string) error
	// NoteUsage is told how full a mounted filesystem is, each time that kubelet asks.
	NoteUsage(ctx context.Context, id string, used, total int64) error
	// Metadata returns that of a VolumeAttachment, and nil for one that is gone or going.
	Metadata(ctx context.Context, attachment string) (map[string]string, error)
	// Reconnecting asks that an attachment be admitted from the node's present address.
	Reconnecting(ctx context.Context, attachment string) error
}

// Volume is how to reach a volume. Exactly one endpoint is set.
type Volume struct {
	NFS  *NFSEndpoint
	NVMe *NVMeEndpoint
	// New is set on a block volume that has never held data: one that is not a
	// clone or an import, and has not been marked as formatted.
	New bool
	// Imported is set on a volume whose filesystem is not Stowage's to grow.
	Imported bool
}

// NFSEndpoint is an NFS 4.2 export.
type NFSEndpoint struct {
	// Server is a host name or an IP address.
	Server string
	// Port is 2049 when zero.
	Port int
	Path string
}

// NVMeEndpoint is an NVMe-TCP subsystem with one namespace.
type NVMeEndpoint struct {
	// Address is a host name or an IP address.
	Address string
	// Port is 4420 when zero.
	Port int
	NQN  string
}

// Options configure a Plugin.
type Options struct {
	// Node is the Kubernetes node's name.
	Node string
	// NetworkDomain says which storage the node can reach, never which owner has it.
	NetworkDomain string
	Volumes       Volumes
	// KubeletDir must be the same path for the plugin as for kubelet.
	KubeletDir string
	Logger     *slog.Logger
}

// Plugin implements CSI's identity and node services.
type Plugin struct {
	spec.UnimplementedIdentityServer
	spec.UnimplementedNodeServer

	options    Options
	mounter    *mount.SafeFormatAndMount
	registered atomic.Bool
	// inFlight holds the ID of each volume that is being staged, unstaged or
	// expanded, and each path that is being published or unpublished.
	inFlight sync.Map
}

// New returns a Plugin that is ready to Serve.
func New(options Options) *Plugin {
	return &Plugin{options: options, mounter: mount.NewSafeFormatAndMount(mount.NewWithoutSystemd(""), exec.New())}
}

// dir holds the plugin's socket and its notes.
func (p *Plugin) dir() string { return filepath.Join(p.options.KubeletDir, "plugins", api.Driver) }
