package csi

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedstoragev1 "k8s.io/client-go/kubernetes/typed/storage/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

// usageTimeout keeps a silent API server from holding up kubelet's statistics.
const usageTimeout = 5 * time.Second

// Records answers a node's plugin from the API server.
type Records struct {
	Node        string
	Client      *records.Client
	Attachments typedstoragev1.VolumeAttachmentInterface
	Firewall    *Firewall
}

// Lookup implements Volumes. It names no server that the node's Pods could reach.
func (r Records) Lookup(ctx context.Context, handle string) (Volume, error) {
	if err := r.Firewall.Update(ctx); err != nil {
		return Volume{}, err
	}
	return r.locate(ctx, handle)
}

// Reconnecting implements Volumes.
func (r Records) Reconnecting(ctx context.Context, name string) error {
	attachment, err := r.Attachments.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		_, err = r.locate(ctx, attachment.Annotations[api.AnnotationVolume])
	}
	return err
}

// locate says where a volume is served, and tells its driver from where this node gets there.
func (r Records) locate(ctx context.Context, handle string) (Volume, error) {
	volume, err := r.volume(ctx, handle)
	if err != nil || volume.Status.Dataset == "" {
		return Volume{}, err
	}
	status := volume.Status
	owner, err := r.Client.StorageNodes().Get(ctx, status.Placement.Owner, metav1.GetOptions{})
	if err != nil {
		return Volume{}, err
	}
	switch nfs, nvme := owner.Spec.NFS, owner.Spec.NVMe; {
	case volume.Spec.Protocol == v1alpha1.NFS && nfs != nil:
		return Volume{NFS: &NFSEndpoint{Server: nfs.Host, Port: int(nfs.Port), Path: status.ExportPath}}, r.addAddresses(ctx, volume, nfs.Host)
	case volume.Spec.Protocol == v1alpha1.NVMe && nvme != nil:
		endpoint := &NVMeEndpoint{Address: nvme.Host, Port: int(nvme.Port), NQN: status.NQN}
		return Volume{NVMe: endpoint, New: status.Blank, Imported: volume.Imported()}, r.addAddresses(ctx, volume, nvme.Host)
	}
	return Volume{}, fmt.Errorf("its owner %s has no %s endpoint", owner.Name, volume.Spec.Protocol)
}

// MarkFormatted implements Volumes.
func (r Records) MarkFormatted(ctx context.Context, handle string) error {
	volume, err := r.volume(ctx, handle)
	if err != nil {
		return err
	}
	return r.edit(ctx, volume, func(status *v1alpha1.VolumeStatus) { status.Blank = false })
}

// NoteUsage implements Volumes. It tells the driver of a volume that is due to grow by itself.
func (r Records) NoteUsage(ctx context.Context, handle string, used, total int64) error {
	if used*100 < total*v1alpha1.MinThreshold {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	volume, err := r.volume(ctx, handle)
	if err != nil || volume.Spec.AutoGrow == nil || volume.Spec.AutoGrow.Limit.CmpInt64(volume.Status.GrantedBytes) <= 0 {
		return err
	}
	if used*100 < total*volume.Spec.AutoGrow.Threshold() {
		used = 0
	}
	return r.edit(ctx, volume, func(status *v1alpha1.VolumeStatus) { status.FullBytes = used })
}

// Metadata implements Volumes.
func (r Records) Metadata(ctx context.Context, name string) (map[string]string, error) {
	attachment, err := k8s.Optional(r.Attachments.Get(ctx, name, metav1.GetOptions{}))
	if attachment == nil || records.Deleting(attachment) {
		return nil, err
	}
	return attachment.Status.AttachmentMetadata, nil
}

func (r Records) volume(ctx context.Context, handle string) (*v1alpha1.Volume, error) {
	ref, err := api.ParseVolumeHandle(handle)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	volume, err := r.Client.VolumeByHandle(ctx, ref)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	return volume, err
}

func (r Records) edit(ctx context.Context, volume *v1alpha1.Volume, change func(*v1alpha1.VolumeStatus)) error {
	_, err := records.UpdateStatus(ctx, r.Client.Volumes(volume.Namespace), v1alpha1.RefTo(volume), func(volume *v1alpha1.Volume) error {
		change(&volume.Status)
		return nil
	})
	return err
}

// addAddresses tells a volume's driver from where this node reaches server, if its Node does not
// list that address, as on a network just for storage. A mount fails until the driver has acted, and kubelet tries again.
func (r Records) addAddresses(ctx context.Context, volume *v1alpha1.Volume, server string) error {
	own := func(at v1alpha1.Attachment) bool { return at.Node == r.Node && len(at.Addresses) > 0 }
	for _, source := range sourcesFor(ctx, server) {
		lacks := func(at v1alpha1.Attachment) bool { return own(at) && !slices.Contains(at.Addresses, source.String()) }
		if !slices.ContainsFunc(volume.Status.Attachments, lacks) {
			continue
		}
		if err := r.edit(ctx, volume, func(status *v1alpha1.VolumeStatus) {
			if i := slices.IndexFunc(status.Attachments, lacks); i >= 0 {
				status.Attachments[i].Addresses = append(status.Attachments[i].Addresses, source.String())
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// sourcesFor returns the addresses from which this node would reach a host. It sends nothing
// to that host. One that cannot be found or reached has none, and the mount then says why.
func sourcesFor(ctx context.Context, host string) (sources []netip.Addr) {
	targets, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, target := range targets {
		if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(target.Unmap(), defaultNFSPort))); err == nil {
			sources = append(sources, netip.MustParseAddrPort(conn.LocalAddr().String()).Addr())
			conn.Close()
		}
	}
	return sources
}
