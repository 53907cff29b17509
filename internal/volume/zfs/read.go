package zfs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Get reads a volume or a snapshot that is the caller's. One that has been deleted is not found.
func (p *Pool) Get(ctx context.Context, ref Ref) (Dataset, error) {
	found, err := read(ctx, p.path(ref))
	if err != nil {
		return Dataset{}, err
	}
	return found.live(p.path(ref), ref.UID)
}

// List reads everything below <pool>/csi with one command, oldest first. That
// includes what is Deleted, and what is not Stowage's and so has no Ref. It leaves
// out the snapshots of what is still being received, so that nothing adopts them.
func (p *Pool) List(ctx context.Context) ([]Dataset, error) {
	found, err := read(ctx, "-r", p.containerPath())
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found.oldestFirst(), func(d Dataset) bool {
		volume, _, isSnapshot := strings.Cut(d.Path, "@")
		return d.Path == p.containerPath() || isSnapshot && found[volume].TemporaryFor() != ""
	}), nil
}

// Inspect reads any dataset of the pool by its full name, and changes nothing.
func (p *Pool) Inspect(ctx context.Context, path string) (Dataset, error) {
	if path != p.name && !strings.HasPrefix(path, p.name+"/") {
		return Dataset{}, fmt.Errorf("%w: %q is not the name of a dataset in pool %s", ErrInvalid, path, p.name)
	}
	found, err := read(ctx, path)
	if err != nil {
		return Dataset{}, err
	}
	dataset, exists := found[path]
	if !exists {
		return Dataset{}, fmt.Errorf("%s: %w", path, ErrNotFound)
	}
	return dataset, nil
}

// Children returns the full names of the filesystems and zvols directly below a dataset of the pool.
func (p *Pool) Children(ctx context.Context, path string) ([]string, error) {
	output, err := run(ctx, nil, "zfs", "list", "-H", "-o", "name", "-t", "filesystem,volume", "-d1", path)
	var children []string
	for row := range rows(output, 1) {
		if row[0] != path {
			children = append(children, row[0])
		}
	}
	return children, err
}

// read runs "zfs get" with args. A dataset that does not exist is left out.
func read(ctx context.Context, args ...string) (datasets, error) {
	command := []string{"get", "-Hp", "-t", "filesystem,volume,snapshot", "-o", "name,property,source,value"}
	paths := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	output, err := run(ctx, nil, "zfs", slices.Concat(command, args[:paths], []string{propertyList}, args[paths:])...)
	if err != nil && !onlyAbsent(err) {
		return nil, err
	}
	return parseDatasets(output), nil
}

// onlyAbsent keeps one missing dataset from hiding a fault in another, which
// would then be taken for missing too.
func onlyAbsent(err error) bool {
	failure, ok := errors.AsType[*commandError](err)
	if !ok || failure.stderr == "" {
		return false
	}
	for line := range strings.Lines(failure.stderr) {
		if !strings.Contains(line, "dataset does not exist") {
			return false
		}
	}
	return true
}

// owned returns the dataset at path if it bears uid.
func (all datasets) owned(path, uid string) (Dataset, error) {
	dataset, exists := all[path]
	switch {
	case !exists:
		return Dataset{}, fmt.Errorf("%s: %w", path, ErrNotFound)
	case dataset.mayYetBeMarked():
		return Dataset{}, fmt.Errorf("%w: %s has only just been created, and has no ownership properties yet", ErrBusy, path)
	case dataset.Ownership.UID == "":
		return Dataset{}, fmt.Errorf("%w: %s was not made by Stowage", ErrNotOwned, path)
	case dataset.Ownership.UID != uid:
		return Dataset{}, fmt.Errorf("%w: %s was made for %s, not %s", ErrNotOwned, path, dataset.Ownership.UID, uid)
	}
	return dataset, nil
}

// live is like owned, but counts a deleted dataset as gone.
func (all datasets) live(path, uid string) (Dataset, error) {
	dataset, err := all.owned(path, uid)
	if err == nil && dataset.Deleted {
		return Dataset{}, fmt.Errorf("%s has been deleted: %w", path, ErrNotFound)
	}
	return dataset, err
}
