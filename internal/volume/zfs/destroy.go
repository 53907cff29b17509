package zfs

import (
	"context"
	"errors"
	"slices"
	"strings"

	gozfs "github.com/mistifyio/go-zfs/v3"
)

// Nothing here destroys recursively, or promotes a clone, which would move
// snapshots away from the names that their records hold. Instead, what still has
// dependants lingers as Deleted: a snapshot through ZFS's deferred destroy, and
// a volume through a mark. Whoever removes the last dependant then collects it.

// DestroyVolume deletes a volume, whose export must already be withdrawn. It
// succeeds if there is none. The result is false while the volume lingers to
// carry snapshots; it goes with the last of them.
func (p *Pool) DestroyVolume(ctx context.Context, ref Ref) (gone bool, err error) {
	if err := ref.validateVolume(); err != nil {
		return false, err
	}
	var volume Dataset
	gone, err = locked(ctx, p, ref.Volume, func() (bool, error) {
		found, err := read(ctx, "-d1", p.path(ref))
		if err != nil {
			return false, err
		}
		if volume, err = found.owned(p.path(ref), ref.UID); err != nil {
			return false, err
		}
		if err := releaseBridge(ctx, volume); err != nil {
			return false, err
		}
		if dependants := found.dependants(volume.Path); len(dependants) > 0 {
			return false, retire(ctx, volume, dependants)
		}
		return true, destroy(ctx, volume.Path)
	})
	switch {
	case errors.Is(err, ErrNotFound):
		err = p.collectAfter(ctx, ref)
		return err == nil, err
	case err != nil || !gone:
		return false, err
	}
	err = p.collect(ctx, volume.Origin)
	return err == nil, err
}

// retire keeps a volume for its dependants, and frees what only it holds.
func retire(ctx context.Context, volume Dataset, dependants []Dataset) error {
	if !volume.Deleted {
		args := []string{"set", propertyDeleted + "=on"}
		if volume.Kind == Filesystem {
			// This unmounts it first, so a filesystem in use is left as it was.
			args = append(args, "canmount=off")
		}
		if err := change(ctx, nil, append(args, volume.Path)...); err != nil {
			return err
		}
	}
	for _, newest := range slices.Backward(dependants) {
		if newest.Kind == Snapshot {
			// A deferred snapshot may have just gone with its last clone. One that was taken
			// past the quota, or before somebody's bookmark, cannot be rolled back to, which costs only space.
			err := call(ctx, newest.Path, func(d *gozfs.Dataset) error { return d.Rollback(false) })
			return ignore(ErrNotFound, ignore(ErrNoSpace, ignore(errNotNewest, err)))
		}
	}
	return nil
}

// DestroySnapshot deletes a snapshot. It succeeds if there is none. Its clones
// keep their data, and its space returns with the last of them.
func (p *Pool) DestroySnapshot(ctx context.Context, ref Ref) error {
	if err := ref.validateSnapshot(); err != nil {
		return err
	}
	_, err := locked(ctx, p, ref.Volume, func() (Dataset, error) {
		snapshot, err := p.Get(ctx, ref)
		if err != nil {
			return Dataset{}, err
		}
		return snapshot, destroyDeferred(ctx, snapshot.Path)
	})
	if errors.Is(err, ErrNotFound) {
		return p.Collect(ctx)
	}
	if err != nil {
		return err
	}
	return p.collect(ctx, p.path(ref))
}

// Collect destroys each deleted volume that nothing depends on any more. The
// destroy operations do so themselves; this is for when somebody else has
// removed the last dependant.
func (p *Pool) Collect(ctx context.Context) error { return p.collectAfter(ctx, Ref{}) }

// Collectable returns those of a List that Collect would destroy.
func Collectable(all []Dataset) []Dataset {
	needed := map[string]bool{}
	for _, dataset := range all {
		needed[dataset.Path[:max(0, strings.LastIndexAny(dataset.Path, "/@"))]] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(d Dataset) bool {
		_, marked := d.Ref()
		return !marked || !d.Deleted || d.Kind == Snapshot || needed[d.Path]
	})
}

// collectAfter searches the whole pool for what a killed attempt may have left:
// its origin uncollected, or the bridge of a clone that was never made.
func (p *Pool) collectAfter(ctx context.Context, volume Ref) error {
	all, err := p.List(ctx)
	if err != nil {
		return err
	}
	for _, dataset := range all {
		if ref, marked := dataset.Ref(); marked && ref.Snapshot == bridgeName(volume.Volume) && ref.UID == volume.UID {
			if err := errors.Join(destroyDeferred(ctx, dataset.Path), p.collect(ctx, dataset.Path)); err != nil {
				return err
			}
		}
	}
	var failures []error
	for _, dataset := range Collectable(all) {
		failures = append(failures, p.collect(ctx, dataset.Path))
	}
	return errors.Join(failures...)
}

// collect destroys the volume at or behind path if it is deleted and has no
// dependants, and then likewise the volume that it was cloned from.
func (p *Pool) collect(ctx context.Context, path string) error {
	ref, inContainer := locate(path)
	if !inContainer {
		return nil
	}
	ref.Snapshot = ""
	origin, err := locked(ctx, p, ref.Volume, func() (string, error) {
		found, err := read(ctx, "-d1", p.path(ref))
		volume := found[p.path(ref)]
		if err != nil || volume.Ownership.UID == "" || !volume.Deleted || len(found) > 1 {
			return "", err
		}
		return volume.Origin, destroy(ctx, volume.Path)
	})
	if err != nil {
		return err
	}
	return p.collect(ctx, origin)
}

func destroy(ctx context.Context, path string) error {
	return ignore(ErrNotFound, call(ctx, path, func(d *gozfs.Dataset) error { return d.Destroy(gozfs.DestroyDefault) }))
}

func destroyDeferred(ctx context.Context, path string) error {
	return ignore(ErrNotFound, call(ctx, path, func(d *gozfs.Dataset) error { return d.Destroy(gozfs.DestroyDeferDeletion) }))
}
