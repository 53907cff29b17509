package agent

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// errMoved answers a step that was meant for the pool that a record has left. The next plan names its new owner.
var errMoved = api.Waitf(api.CauseOther, "the volume is being switched to another pool")

// ServeVolume creates, clones or finds a placed volume's dataset, and exports it.
func (a *Agent) ServeVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		volume, err := a.volume(ctx, ref)
		switch {
		case err != nil:
			return err
		case records.Deleting(volume):
			return api.Permanentf("%s is being deleted", ref)
		case volume.Status.Dataset != "", volume.Status.MovedBy != "":
			return nil
		}
		defer a.sampleSoon()
		pool, err := h.open(ctx, volume.Status.Placement)
		if err != nil {
			return err
		}
		dataset, err := a.materialize(ctx, pool, volume)
		if err != nil {
			return err
		}
		if volume.Status.Blank, err = a.bornBlank(ctx, volume); err != nil {
			return err
		}
		return a.serve(ctx, h, pool, volume, dataset, func(current *v1alpha1.Volume) {
			recordSize(current, volume, dataset)
			current.Status.Blank, current.Status.NetworkDomains = volume.Status.Blank, placement.Reach(h.node.Spec, volume.Spec)
			if volume.Adopted() {
				current.Status.Compression = dataset.Compression
			}
			// A manifest that was saved after a rollback must not repeat that on the data that it adopts.
			if asked := current.Spec.Rollback; asked != nil {
				current.Status.RollbackSerial = asked.Serial
			}
			phase.Set(current, v1alpha1.ReasonAvailable)
		})
	})
}

// AdmitNodes exports a served volume to the nodes that its record now has, and cuts off any other.
func (a *Agent) AdmitNodes(ctx context.Context, ref v1alpha1.Ref) error {
	return a.onServed(ctx, ref, func(h host, pool *zfs.Pool, volume *v1alpha1.Volume, dataset zfs.Dataset) error {
		return a.serve(ctx, h, pool, volume, dataset, func(*v1alpha1.Volume) {})
	})
}

// SyncVolume is AdmitNodes, and also gives the volume the size and the compression that its record now has.
func (a *Agent) SyncVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.onServed(ctx, ref, func(h host, pool *zfs.Pool, volume *v1alpha1.Volume, dataset zfs.Dataset) (err error) {
		if !volume.Imported() && dataset.Size < volume.Status.GrantedBytes {
			defer a.sampleSoon()
			dataset, err = pool.Expand(ctx, volumeRef(volume.DatasetID()), volume.Status.GrantedBytes)
		}
		if err == nil && plan.Recompressed(volume) {
			dataset, err = pool.SetCompression(ctx, volumeRef(volume.DatasetID()), volume.Spec.Compression)
		}
		if err != nil {
			return err
		}
		return a.serve(ctx, h, pool, volume, dataset, func(current *v1alpha1.Volume) { recordSize(current, volume, dataset) })
	})
}

// onServed does work on a volume and its active dataset, unless the volume is not in service.
func (a *Agent) onServed(ctx context.Context, ref v1alpha1.Ref, work func(host, *zfs.Pool, *v1alpha1.Volume, zfs.Dataset) error) error {
	return a.act(ctx, ref.UID, func(h host) error {
		volume, err := a.volume(ctx, ref)
		if err != nil || volume.Status.Dataset == "" {
			return records.IgnoreNotFound(err)
		}
		if volume.Status.Placement.Owner != a.owner {
			return errMoved
		}
		pool, err := h.open(ctx, volume.Status.Placement)
		if err != nil {
			return err
		}
		dataset, err := a.activate(ctx, pool, volume)
		if err != nil {
			return err
		}
		return work(h, pool, volume, dataset)
	})
}

// recordSize writes on current the size of a dataset, and the compression that it was given for applied.
func recordSize(current, applied *v1alpha1.Volume, dataset zfs.Dataset) {
	current.Status.Compression, current.Status.Capacity = applied.Spec.Compression, resource.NewQuantity(dataset.Size, resource.BinarySI)
	if current.Imported() {
		current.Status.Capacity = &current.Spec.Size
	}
}

func (a *Agent) volume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	return records.Get(ctx, a.records.Volumes(ref.Namespace), ref)
}

// specOf describes the dataset that a volume is to have.
func (a *Agent) specOf(ctx context.Context, volume *v1alpha1.Volume, blank bool) (zfs.VolumeSpec, error) {
	key, err := a.key(ctx, volume.Status.Key)
	spec := zfs.VolumeSpec{
		Name: string(volume.DatasetID()), Ownership: ownershipOf(volume), Kind: kindOf(volume.Spec.Protocol),
		Size: volume.Status.GrantedBytes, WriteLimit: volume.WriteLimit(), Compression: volume.Spec.Compression, Key: key,
		Contents: zfs.Contents{Format: formatOf(volume.Spec), Blank: blank && volume.Spec.Protocol == v1alpha1.NVMe},
	}
	spec.Ownership.UID = spec.Name
	return spec, err
}

