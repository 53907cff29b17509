package zfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// CreateVolume makes an empty volume, and returns it mounted or with its device
// present. One that exists is accepted only if its ownership and its spec match.
func (p *Pool) CreateVolume(ctx context.Context, spec VolumeSpec) (Dataset, error) {
	if err := spec.validate(); err != nil {
		return Dataset{}, err
	}
	if spec.Kind == Filesystem && spec.Root == nil {
		spec.Root = &Access{Mode: 0o777}
	}
	return locked(ctx, p, spec.Name, func() (Dataset, error) {
		createErr := p.create(ctx, spec)
		volume, err := p.created(ctx, spec, "", createErr)
		if err != nil {
			return Dataset{}, err
		}
		if volume.Size < spec.Size {
			return Dataset{}, fmt.Errorf("%s %w: its size is %d, not %d", volume.Path, ErrConflict, volume.Size, spec.Size)
		}
		return finish(ctx, volume, spec)
	})
}

func (p *Pool) create(ctx context.Context, spec VolumeSpec) error {
	args := slices.Concat([]string{"create"}, spec.options())
	if spec.Kind == Zvol {
		args = append(args, "-s", "-b", fmt.Sprint(BlockSize), "-V", fmt.Sprint(roundUp(spec.Size, BlockSize)))
	}
	if len(spec.Key) > 0 {
		args = append(args, "-o", "encryption=aes-256-gcm", "-o", "keyformat=raw", "-o", "keylocation=prompt")
	}
	args = append(args, p.path(spec.Ref()))

	err := change(ctx, spec.Key, args...)
	if !errors.Is(err, errNoParent) {
		return err
	}
	if err := p.createContainer(ctx); err != nil {
		return err
	}
	return change(ctx, spec.Key, args...)
}

func (p *Pool) createContainer(ctx context.Context) error {
	// With volmode=dev, the host does not look for partitions in a tenant's zvol.
	return ignore(errExists, change(ctx, nil, "create", "-o", "canmount=off", "-o", "volmode=dev", p.containerPath()))
}

// created reads the volume that a create or a clone was to make, and checks it
// against spec. The command can fail after it has created, so what exists decides.
func (p *Pool) created(ctx context.Context, spec VolumeSpec, origin string, commandErr error) (Dataset, error) {
	volume, err := p.Get(ctx, spec.Ref())
	if errors.Is(err, ErrNotFound) && ignore(errExists, commandErr) != nil {
		err = commandErr
	}
	if err != nil {
		return Dataset{}, err
	}
	return volume, spec.matches(volume, origin)
}

// matches checks what can never change about a volume. Its size and compression
// may have, by the time that a late attempt arrives.
func (s VolumeSpec) matches(volume Dataset, origin string) error {
	var difference string
	switch {
	case volume.Kind != s.Kind:
		difference = fmt.Sprintf("it is a %s, not a %s", volume.Kind, s.Kind)
	case volume.Origin != origin:
		difference = fmt.Sprintf("its origin is %q, not %q", volume.Origin, origin)
	case volume.HasOwnKey() && len(s.Key) == 0:
		difference = "it is encrypted"
	case !volume.HasOwnKey() && len(s.Key) > 0:
		difference = "it is not encrypted"
	default:
		return nil
	}
	return fmt.Errorf("%s %w: %s", volume.Path, ErrConflict, difference)
}

// finish does what a create or clone cannot do in its one command.
func finish(ctx context.Context, volume Dataset, spec VolumeSpec) (Dataset, error) {
	volume, err := activate(ctx, volume, spec.Key)
	if err != nil || spec.Root == nil {
		return volume, err
	}
	return await(ctx, volume.Path, func() (Dataset, error) {
		if err := os.Chown(volume.Mountpoint, spec.Root.UID, spec.Root.GID); err != nil {
			return Dataset{}, err
		}
		// os.Chmod would drop the set-group-ID and sticky bits of a plain number.
		if err := syscall.Chmod(volume.Mountpoint, spec.Root.Mode); err != nil {
			return Dataset{}, fmt.Errorf("chmod %s: %w", volume.Mountpoint, err)
		}
		return volume, nil
	})
}
