package zfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// CreateSnapshot takes a snapshot of a volume, unless it has already been taken.
func (p *Pool) CreateSnapshot(ctx context.Context, volume Ref, name string, ownership Ownership) (Dataset, error) {
	if err := errors.Join(volume.validateVolume(), validateName(name), ownership.validate()); err != nil {
		return Dataset{}, err
	}
	return p.snapshot(ctx, volume, name, ownership)
}

func (p *Pool) snapshot(ctx context.Context, volume Ref, name string, ownership Ownership) (Dataset, error) {
	ref := Ref{Volume: volume.Volume, Snapshot: name, UID: ownership.UID}
	return locked(ctx, p, volume.Volume, func() (Dataset, error) {
		found, err := read(ctx, p.path(volume), p.path(ref))
		if err != nil {
			return Dataset{}, err
		}
		if _, taken := found[p.path(ref)]; taken {
			return found.live(p.path(ref), ref.UID)
		}
		if _, err := found.live(p.path(volume), volume.UID); err != nil {
			return Dataset{}, err
		}
		err = change(ctx, nil, slices.Concat([]string{"snapshot"}, ownership.options(), []string{p.path(ref)})...)
		if ignore(errExists, err) != nil {
			return Dataset{}, err
		}
		return p.Get(ctx, ref)
	})
}

// Clone makes a writable volume that shares the blocks of source, which is a
// snapshot or, as it is now, a volume. It returns as CreateVolume does.
func (p *Pool) Clone(ctx context.Context, source Ref, spec VolumeSpec) (Dataset, error) {
	if err := errors.Join(source.validate(), spec.validate()); err != nil {
		return Dataset{}, err
	}
	origin := source
	if source.Snapshot == "" {
		origin = Ref{Volume: source.Volume, Snapshot: bridgeName(spec.Name), UID: spec.Ownership.UID}
	}
	sourceVolume := p.path(Ref{Volume: source.Volume})
	found, err := read(ctx, p.path(spec.Ref()), sourceVolume, p.path(origin))
	if err != nil {
		return Dataset{}, err
	}

	// Once the clone exists, it no longer matters what has become of its source.
	_, cloned := found[p.path(spec.Ref())]
	if !cloned {
		content, err := p.prepareOrigin(ctx, found, source, spec)
		if err != nil {
			return Dataset{}, err
		}
		if spec.Kind == Filesystem {
			// A full filesystem may have overshot its quota, which ZFS will not set so low again.
			spec.Size = max(spec.Size, content.Referenced)
		}
	}
	return locked(ctx, p, spec.Name, func() (Dataset, error) {
		var cloneErr error
		if !cloned {
			args := slices.Concat([]string{"clone"}, spec.options(), []string{p.path(origin), p.path(spec.Ref())})
			cloneErr = change(ctx, nil, args...)
		}
		clone, err := p.created(ctx, spec, p.path(origin), cloneErr)
		if err != nil {
			return Dataset{}, err
		}
		return finishClone(ctx, clone, spec)
	})
}

// prepareOrigin checks that source can become spec, and returns the snapshot to clone.
func (p *Pool) prepareOrigin(ctx context.Context, found datasets, source Ref, spec VolumeSpec) (Dataset, error) {
	content, err := found.live(p.path(source), source.UID)
	if err != nil {
		return Dataset{}, err
	}
	volume := found[p.path(Ref{Volume: source.Volume})]
	if err := spec.canHold(volume, content); err != nil {
		return Dataset{}, err
	}
	if err := loadKey(ctx, volume, spec.Key); err != nil || source.Snapshot != "" {
		return content, err
	}
	return p.snapshot(ctx, source, bridgeName(spec.Name), spec.Ownership)
}

// canHold checks s against content, which is volume or one of its snapshots.
func (s VolumeSpec) canHold(volume, content Dataset) error {
	needed := min(content.Referenced, cmp.Or(volume.Size, content.Referenced))
	if volume.Kind == Zvol {
		needed = content.Size
	}
	switch {
	case volume.Kind != s.Kind:
		return fmt.Errorf("%w: %s is a %s, so its clone cannot be a %s", ErrInvalid, volume.Path, volume.Kind, s.Kind)
	case volume.HasOwnKey() && len(s.Key) == 0:
		return fmt.Errorf("%w: %s is encrypted, so its clone needs the same key", ErrKey, volume.Path)
	case !volume.HasOwnKey() && len(s.Key) > 0:
		return fmt.Errorf("%w: %s is not encrypted, so its clone cannot be", ErrInvalid, volume.Path)
	case volume.fit(s.Size) < needed:
		return fmt.Errorf("%w: a clone of %s needs %d bytes, and %d were asked for", ErrShrink, content.Path, needed, s.Size)
	}
	return nil
}

func finishClone(ctx context.Context, clone Dataset, spec VolumeSpec) (Dataset, error) {
	if err := releaseBridge(ctx, clone); err != nil {
		return Dataset{}, err
	}
	clone, err := finish(ctx, clone, spec)
	if err != nil {
		return Dataset{}, err
	}
	return grow(ctx, clone, spec.Size)
}

// bridgeName names the snapshot that is taken only so that a volume can be
// cloned. No caller's snapshot can have a colon in its name.
func bridgeName(clone string) string { return "clone:" + clone }

// releaseBridge has ZFS destroy a clone's bridge along with the clone.
func releaseBridge(ctx context.Context, clone Dataset) error {
	self, _ := locate(clone.Path)
	if origin, _ := locate(clone.Origin); origin.Snapshot != bridgeName(self.Volume) {
		return nil
	}
	return destroyDeferred(ctx, clone.Origin)
}
