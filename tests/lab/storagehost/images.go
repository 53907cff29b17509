package storagehost

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// LoadImages copies images from the lab's first node, unless they are unchanged
// since the last time: unpacking is slow under emulation.
func (h *Host) LoadImages(ctx context.Context, images ...string) error {
	for _, image := range images {
		if err := h.loadImage(ctx, image); err != nil {
			return fmt.Errorf("load %s on the storage host: %w", image, err)
		}
	}
	return nil
}

func (h *Host) loadImage(ctx context.Context, image string) error {
	archive := fmt.Sprintf("%s/image-%x.tar", layout.Storage, sha256.Sum256([]byte(image)))
	loaded := archive + ".loaded"
	defer os.Remove(archive)
	if err := h.inLab(ctx, "ctr", "--namespace=k8s.io", "images", "export", archive, image); err != nil {
		return err
	}
	content, err := os.ReadFile(archive)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	if previous, err := os.ReadFile(loaded); err == nil && string(previous) == digest {
		return nil
	}
	// The sync lets the image survive a power cut.
	_, err = h.Run(ctx, "sh", "-c", `ctr --namespace=k8s.io images import "$0" && sync -f /`, archive)
	if err != nil {
		return errors.Join(err, os.RemoveAll(loaded))
	}
	return os.WriteFile(loaded, []byte(digest), 0o644)
}
