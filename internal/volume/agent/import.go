package agent

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// InspectImport checks that a dataset may be imported, and returns its size.
func (a *Agent) InspectImport(ctx context.Context, found payload.Import) (bytes int64, err error) {
	err = a.act(ctx, types.UID(found.Path), func(h host) error {
		pool, err := h.open(ctx, &found.Placement)
		if err != nil {
			return err
		}
		dataset, err := inspect(ctx, pool, found.Path, found.Protocol)
		if bytes = dataset.Size; bytes == 0 {
			bytes = (dataset.Referenced + dataset.Available) / zfs.MinSize * zfs.MinSize
		}
		bytes = max(bytes, zfs.MinSize)
		if err != nil {
			return err
		}
		return checkChildless(ctx, pool, dataset)
	})
	return bytes, err
}

// inspect reads an import's dataset, under its pool's present name. It is all
// that is ever done to one: an import is not marked, mounted or changed.
func inspect(ctx context.Context, pool *zfs.Pool, path string, protocol v1alpha1.Protocol) (zfs.Dataset, error) {
	_, within, below := strings.Cut(path, "/")
	if !below {
		return zfs.Dataset{}, api.Permanentf("%s is a whole pool; name a dataset in it", path)
	}
	dataset, err := pool.Inspect(ctx, pool.Name()+"/"+within)
	switch {
	case err != nil:
		return dataset, err
	case dataset.Managed():
		return dataset, api.Permanentf("%s is managed by Stowage, and cannot be imported", path)
	case dataset.Encrypted:
		return dataset, api.Permanentf("%s is encrypted, and cannot be imported", path)
	case dataset.Kind != kindOf(protocol):
		return dataset, api.Permanentf("%s is a ZFS %s, and %s serves a %s", path, dataset.Kind, protocol, kindOf(protocol))
	case dataset.Kind == zfs.Filesystem && !dataset.Mounted:
		return dataset, api.Permanentf("%s is not mounted; mount it on its host first", path)
	}
	return dataset, nil
}

// checkChildless refuses a filesystem with children, which NFS would show as empty folders.
func checkChildless(ctx context.Context, pool *zfs.Pool, dataset zfs.Dataset) error {
	children, err := pool.Children(ctx, dataset.Path)
	if err != nil || len(children) == 0 {
		return err
	}
	return api.Permanentf("%s has child datasets, whose data Pods would not see; import each of them, or move them out with zfs rename: %s",
		dataset.Path, strings.Join(children, ", "))
}