func (a *Agent) materialize(ctx context.Context, pool *zfs.Pool, volume *v1alpha1.Volume) (zfs.Dataset, error) {
	if volume.Imported() || volume.Adopted() || volume.Spec.Backup != "" {
		return a.activate(ctx, pool, volume)
	}
	spec, err := a.specOf(ctx, volume, volume.Status.Origin == nil)
	if err != nil {
		return zfs.Dataset{}, err
	}
	if root := volume.Spec.Root; root != nil {
		mode, _ := strconv.ParseUint(root.Mode, 8, 32) // The record's schema has checked it.
		spec.Root = &zfs.Access{UID: int(root.UID), GID: int(root.GID), Mode: uint32(mode)}
	}
	switch origin := volume.Status.Origin; {
	case origin == nil:
		return pool.CreateVolume(ctx, spec)
	case origin.Snapshot != "":
		return pool.Clone(ctx, snapshotRef(origin.Volume, origin.Snapshot), spec)
	default:
		return a.cloneVolume(ctx, pool, volume, spec)
	}
}

// cloneVolume clones a volume as it is now. That takes a snapshot, which needs room like any other.
func (a *Agent) cloneVolume(ctx context.Context, pool *zfs.Pool, volume *v1alpha1.Volume, spec zfs.VolumeSpec) (zfs.Dataset, error) {
	defer lock(a.sources, volume.Status.Origin.Volume)()
	clone, err := pool.Clone(ctx, volumeRef(volume.Status.Origin.Volume), spec)
	if err != nil {
		return clone, err
	}
	snapshot, err := pool.Inspect(ctx, clone.Origin)
	if err != nil {
		return clone, err
	}
	source, err := a.source(ctx, volume.Namespace, volume.Spec.Source.Volume, volume.Status.Origin.Volume)
	if err != nil {
		return clone, err
	}
	return clone, a.commit(ctx, pool, source, snapshot, func() error {
		_, err := pool.DestroyVolume(ctx, spec.Ref())
		return err
	})
}

// bornBlank reports whether a dataset that has just been made may be formatted.
// A source that is still blank after its clone was made was blank when it was.
func (a *Agent) bornBlank(ctx context.Context, volume *v1alpha1.Volume) (bool, error) {
	origin, source := volume.Status.Origin, volume.Spec.Source
	switch {
	case volume.Spec.Protocol != v1alpha1.NVMe, volume.Imported():
		return false, nil
	case volume.Adopted(), volume.Spec.Backup != "":
		return volume.Status.Blank, nil
	case origin == nil:
		return true, nil
	case origin.Snapshot == "":
		cloned, err := a.source(ctx, volume.Namespace, source.Volume, origin.Volume)
		return cloned != nil && cloned.Status.Blank, err
	}
	snapshot, err := a.snapshot(ctx, v1alpha1.Ref{Namespace: volume.Namespace, Name: source.Snapshot})
	return err == nil && snapshot.DatasetID() == origin.Snapshot && snapshot.Status.Content.Blank, records.IgnoreNotFound(err)
}

// source returns the record of the volume that a snapshot or a clone was made from, or nil if it has gone.
func (a *Agent) source(ctx context.Context, namespace, name string, id types.UID) (*v1alpha1.Volume, error) {
	return k8s.Optional(a.records.VolumeByHandle(ctx, v1alpha1.Ref{Namespace: namespace, Name: name, UID: id}))
}

// activate makes a volume's existing dataset fit to export.
func (a *Agent) activate(ctx context.Context, pool *zfs.Pool, volume *v1alpha1.Volume) (zfs.Dataset, error) {
	if volume.Imported() {
		return inspect(ctx, pool, volume.Spec.ImportPath, volume.Spec.Protocol)
	}
	key, err := a.key(ctx, volume.Status.Key)
	if err != nil {
		return zfs.Dataset{}, err
	}
	return pool.Activate(ctx, volumeRef(volume.DatasetID()), key)
}

// serve exports a volume, and records how to reach it along with what also adds.
func (a *Agent) serve(ctx context.Context, h host, pool *zfs.Pool, volume *v1alpha1.Volume, dataset zfs.Dataset, also func(*v1alpha1.Volume)) error {
	o, err := a.offer(ctx, volume, dataset)
	if err == nil {
		err = describeDataset(ctx, pool, volume, dataset)
	}
	if err == nil {
		err = a.export(ctx, h, o)
	}
	if err != nil {
		return err
	}
	a.served.Store(volume.DatasetID(), true)
	_, err = records.UpdateStatus(ctx, a.records.Volumes(volume.Namespace), v1alpha1.RefTo(volume), func(current *v1alpha1.Volume) error {
		if err := h.redescribe(current, o); err != nil {
			return err
		}
		current.Status.AdmittedAddresses = volume.Addresses()
		also(current)
		return nil
	})
	return err
}

// redescribe is describe for a record that was read again, and that a move may have switched since.
func (h host) redescribe(current *v1alpha1.Volume, o offer) error {
	if current.Status.MovedBy != o.volume.Status.MovedBy {
		return errMoved
	}
	h.describe(&current.Status, o)
	return nil
}

// describe writes the names that change when a pool is renamed.
func (h host) describe(status *v1alpha1.VolumeStatus, o offer) {
	status.Dataset = o.dataset.Path
	if o.volume.Spec.Protocol == v1alpha1.NFS {
		status.ExportPath = o.dataset.Mountpoint
	} else {
		status.NQN = h.exports.nvme.NQN(string(o.volume.DatasetID()))
	}
}

func kindOf(protocol v1alpha1.Protocol) zfs.Kind {
	if protocol == v1alpha1.NVMe {
		return zfs.Zvol
	}
	return zfs.Filesystem
}
