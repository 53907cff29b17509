package runner

import (
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// Wipe removes a task's directory.
func Wipe(dir Dir) protocol.Report {
	if err := wipe(string(dir)); err != nil && !tree.Absent(err) {
		return failed(fmt.Errorf("remove the task's directory %q: %w", dir, err))
	}
	return protocol.Report{}
}

func wipe(name string) error {
	// An empty task ID joined to the volume's path would name every task.
	if !filepath.IsAbs(name) || filepath.Clean(name) != name || name == "/" {
		return fmt.Errorf("%s takes a clean absolute path below /", protocol.VerbWipe)
	}
	return inDir(filepath.Dir(name), func(volume tree.Place) error {
		if err := discardEarlier(Dir(name), math.MaxInt); err != nil {
			return err
		}
		return volume.Child(filepath.Base(name)).RemoveAll()
	})
}

// discardEarlier gives up the files that attempts before this number staged.
// Each manifest goes first: an upload that is still reading then knows that it
// saw only a part. The rest may be held open, and is then left to the wipe.
func discardEarlier(root Dir, number int) error {
	if info, err := os.Lstat(string(root)); number == 0 || err != nil || !info.IsDir() {
		return nil //nolint:nilerr // There is nothing to discard, and whoever writes there next meets the error.
	}
	return inDir(string(root), func(task tree.Place) error {
		earlier := []tree.Place{task}
		for name, err := range task.Names() {
			if err != nil {
				return err
			}
			if attempt, found := protocol.AttemptOf(name); found && attempt.Files < number {
				earlier = append(earlier, task.Child(name))
			}
		}
		for _, dir := range earlier {
			if err := dir.Child(protocol.DirControl).Child(manifestFile).Remove(); err != nil {
				return err
			}
			_ = dir.Child(protocol.DirFiles).RemoveAll()
		}
		return nil
	})
}
