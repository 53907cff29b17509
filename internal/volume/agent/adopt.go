package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// Anyone who may create a record can name any dataset in it. So a record adopts only a dataset
// whose ownership properties name the record's own namespace, and only an operator's request
// or binding changes those. Each step holds the lock of the dataset's ID, so one record wins.

// AssignDataset writes a record's name on a retained dataset, which lets that record adopt it.
func (a *Agent) AssignDataset(ctx context.Context, adoption payload.Adoption) error {
	return a.act(ctx, adoption.ID, func(h host) error {
		pool, dataset, found, err := a.findRetained(ctx, h, adoption)
		if err != nil {
			return err
		}
		// A request makes its record first, so an attempt that comes after its undo finds none.
		if ref := adoption.Record; ref.UID != "" && found.Snapshot {
			_, err = a.snapshot(ctx, ref)
		} else if ref.UID != "" {
			_, err = a.volume(ctx, ref)
		}
		if err != nil {
			return err
		}
		return pool.Describe(ctx, dataset, zfs.Ownership{Record: adoption.Record.String()}, dataset.Contents)
	})
}

// UnassignDataset gives a dataset its previous name back, unless it has gone, or has a record or another name by now.
func (a *Agent) UnassignDataset(ctx context.Context, adoption payload.Adoption) error {
	return a.act(ctx, adoption.ID, func(h host) error {
		pool, dataset, found, err := a.findRetained(ctx, h, adoption)
		if _, taken := errors.AsType[*api.PermanentError](err); taken || err == nil && found.Record.String() != adoption.Record.String() {
			return nil
		} else if err != nil {
			return err
		}
		return pool.Describe(ctx, dataset, zfs.Ownership{Record: adoption.Previous.String(), Task: dataset.Ownership.Task}, dataset.Contents)
	})
}

// AdoptVolume places a volume on its retained dataset, which is counted against its pool already.
func (a *Agent) AdoptVolume(ctx context.Context, adoption payload.Adoption) error {
	return adopt(ctx, a, a.records.Volumes(adoption.Record.Namespace), adoption, func(h host, volume *v1alpha1.Volume, found api.RetainedDataset) error {
		status, content := &volume.Status, found.Content
		if status.Placement != nil {
			return nil
		}
		if err := checkAdoptable(volume.Spec, found); err != nil {
			return err
		}
		status.Placement, status.AdoptedBy = placement.Existing(h.node, found.PoolGUID, volume.Spec.NetworkDomains), volume.UID
		status.DatasetID, status.GrantedBytes, status.Blank, status.Key = found.ID, content.Size.Value(), content.Blank, a.keyOf(found)
		phase.Set(volume, v1alpha1.ReasonCreating)
		return nil
	})
}

// AdoptSnapshot is AdoptVolume for a snapshot.
func (a *Agent) AdoptSnapshot(ctx context.Context, adoption payload.Adoption) error {
	return adopt(ctx, a, a.records.Snapshots(adoption.Record.Namespace), adoption, func(h host, snapshot *v1alpha1.Snapshot, found api.RetainedDataset) error {
		if status := &snapshot.Status; status.Placement == nil {
			status.Placement, status.AdoptedBy = placement.Existing(h.node, found.PoolGUID, nil), snapshot.UID
			status.DatasetID, status.Content, status.Key = found.ID, &found.Content, a.keyOf(found)
			phase.Set(snapshot, v1alpha1.ReasonCreating)
		}
		return nil
	})
}

func adopt[T phase.Record](ctx context.Context, a *Agent, store records.Store[T], adoption payload.Adoption, edit func(host, T, api.RetainedDataset) error) error {
	return a.act(ctx, adoption.ID, func(h host) error {
		_, err := records.UpdateStatus(ctx, store, adoption.Record, func(record T) error {
			if record.DatasetID() == adoption.ID {
				return nil
			}
			_, _, found, err := a.findRetained(ctx, h, adoption)
			switch {
			case err != nil:
				return err
			case records.Deleting(record), phase.Of(record) == v1alpha1.ReasonDeleting:
				return api.Permanentf("%s is being deleted", adoption.Record)
			case found.Record.Namespace != record.GetNamespace():
				return api.Permanentf("the dataset %s is another namespace's; an operator can adopt it for this one", adoption.ID)
			}
			return edit(h, record, found)
		})
		return err
	})
}

// findRetained reads the records first: a dataset that is there after its record has gone is not being destroyed.
func (a *Agent) findRetained(ctx context.Context, h host, adoption payload.Adoption) (_ *zfs.Pool, dataset zfs.Dataset, found api.RetainedDataset, _ error) {
	if err := a.checkUnrecorded(ctx, adoption.ID); err != nil {
		return nil, dataset, found, err
	}
	pool, datasets, err := h.list(ctx, adoption.PoolGUID)
	if err != nil {
		return nil, dataset, found, err
	}
	i := slices.IndexFunc(datasets, func(d zfs.Dataset) bool { return needsRecord(d) && lastRecord(d).UID == adoption.ID })
	if i < 0 {
		return nil, dataset, found, api.Permanentf("the dataset %s has been deleted", adoption.ID)
	}
	return pool, datasets[i], a.retained(adoption.PoolGUID, datasets[i], datasets), nil
}

func checkAdoptable(spec v1alpha1.VolumeSpec, found api.RetainedDataset) error {
	has := found.Content
	format := formatOf(v1alpha1.VolumeSpec{Protocol: has.Protocol, FSType: has.FSType, Raw: has.Raw})
	switch {
	case spec.Protocol != has.Protocol:
		return api.Permanentf("its dataset %s is an %s volume's, and the record asks for %s", found.Dataset, has.Protocol, spec.Protocol)
	case (has.Raw || has.FSType != "") && formatOf(spec) != format:
		return api.Permanentf("its dataset %s is %s, and the record asks for %s", found.Dataset, format, formatOf(spec))
	case spec.Encrypted && !found.Encrypted:
		return api.Permanentf("its dataset %s is not encrypted, and the record asks for that", found.Dataset)
	}
	return nil
}

func (a *Agent) keyOf(found api.RetainedDataset) *corev1.SecretReference {
	if !found.Encrypted {
		return nil
	}
	return a.keys.Ref(found.ID)
}

// describeDataset keeps in a volume's ZFS properties what it takes to rebuild its record. A
// node clears Blank in the record alone, so the property is cleared before any node is admitted.
func describeDataset(ctx context.Context, pool *zfs.Pool, volume *v1alpha1.Volume, dataset zfs.Dataset) error {
	if volume.Imported() {
		return nil
	}
	contents := zfs.Contents{Format: formatOf(volume.Spec), Blank: volume.Status.Blank && len(volume.Status.Attachments) == 0}
	return pool.Describe(ctx, dataset, ownershipOf(volume), contents)
}

// formatOf returns "" for an NFS volume.
func formatOf(spec v1alpha1.VolumeSpec) string {
	switch {
	case spec.Protocol != v1alpha1.NVMe:
		return ""
	case spec.Raw:
		return zfs.FormatRaw
	}
	return cmp.Or(spec.FSType, v1alpha1.DefaultFSType)
}
