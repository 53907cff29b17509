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

// This file works out who may reach a volume.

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
	if lacksAddresses(volume) {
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

// lacksAddresses reports whether a volume has an attachment from version 1, which noted no addresses.
func lacksAddresses(volume *v1alpha1.Volume) bool {
	return slices.ContainsFunc(volume.Status.Attachments, func(at v1alpha1.Attachment) bool { return len(at.Addresses) == 0 })
}
