package agent

import (
	"context"
	"errors"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// ServeVolume creates, clones or finds a placed volume's dataset, and exports it.
func (a *Agent) ServeVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		volume, err := a.volume(ctx, ref)
		switch {
		case err != nil:
			return err
		case records.Deleting(volume):
			return api.Permanentf("%s is being deleted", ref)
		case volume.Status.Dataset != "":
			return nil
		}
		defer a.sampleSoon()
		dataset, err := a.materialize(ctx, h, volume)
		if err != nil {
			return err
		}
		blank, err := a.bornBlank(ctx, volume)
		if err != nil {
			return err
		}
		return a.serve(ctx, h, offer{volume, dataset}, func(volume *v1alpha1.Volume) {
			volume.Status.Blank = blank
			phase.Set(volume, v1alpha1.ReasonAvailable)
		})
	})
}

// SyncVolume gives a served volume the size, the compression and the clients
// that its record now has.
func (a *Agent) SyncVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		volume, err := a.volume(ctx, ref)
		if err != nil || volume.Status.Dataset == "" {
			return records.IgnoreNotFound(err)
		}
		pool, err := h.open(ctx, volume.Status.Placement)
		if err != nil {
			return err
		}
		dataset, err := a.activate(ctx, pool, volume)
		if err == nil && !volume.Imported() && dataset.Size < volume.Status.GrantedBytes {
			defer a.sampleSoon()
			dataset, err = pool.Expand(ctx, volumeRef(ref.UID), volume.Status.GrantedBytes)
		}
		if wanted := volume.Spec.Compression; err == nil && wanted != "" && wanted != volume.Status.Compression {
			dataset, err = pool.SetCompression(ctx, volumeRef(ref.UID), wanted)
		}
		if err != nil {
			return err
		}
		return a.serve(ctx, h, offer{volume, dataset}, func(*v1alpha1.Volume) {})
	})
}

// DestroyVolume withdraws a deleted volume's export, and destroys its dataset
// unless that was imported.
func (a *Agent) DestroyVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		// With no dataset on its record, no rebuild exports the volume again.
		volume, err := records.UpdateStatus(ctx, a.records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
			if !records.Deleting(volume) {
				return api.Permanentf("%s is not being deleted", ref)
			}
			volume.Status.Dataset = ""
			return nil
		})
		if err != nil {
			return records.IgnoreNotFound(err)
		}
		a.served.Delete(ref.UID)
		pool, err := h.open(ctx, volume.Status.Placement)
		if errors.Is(err, zfs.ErrSuspended) {
			// Closing its zvol would hang, with the lock that every pool's targets need.
			return err
		}
		if err := h.exports.withdraw(ctx, ref.UID, pathSuffix(volume)); err != nil || volume.Imported() {
			return err
		}
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		_, err = pool.DestroyVolume(ctx, volumeRef(ref.UID))
		return err
	})
}

func (a *Agent) volume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	return records.Get(ctx, a.records.Volumes(ref.Namespace), ref)
}

func (a *Agent) materialize(ctx context.Context, h host, volume *v1alpha1.Volume) (zfs.Dataset, error) {
	pool, err := h.open(ctx, volume.Status.Placement)
	if err != nil {
		return zfs.Dataset{}, err
	}
	if volume.Imported() {
		return inspect(ctx, pool, volume.Spec.ImportPath, volume.Spec.Protocol)
	}
	spec := zfs.VolumeSpec{
		Name: string(volume.UID), Ownership: ownershipOf(volume), Kind: kindOf(volume.Spec.Protocol),
		Size: volume.Status.GrantedBytes, WriteLimit: volume.WriteLimit(), Compression: volume.Spec.Compression,
	}
	if root := volume.Spec.Root; root != nil {
		mode, _ := strconv.ParseUint(root.Mode, 8, 32) // The record's schema has checked it.
		spec.Root = &zfs.Access{UID: int(root.UID), GID: int(root.GID), Mode: uint32(mode)}
	}
	if spec.Key, err = a.key(ctx, volume.Status.Key); err != nil {
		return zfs.Dataset{}, err
	}
	switch origin := volume.Status.Origin; {
	case origin == nil:
		return pool.CreateVolume(ctx, spec)
	case origin.Snapshot != "":
		return pool.Clone(ctx, snapshotRef(origin.Volume, origin.Snapshot), spec)
	default:
		return pool.Clone(ctx, volumeRef(origin.Volume), spec)
	}
}

// bornBlank reports whether a dataset that has just been made may be formatted.
// A source that is still blank after its clone was made was blank when it was.
func (a *Agent) bornBlank(ctx context.Context, volume *v1alpha1.Volume) (bool, error) {
	origin, source := volume.Status.Origin, volume.Spec.Source
	switch {
	case volume.Spec.Protocol != v1alpha1.NVMe, volume.Imported():
		return false, nil
	case origin == nil:
		return true, nil
	case origin.Snapshot == "":
		return a.stillBlank(ctx, v1alpha1.Ref{Namespace: volume.Namespace, Name: source.Volume, UID: origin.Volume})
	}
	snapshot, err := a.snapshot(ctx, v1alpha1.Ref{Namespace: volume.Namespace, Name: source.Snapshot, UID: origin.Snapshot})
	return err == nil && snapshot.Status.Content.Blank, records.IgnoreNotFound(err)
}

func (a *Agent) stillBlank(ctx context.Context, ref v1alpha1.Ref) (bool, error) {
	volume, err := a.volume(ctx, ref)
	return err == nil && volume.Status.Blank, records.IgnoreNotFound(err)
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
	return pool.Activate(ctx, volumeRef(volume.UID), key)
}

// serve exports a volume, and records how to reach it along with what also adds.
func (a *Agent) serve(ctx context.Context, h host, o offer, also func(*v1alpha1.Volume)) error {
	if err := h.exports.serve(ctx, o); err != nil {
		return err
	}
	a.served.Store(o.volume.UID, true)
	_, err := records.UpdateStatus(ctx, a.records.Volumes(o.volume.Namespace), v1alpha1.RefTo(o.volume), func(volume *v1alpha1.Volume) error {
		status := &volume.Status
		h.describe(status, o)
		status.Compression = o.volume.Spec.Compression
		status.Capacity = resource.NewQuantity(o.dataset.Size, resource.BinarySI)
		if volume.Imported() {
			status.Capacity = &volume.Spec.Size
		}
		also(volume)
		return nil
	})
	return err
}

// describe writes the names that change when a pool is renamed.
func (h host) describe(status *v1alpha1.VolumeStatus, o offer) {
	status.Dataset = o.dataset.Path
	if o.volume.Spec.Protocol == v1alpha1.NFS {
		status.ExportPath = o.dataset.Mountpoint
	} else {
		status.NQN = h.exports.nvme.NQN(string(o.volume.UID))
	}
}

func kindOf(protocol v1alpha1.Protocol) zfs.Kind {
	if protocol == v1alpha1.NVMe {
		return zfs.Zvol
	}
	return zfs.Filesystem
}
