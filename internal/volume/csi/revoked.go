package csi

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/internal/volume/export"
)

// A node can lose a block volume while it is cut off. Its kernel then retries the connection for
// ever, and whatever waits for the device can be neither killed nor unmounted. Dropping
// the connection fails those writes, which the target would never have taken.

const revocationPoll = 3 * time.Second

// dropRevoked drops each connection that is down, and whose attachment has ended. Another may be down because the node's address has changed.
func (p *Plugin) dropRevoked(ctx context.Context) {
	controllers, _ := filepath.Glob(allControllers) // Only a malformed pattern fails.
	for _, controller := range controllers {
		host := export.HostNQN(read(controller, "hostnqn"))
		attachment, ours := host.Attachment()
		if !ours || read(controller, "state") == "live" {
			continue
		}
		metadata, err := p.options.Volumes.Metadata(ctx, attachment)
		switch {
		case err != nil:
		case export.HostNQNOf(p.options.Node, metadata) == host:
			err = p.options.Volumes.Reconnecting(ctx, attachment)
		default:
			nqn := read(controller, "subsysnqn")
			p.options.Logger.WarnContext(ctx, "this node has lost a volume, so its unwritten data is dropped", "subsystem", nqn)
			// By now the controller's number may be another's.
			if export.HostNQN(read(controller, "hostnqn")) == host {
				err = writeExisting(filepath.Join(controller, "delete_controller"), "1")
			}
		}
		if err != nil {
			p.options.Logger.WarnContext(ctx, "cannot check a connection that is down", "attachment", attachment, "error", err)
		}
	}
}

// stale reports whether a block volume was staged on a connection that is gone, or was an earlier attachment's.
func (p *Plugin) stale(id string, host export.HostNQN) (bool, error) {
	staged, err := p.notedSubsystem(id)
	if staged == "" {
		return false, err
	}
	return !slices.ContainsFunc(staged.controllers(), func(controller string) bool {
		connected := export.HostNQN(read(controller, "hostnqn"))
		return connected == host || connected == "" // Before Linux 5.7 it is not shown.
	}), nil
}

// unstageStale unstages a volume if it is stale. The connection goes first, or the unmount would wait for it.
func (p *Plugin) unstageStale(id, path string, host export.HostNQN) error {
	if stale, err := p.stale(id, host); !stale {
		return err
	}
	if err := p.disconnect(id); err != nil {
		return err
	}
	return p.unstage(id, path)
}
