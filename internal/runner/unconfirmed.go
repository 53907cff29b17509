package runner

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// An executor that runs a tag may have the mounts of another image, since the tag may have moved. Unless it recognises
// its layers, it marks its work as unconfirmed before it begins. Only the workflow hears which digest started, so a worker
// that finds such a mark uploads nothing, and a recovery reports it.

var rootLayers = regexp.MustCompile(`(?m)^\d+ \d+ \S+ / / .* - overlay .*[ ,]lowerdir=([^,\s]+)`)

// layersOf names the layers of a container's root on its node, or returns "". Two containers with one name have the same files and user.
func layersOf(root string) string {
	boot, bootErr := os.ReadFile(filepath.Join(root, "proc/sys/kernel/random/boot_id"))
	table, _ := os.ReadFile(filepath.Join(root, "proc/self/mountinfo")) // Nothing matches then.
	layers := rootLayers.FindSubmatch(table)
	if bootErr != nil || layers == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(boot, "%s %d:%d", layers[1], os.Geteuid(), os.Getegid())))[:protocol.LayersLength]
}

func unconfirmedMark(executor int) string { return fmt.Sprint("unconfirmed-", executor) }

// markIfUnconfirmed returns the container's layers.
func markIfUnconfirmed(c Container, assignment protocol.Assignment) (string, error) {
	layers, expected := layersOf(c.Root), assignment.Expected
	if expected.Digest == "" || layers != "" && slices.Contains(expected.Layers, layers) {
		return layers, nil
	}
	return layers, replace(c.Task.results(), unconfirmedMark(assignment.Executor), 0o644, func(*os.File) error { return nil })
}

// unconfirmed returns the executors that have left a mark.
func (w Worker) unconfirmed(manifest protocol.Manifest) (executors []int) {
	for i := range manifest.Task.Executors {
		if _, err := os.Lstat(filepath.Join(w.dir().results(), unconfirmedMark(i))); !os.IsNotExist(err) {
			executors = append(executors, i)
		}
	}
	return executors
}
