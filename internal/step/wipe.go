package step

import (
	"fmt"
	"path/filepath"

	"github.com/stowage-dev/stowage/internal/tree"
	"github.com/stowage-dev/stowage/internal/wire"
)

// Wipe removes a task's directory.
func Wipe(dir Dir) wire.Report {
	if err := wipe(string(dir)); err != nil && !tree.Absent(err) {
		return failed(fmt.Errorf("remove the task's directory %q: %w", dir, err))
	}
	return wire.Report{}
}

func wipe(name string) error {
	// An empty task ID joined to the volume's path would name every task.
	if !filepath.IsAbs(name) || filepath.Clean(name) != name || name == "/" {
		return fmt.Errorf("%s takes a clean absolute path below /", wire.VerbWipe)
	}
	volume, err := tree.Chroot(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer volume.Close()
	place, err := volume.LocateLink("/" + filepath.Base(name))
	if err != nil {
		return err
	}
	return place.RemoveAll()
}
