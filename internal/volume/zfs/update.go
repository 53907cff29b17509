package zfs

import (
	"context"
	"fmt"
)

// Expand raises a volume's size. A smaller size is refused with ErrShrink.
func (p *Pool) Expand(ctx context.Context, ref Ref, size int64) (Dataset, error) {
	if err := validateSize(size); err != nil {
		return Dataset{}, err
	}
	return p.update(ctx, ref, func(volume Dataset) (Dataset, error) {
		if volume.fit(size) < volume.Size {
			return Dataset{}, fmt.Errorf("%w: %s has %d bytes, and %d were asked for", ErrShrink, volume.Path, volume.Size, size)
		}
		return grow(ctx, volume, size)
	})
}

// SetCompression chooses how a volume's later writes are compressed.
func (p *Pool) SetCompression(ctx context.Context, ref Ref, algorithm string) (Dataset, error) {
	if err := ValidateCompression(algorithm); err != nil {
		return Dataset{}, err
	}
	return p.update(ctx, ref, func(volume Dataset) (Dataset, error) {
		if err := set(ctx, volume.Path, "compression", algorithm); err != nil {
			return Dataset{}, err
		}
		volume.Compression = algorithm
		return volume, nil
	})
}

// update hands a volume to edit once it is proved to be the caller's.
func (p *Pool) update(ctx context.Context, ref Ref, edit func(Dataset) (Dataset, error)) (Dataset, error) {
	if err := ref.validateVolume(); err != nil {
		return Dataset{}, err
	}
	return locked(ctx, p, ref.Volume, func() (Dataset, error) {
		volume, err := p.Get(ctx, ref)
		if err != nil {
			return Dataset{}, err
		}
		return edit(volume)
	})
}

// grow gives volume at least size bytes.
func grow(ctx context.Context, volume Dataset, size int64) (Dataset, error) {
	size = volume.fit(size)
	if size <= volume.Size {
		return volume, nil
	}
	property := "refquota"
	if volume.Kind == Zvol {
		property = "volsize"
	}
	if err := set(ctx, volume.Path, property, fmt.Sprint(size)); err != nil {
		return Dataset{}, err
	}
	volume.Size = size
	return volume, nil
}

// fit returns the least size that d can have and still hold size bytes.
func (d Dataset) fit(size int64) int64 {
	if d.blockSize == 0 {
		return size
	}
	return roundUp(size, d.blockSize)
}
