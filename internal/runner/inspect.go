package runner

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// maxDirEntries keeps one huge directory from using up the listing.
const maxDirEntries = 4000

// Inspect lists the image whose root is given. It goes level by level until the listing is full,
// since a task's paths part from those of its image near the top.
func Inspect(root string) mounts.Image {
	workdir, _ := os.Getwd() // It only informs people.
	image := mounts.Image{User: os.Geteuid(), Group: os.Getegid(), Workdir: workdir, Architecture: runtime.GOARCH, Layers: layersOf(root)}
	image.Dirs = map[string]mounts.Dir{"/": describeDir(root, "/")}
	room := protocol.MaxImageBytes
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if mounts.Covers(runtimeDirs, name) {
			continue
		}
		found, children := listDir(root, name)
		encoded, _ := json.Marshal(found) // Strings always encode.
		if len(encoded) > room {
			if len(encoded) < protocol.MaxImageBytes/16 {
				break
			}
			continue
		}
		room -= len(encoded)
		for at, dir := range found {
			if _, known := image.Dirs[at]; !known || at == name {
				image.Dirs[at] = dir
			}
		}
		queue = append(queue, children...)
	}
	return image
}

// describeDir says all of a directory but its entries.
func describeDir(root, name string) mounts.Dir {
	at := filepath.Join(root, name)
	entries, err := readEntries(at, 1)
	filled := err != nil || len(entries) > 0
	return mounts.Dir{Filled: filled, Unlisted: filled, Writable: unix.Access(at, unix.W_OK|unix.X_OK) == nil}
}

// listDir returns a directory with its entries, and the directories that those are or lead to.
func listDir(root, name string) (found map[string]mounts.Dir, children []string) {
	entries, err := readEntries(filepath.Join(root, name), maxDirEntries+1)
	if err != nil || len(entries) > maxDirEntries {
		return nil, nil
	}
	found = map[string]mounts.Dir{}
	dir := describeDir(root, name)
	dir.Unlisted, dir.Others = false, map[string]string{}
	for _, entry := range entries {
		child := path.Join(name, entry.Name())
		switch {
		case entry.Type().IsRegular():
			dir.Files = append(dir.Files, entry.Name())
		case entry.IsDir():
			found[child], children = describeDir(root, child), append(children, child)
		default:
			target := linkedDir(root, child)
			if dir.Others[entry.Name()] = target; target != "" {
				found[target] = describeDir(root, target)
			}
		}
	}
	slices.Sort(dir.Files)
	slices.Sort(children)
	found[name] = dir
	return found, children
}

// linkedDir returns the directory that name leads to, or "".
func linkedDir(root, name string) string {
	if info, err := os.Stat(filepath.Join(root, name)); err != nil || !info.IsDir() {
		return ""
	}
	target, err := filepath.EvalSymlinks(filepath.Join(root, name))
	if err != nil {
		return ""
	}
	if rel, inside := paths.Rel(root, target); inside {
		return path.Join("/", rel)
	}
	return ""
}

func readEntries(dir string, most int) ([]fs.DirEntry, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(most)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, err
}
