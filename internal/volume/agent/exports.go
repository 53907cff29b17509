package agent

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/firewall"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// unusedListener stands in for an NVMe endpoint that an owner does not have.
// Nothing is ever published on it.
var unusedListener = netip.MustParseAddrPort("127.0.0.1:4420")

// exports are an owner's two servers. Both exist even without their endpoints,
// so that what was exported before an endpoint was removed can be withdrawn.
type exports struct {
	spec     v1alpha1.StorageNodeSpec
	networks []netip.Prefix
	nfs      *export.NFS
	nvme     *export.NVMe
	// port admits nobody yet.
	port firewall.Port
}

func newExports(node *v1alpha1.StorageNode) (exports, error) {
	e, listen := exports{spec: node.Spec}, unusedListener
	if endpoint := node.Spec.NVMe; endpoint != nil {
		address, err := netip.ParseAddr(endpoint.Host)
		if err != nil {
			return e, err
		}
		listen = netip.AddrPortFrom(address, uint16(endpoint.Port))
	}
	if endpoint := node.Spec.NFS; endpoint != nil {
		for _, network := range endpoint.AllowedNetworks {
			prefix, err := netip.ParsePrefix(network)
			if err != nil {
				return e, err
			}
			e.networks = append(e.networks, prefix)
		}
	}
	e.port = firewall.Port{Listen: listen}
	var nfsErr, nvmeErr error
	e.nfs, nfsErr = export.NewNFS(node.Name, cmp.Or(node.Spec.PoolMountRoot, "/"))
	e.nvme, nvmeErr = export.NewNVMe(node.Name, listen)
	return e, errors.Join(nfsErr, nvmeErr)
}

// offer is a volume with its dataset, ready to be exported.
type offer struct {
	volume  *v1alpha1.Volume
	dataset zfs.Dataset
	// hosts are those of an nvme volume's attachments.
	hosts []export.HostNQN
}

// serve exports each of offers, whatever becomes of the others.
func (e exports) serve(ctx context.Context, offers ...offer) error {
	var failures []error
	var targets []export.Target
	for _, o := range offers {
		id := string(o.volume.DatasetID())
		switch protocol := o.volume.Spec.Protocol; {
		case protocol == v1alpha1.NFS && e.spec.NFS != nil:
			failures = append(failures, e.nfs.Export(ctx, export.Share{ID: id, Path: o.dataset.Mountpoint, Networks: e.clients(o.volume)}))
		case protocol == v1alpha1.NVMe && e.spec.NVMe != nil:
			targets = append(targets, export.Target{ID: id, Device: o.dataset.Device(), Hosts: o.hosts})
		default:
			failures = append(failures, api.Waitf(api.CauseOther, "the owner of %s has no %s endpoint", v1alpha1.RefTo(o.volume), protocol))
		}
	}
	if len(targets) > 0 {
		failures = append(failures, e.nvme.Export(ctx, targets...))
	}
	return errors.Join(failures...)
}

// withdraw stops serving a volume, and has the kernel let go of its filesystem,
// whose path ends in suffix.
func (e exports) withdraw(ctx context.Context, volume types.UID, suffix string) error {
	if err := errors.Join(e.nfs.Unexport(ctx, string(volume)), e.nvme.Unexport(ctx, string(volume))); err != nil {
		return err
	}
	return export.Unpin(ctx, suffix)
}

// pathSuffix returns how the path of a volume's filesystem ends. An import that
// was stopped before its path was recorded is taken to be mounted by its name.
func pathSuffix(volume *v1alpha1.Volume) string {
	if volume.Imported() {
		return cmp.Or(volume.Status.ExportPath, volume.Spec.ImportPath)
	}
	return string(volume.DatasetID())
}

// list returns what each export serves, by its volume's dataset ID.
func (e exports) list() (map[types.UID]string, error) {
	shares, nfsErr := e.nfs.List()
	targets, nvmeErr := e.nvme.List()
	found := map[types.UID]string{}
	for _, share := range shares {
		found[types.UID(share.ID)] = cmp.Or(share.Path, share.ID)
	}
	for _, target := range targets {
		found[types.UID(target.ID)] = e.nvme.NQN(target.ID)
	}
	return found, errors.Join(nfsErr, nvmeErr)
}
