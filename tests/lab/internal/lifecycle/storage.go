package lifecycle

import (
	"context"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// addStorageHost boots the storage host, unless the lab has one.
func (c Checkout) addStorageHost(ctx context.Context) error {
	tools, err := toolsDir()
	if err != nil {
		return err
	}
	env, err := lab.Attach()
	if err != nil {
		return err
	}
	host, err := storagehost.Up(ctx, storagehost.Sources{
		Root:            filepath.Join(filepath.Dir(tools), "storage-root"),
		Guest:           filepath.Join(string(c), "bin", "lab-guest"),
		Kubelet:         filepath.Join(tools, "kubelet"),
		TemporalAddress: env.PodTemporalAddress,
	})
	if err != nil {
		return err
	}
	return host.LoadImages(ctx, layout.BusyboxImage, layout.UserImage)
}

// reloadStorageHost gives the storage host the Stowage that the rest of the lab runs.
func reloadStorageHost(ctx context.Context) error {
	host, err := storagehost.Attach(ctx)
	if err != nil {
		return err
	}
	if err := installOwners(ctx, host); err != nil {
		return err
	}
	// A part that cannot start is no reason to leave the old image in place.
	var group errgroup.Group
	group.Go(func() error { return host.LoadImages(ctx, layout.StowageImage) })
	group.Go(func() error { return host.Reload(ctx) })
	return group.Wait()
}
