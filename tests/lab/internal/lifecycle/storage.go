package lifecycle

import (
	"context"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// addStorageHost boots the storage host, unless the lab has one.
func (c Checkout) addStorageHost(ctx context.Context) (*storagehost.Host, error) {
	tools, err := toolsDir()
	if err != nil {
		return nil, err
	}
	host, err := storagehost.Up(ctx, storagehost.Sources{
		Root:     filepath.Join(filepath.Dir(tools), "storage-root"),
		Guest:    filepath.Join(string(c), "bin", "lab-guest"),
		Kubelet:  filepath.Join(tools, "kubelet"),
		Enforcer: filepath.Join(tools, layout.Enforcer),
	})
	if err != nil {
		return nil, err
	}
	for _, image := range []string{layout.BusyboxImage, layout.UserImage} {
		if _, err := host.LoadImage(ctx, image); err != nil {
			return nil, err
		}
	}
	return host, nil
}

// upWithStorage runs the checkout's Stowage on both nodes.
func (c Checkout) upWithStorage(ctx context.Context) error {
	var host *storagehost.Host
	var group errgroup.Group
	group.Go(func() error { return c.reload(ctx) })
	group.Go(func() (err error) {
		host, err = c.addStorageHost(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	build, err := host.LoadImage(ctx, layout.StowageImage)
	if err != nil {
		return err
	}
	owners, err := host.Owners(ctx)
	if err != nil {
		return err
	}
	// The chart makes its VolumeSnapshotClass only where it finds the CRDs.
	if err := addSnapshotController(ctx); err != nil {
		return err
	}
	if err := c.installChart(ctx, owners, build); err != nil {
		return err
	}
	if err := c.allowBackups(ctx); err != nil {
		return err
	}
	first, err := restrictClusterPool()
	if err == nil && first {
		// Turning volumes on takes a restart too.
		err = supervisorClient.Reload(ctx)
	}
	if err != nil {
		return err
	}
	return host.AwaitPods(ctx, build, layout.StoragePods()...)
}
