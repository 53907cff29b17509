package zfs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A volume that is being received has no ownership properties, and cannot be mounted. So nothing takes
// it for a volume until FinishReceiving, and until then propertyReceivedFor is the proof of ownership.
// Its one snapshot is named after the last stream. The caller lets one operation at a time act on it.

const (
	propertyReceivedFor = "dev.stowage:received-for"
	receivedPrefix      = "received:"
	// leastOvershoot allows for a full filesystem, which ZFS lets pass its quota by what is being written at that moment.
	leastOvershoot = 64 << 20
)

// Received returns the GUID of the last stream that a volume has received, or zero. finished is set after FinishReceiving.
func (p *Pool) Received(ctx context.Context, ref Ref) (guid uint64, finished bool, _ error) {
	volume, snapshots, err := p.receiving(ctx, ref)
	switch {
	case err != nil:
		return 0, false, ignore(ErrNotFound, err)
	case volume.Ownership.UID != "":
		return 0, true, destroyAll(ctx, snapshots)
	case len(snapshots) == 0:
		return 0, false, destroy(ctx, volume.Path)
	}
	_, name, _ := strings.Cut(snapshots[len(snapshots)-1].Path, "@"+receivedPrefix)
	guid, err = strconv.ParseUint(name, 10, 64)
	return guid, false, err
}

// receiving reads a volume that was received for the caller, and the snapshots that came with its streams, oldest first.
func (p *Pool) receiving(ctx context.Context, ref Ref) (Dataset, []Dataset, error) {
	if err := ref.validateVolume(); err != nil {
		return Dataset{}, nil, err
	}
	found, err := read(ctx, "-d1", p.path(ref))
	volume := found[p.path(ref)]
	if err == nil && volume.receivedFor != ref.UID {
		volume, err = found.owned(p.path(ref), ref.UID)
	}
	return volume, slices.DeleteFunc(found.dependants(p.path(ref)), func(d Dataset) bool {
		return !strings.HasPrefix(d.Path, p.path(ref)+"@"+receivedPrefix)
	}), err
}

// Receive adds a stream, which fill writes, to the volume that spec describes. The first write must hold
// the stream's first record. A stream that is not as described is refused with ErrInvalid.
func (p *Pool) Receive(ctx context.Context, spec VolumeSpec, stream Stream, fill func(io.Writer) error) error {
	if err := spec.validate(); err != nil {
		return err
	}
	args := []string{"receive", "-u", "-F"}
	if stream.From == 0 {
		if err := p.createContainer(ctx); err != nil {
			return err
		}
		args = append([]string{"receive", "-u"}, receiveOptions(spec.Kind, spec.Ownership.UID)...)
		if spec.Kind == Filesystem {
			// The quota stops a stream that is larger than it claims. It leaves room to replace every block.
			args = append(args, "-o", fmt.Sprint("quota=", 2*spec.mostReferenced()))
		}
	}
	err := pipe(ctx, func(to io.ReadWriter) error { return fill(&checkedWriter{to: to, want: stream}) },
		append(args, fmt.Sprint(p.path(spec.Ref()), "@", receivedPrefix, stream.GUID))...)
	// What remains of the complaints that are not known to pass is about the stream.
	if unexplained(err) {
		return fmt.Errorf("%w: %s", ErrInvalid, err.Error())
	} else if err != nil {
		return err
	}
	volume, snapshots, err := p.receiving(ctx, spec.Ref())
	if err != nil {
		return err
	}
	return cmp.Or(spec.fits(volume), destroyAll(ctx, snapshots[:max(0, len(snapshots)-1)]))
}

// receiveOptions returns the arguments that keep a dataset inert while it is received for a UID.
func receiveOptions(kind Kind, uid string) []string {
	settings := append(Dataset{Kind: kind}.missingProtection(), propertyReceivedFor+"="+uid)
	if kind == Filesystem {
		settings = append(settings, "canmount=off", "sharenfs=off")
	}
	return asOptions(settings)
}

func (s VolumeSpec) mostReferenced() int64 { return s.Size + max(s.Size/8, leastOvershoot) }

// fits checks what has been received against the room that was granted for it.
func (s VolumeSpec) fits(volume Dataset) error {
	needed := volume.Size
	if volume.Kind == Filesystem && volume.Referenced > s.mostReferenced() {
		needed = volume.Referenced
	}
	if needed > volume.fit(s.Size) {
		return fmt.Errorf("%w: the backup needs %d bytes, and %d were asked for", ErrShrink, needed, s.Size)
	}
	return nil
}

// FinishReceiving makes what has been received into the volume that spec describes, ready for Activate.
func (p *Pool) FinishReceiving(ctx context.Context, spec VolumeSpec) error {
	if err := spec.validate(); err != nil {
		return err
	}
	volume, snapshots, err := p.receiving(ctx, spec.Ref())
	if err != nil {
		return err
	}
	if err := cmp.Or(spec.matches(volume, ""), spec.fits(volume), loadKey(ctx, volume, spec.Key)); err != nil {
		return err
	}
	if err := own(ctx, volume, spec); err != nil {
		return err
	}
	return destroyAll(ctx, snapshots)
}

// own gives a dataset that has been received the properties of the volume that spec describes.
func own(ctx context.Context, volume Dataset, spec VolumeSpec) error {
	var settings []string
	if spec.Compression != "" {
		settings = append(settings, "compression="+spec.Compression)
	}
	if spec.Kind == Filesystem {
		settings = append(settings, "quota=none", fmt.Sprint("refquota=", max(spec.Size, volume.Referenced)), "canmount=on")
	} else if size := volume.fit(spec.Size); size > volume.Size {
		settings = append(settings, fmt.Sprint("volsize=", size))
	}
	// "zfs set" is atomic only for user properties, so those that say "finished" have a command of their own.
	if err := setAll(ctx, volume.Path, settings); err != nil {
		return err
	}
	return setAll(ctx, volume.Path, append(spec.Ownership.settings(), Contents{}.changesTo(spec.Contents)...))
}

// DiscardReceived destroys a volume that is still being received. Of a finished one, it leaves what DestroyVolume can destroy.
func (p *Pool) DiscardReceived(ctx context.Context, ref Ref) error {
	volume, doomed, err := p.receiving(ctx, ref)
	if err != nil {
		return ignore(ErrNotFound, err)
	}
	if volume.Ownership.UID == "" {
		doomed = append(doomed, volume)
	}
	return destroyAll(ctx, doomed)
}

func destroyAll(ctx context.Context, datasets []Dataset) error {
	for _, dataset := range datasets {
		if err := destroy(ctx, dataset.Path); err != nil {
			return err
		}
	}
	return nil
}
