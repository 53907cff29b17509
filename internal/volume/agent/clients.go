package agent

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// This file works out who may reach a volume, and who must wait.

// offer adds to a volume and its dataset the secrets of its attachments.
func (a *Agent) offer(ctx context.Context, volume *v1alpha1.Volume, dataset zfs.Dataset) (offer, error) {
	o := offer{volume: volume, dataset: dataset}
	if volume.Spec.Protocol != v1alpha1.NVMe {
		return o, nil
	}
	for _, granted := range volume.Status.Attachments {
		attachment, err := k8s.Optional(a.kube.StorageV1().VolumeAttachments().Get(ctx, granted.Name, metav1.GetOptions{}))
		if err != nil {
			return o, fmt.Errorf("read the attachment of %s to node %s: %w", v1alpha1.RefTo(volume), granted.Node, err)
		}
		if attachment != nil {
			o.hosts = append(o.hosts, export.HostNQNOf(granted.Node, attachment.Status.AttachmentMetadata))
		}
	}
	return o, nil
}

// clients returns those who may mount an nfs volume.
func (e exports) clients(volume *v1alpha1.Volume) []netip.Prefix {
	if slices.ContainsFunc(volume.Status.Attachments, func(at v1alpha1.Attachment) bool { return len(at.Addresses) == 0 }) {
		return e.networks
	}
	return slices.DeleteFunc(nodesOf(volume), func(node netip.Prefix) bool { return !slices.ContainsFunc(e.networks, node.Overlaps) })
}

// nodesOf returns each address of the nodes that have a volume attached.
func nodesOf(volume *v1alpha1.Volume) (nodes []netip.Prefix) {
	for _, text := range volume.Addresses() {
		if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
			nodes = append(nodes, netip.PrefixFrom(address, address.BitLen()))
		}
	}
	return nodes
}

// missingTargets reports whether any of volumes is attached over NVMe, and has no target. It also returns their nodes.
func (e exports) missingTargets(volumes []v1alpha1.Volume) (nodes []netip.Prefix, missing bool) {
	for _, volume := range volumes {
		attached := volume.Spec.Protocol == v1alpha1.NVMe && volume.Status.Dataset != "" && len(volume.Status.Attachments) > 0
		if attached && !e.nvme.Published(string(volume.DatasetID())) {
			nodes, missing = append(nodes, nodesOf(&volume)...), true
		}
	}
	return nodes, missing
}

// guardPort comes before an operation opens the NVMe port. If the target was reset since the
// last round, other volumes' nodes are trying that port, and must wait for a rebuild.
func (a *Agent) guardPort(ctx context.Context, h host) error {
	if h.exports.nvme.Published("*") {
		return nil
	}
	volumes, err := a.ownVolumes(ctx)
	nodes, missing := h.exports.missingTargets(volumes)
	if !missing {
		return err
	}
	if err := h.exports.nvme.Refuse(ctx, nodes); err != nil {
		a.logger.ErrorContext(ctx, "nodes may give up on their volumes", "error", err)
	}
	a.built.Store(nil)
	a.sampleSoon()
	return nil
}
