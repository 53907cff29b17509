package storagehost

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
)

// LoadImage copies an image from the lab's first node, unless it is unchanged
// since the last time: unpacking is slow under emulation. It returns a digest of the image.
func (h *Host) LoadImage(ctx context.Context, image string) (string, error) {
	archive := h.machine.File(fmt.Sprintf("image-%x.tar", sha256.Sum256([]byte(image))))
	loaded := archive + ".loaded"
	defer os.Remove(archive)
	if err := h.inLab(ctx, "ctr", "--namespace=k8s.io", "images", "export", archive, image); err != nil {
		return "", err
	}
	content, err := os.ReadFile(archive)
	if err != nil {
		return "", err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	if previous, err := os.ReadFile(loaded); err == nil && string(previous) == digest {
		return digest, nil
	}
	// The sync lets the image survive a power cut.
	_, err = h.Run(ctx, "sh", "-c", `ctr --namespace=k8s.io images import "$0" && sync -f /`, archive)
	if err != nil {
		return "", errors.Join(fmt.Errorf("load %s on node %s: %w", image, h.machine, err), os.RemoveAll(loaded))
	}
	return digest, os.WriteFile(loaded, []byte(digest), 0o644)
}
