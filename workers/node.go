package workers

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/csi"
)

// Node says where a node plugin runs.
type Node struct {
	Name string
	// NetworkDomain defaults to the Node's label.
	NetworkDomain string
	KubeletDir    string
}

// NodePool returns the Service that is a node's CSI plugin. It needs no Temporal.
func NodePool(node Node) Service {
	return func(ctx context.Context, p *Process, ready func()) error {
		custom, err := records.New(p.Config.RESTConfig())
		if err != nil {
			return err
		}
		if node.NetworkDomain == "" {
			if node.NetworkDomain, err = p.labelledDomain(ctx, node.Name); err != nil {
				return err
			}
		}
		plugin := csi.New(csi.Options{
			Node: node.Name, NetworkDomain: node.NetworkDomain, KubeletDir: node.KubeletDir,
			Volumes: endpoints{custom}, Logger: p.Logger,
		})
		go func() {
			registered := func(context.Context) (bool, error) { return plugin.Ready(), nil }
			if wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, registered) == nil {
				ready()
			}
		}()
		return plugin.Serve(ctx)
	}
}

func (p *Process) labelledDomain(ctx context.Context, name string) (string, error) {
	node, err := p.Kubernetes.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("read the network domain of node %s: %w", name, err)
	}
	if node.Labels[api.LabelNetworkDomain] == "" {
		return "", fmt.Errorf("node %s has no label %s; add it, or pass --network-domain", name, api.LabelNetworkDomain)
	}
	return node.Labels[api.LabelNetworkDomain], nil
}

// endpoints answers the plugin from the records as they are now.
type endpoints struct{ records *records.Client }

func (e endpoints) Lookup(ctx context.Context, handle string) (csi.Volume, error) {
	ref, err := api.ParseVolumeHandle(handle)
	if err != nil {
		return csi.Volume{}, fmt.Errorf("%w: %w", csi.ErrNotFound, err)
	}
	volume, err := e.records.VolumeByHandle(ctx, ref)
	if apierrors.IsNotFound(err) {
		return csi.Volume{}, fmt.Errorf("%w: %w", csi.ErrNotFound, err)
	}
	if err != nil || volume.Status.Dataset == "" {
		return csi.Volume{}, err
	}
	status := volume.Status
	owner, err := e.records.StorageNodes().Get(ctx, status.Placement.Owner, metav1.GetOptions{})
	if err != nil {
		return csi.Volume{}, err
	}
	switch nfs, nvme := owner.Spec.NFS, owner.Spec.NVMe; {
	case volume.Spec.Protocol == v1alpha1.NFS && nfs != nil:
		return csi.Volume{NFS: &csi.NFSEndpoint{Server: nfs.Host, Port: int(nfs.Port), Path: status.ExportPath}}, nil
	case volume.Spec.Protocol == v1alpha1.NVMe && nvme != nil:
		return csi.Volume{NVMe: &csi.NVMeEndpoint{Address: nvme.Host, Port: int(nvme.Port), NQN: status.NQN}, New: status.Blank, Imported: volume.Imported()}, nil
	}
	return csi.Volume{}, fmt.Errorf("its owner %s has no %s endpoint", owner.Name, volume.Spec.Protocol)
}

func (e endpoints) MarkFormatted(ctx context.Context, handle string) error {
	ref, err := api.ParseVolumeHandle(handle)
	if err != nil {
		return err
	}
	volume, err := e.records.VolumeByHandle(ctx, ref)
	if err != nil {
		return err
	}
	_, err = records.UpdateStatus(ctx, e.records.Volumes(volume.Namespace), v1alpha1.RefTo(volume), func(volume *v1alpha1.Volume) error {
		volume.Status.Blank = false
		return nil
	})
	return err
}
