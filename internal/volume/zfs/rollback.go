package zfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Rollback is what it takes to return a volume to a snapshot.
type Rollback struct {
	Target Dataset
	// Later holds the snapshots that must be destroyed first, oldest first.
	Later []Dataset
	// Written is the volume's data that Target lacks.
	Written int64
	// bookmarks are those that later backups have left. Without them, the next backup starts a new chain.
	bookmarks []string
}

// InspectRollback changes nothing. It fails with ErrInvalid if anything but Stowage's own
// snapshots is in the way, or if one of those has a clone or a hold.
func (p *Pool) InspectRollback(ctx context.Context, snapshot Ref) (r Rollback, _ error) {
	if err := snapshot.validateSnapshot(); err != nil {
		return r, err
	}
	path := p.path(Ref{Volume: snapshot.Volume})
	found, err := read(ctx, "-d1", path)
	if err != nil {
		return r, err
	}
	if r.Target, err = found.live(p.path(snapshot), snapshot.UID); err != nil {
		return r, err
	}
	// A full filesystem may have overshot its quota, and ZFS does not go back to that.
	if volume := found[path]; volume.Kind == Filesystem && 0 < volume.Size && volume.Size < r.Target.Referenced {
		return r, fmt.Errorf("%w: the snapshot holds %d bytes, so expand the volume to that first", ErrInvalid, r.Target.Referenced)
	}
	output, err := run(ctx, nil, "zfs", "list", "-Hp", "-t", "snapshot,bookmark", "-s", "createtxg", "-o", "name,createtxg,userrefs,clones", "-d1", path)
	if err != nil {
		return r, err
	}
	for row := range rows(output, 4) {
		if number(row[1]) <= r.Target.createdTxg {
			continue
		}
		if strings.HasPrefix(row[0], path+"#"+BookmarkPrefix) {
			r.bookmarks = append(r.bookmarks, row[0])
			continue
		}
		later := found[row[0]]
		if err := p.checkExpendable(ctx, row[0], later, number(row[2]), strings.Trim(row[3], "-")); err != nil {
			return r, err
		}
		r.Later = append(r.Later, later)
	}
	output, err = run(ctx, nil, "zfs", "get", "-Hp", "-o", "value", "written@"+snapshot.Snapshot, path)
	r.Written = number(strings.TrimSpace(output))
	return r, err
}

// checkExpendable takes the name of a snapshot or a bookmark, and its columns in a list.
func (p *Pool) checkExpendable(ctx context.Context, path string, later Dataset, holds int64, clones string) error {
	first, _, _ := strings.Cut(clones, ",")
	switch _, ours := later.Ref(); {
	case first != "":
		clone, err := p.Inspect(ctx, first)
		if err != nil {
			return err
		}
		return fmt.Errorf("%w: the clone %s was made from a later state of the volume, and depends on it", ErrInvalid, cmp.Or(clone.Ownership.Record, first))
	case !ours:
		return fmt.Errorf("%w: %s is later, and Stowage did not make it", ErrInvalid, path)
	case holds > 0:
		return fmt.Errorf("%w: the later snapshot %s has a hold; see `zfs holds %s`", ErrInvalid, later.Ownership.Record, path)
	}
	return nil
}

// RollBack destroys the later snapshots, all or none, and returns a volume to r.Target. The volume is then
// given at least size bytes, since a zvol goes back to the size that it had.
func (p *Pool) RollBack(ctx context.Context, volume Ref, r Rollback, size int64) (Dataset, error) {
	return p.update(ctx, volume, func(current Dataset) (Dataset, error) {
		var names []string
		for _, snapshot := range append(slices.Clone(r.Later), r.Target) {
			name, ours := strings.CutPrefix(snapshot.Path, current.Path+"@")
			if !ours {
				return Dataset{}, fmt.Errorf("%w: %s is not a snapshot of %s", ErrInvalid, snapshot.Path, current.Path)
			}
			names = append(names, name)
		}
		if later := names[:len(r.Later)]; len(later) > 0 {
			if err := change(ctx, nil, "destroy", current.Path+"@"+strings.Join(later, ",")); err != nil {
				return Dataset{}, err
			}
		}
		for _, bookmark := range r.bookmarks {
			if err := change(ctx, nil, "destroy", bookmark); err != nil {
				return Dataset{}, err
			}
		}
		// Without -r, ZFS refuses if a snapshot has been taken since r was read.
		if err := change(ctx, nil, "rollback", r.Target.Path); errors.Is(err, errNotNewest) {
			return Dataset{}, fmt.Errorf("%w: %w", ErrBusy, err)
		} else if err != nil {
			return Dataset{}, err
		}
		rolled, err := p.Get(ctx, volume)
		if err != nil {
			return Dataset{}, err
		}
		return grow(ctx, rolled, size)
	})
}
