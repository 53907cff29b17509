package runner

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// This file tells a directory output that a command wrote from one that only
// staging made, and finds the older files that a directory lands among.

// unwrittenTime is the modification time of a directory that staging made for
// an output, or inside one. Whatever is done in the directory changes it.
var unwrittenTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// markUnwritten comes after all of the task's directories have been made.
func markUnwritten(files *tree.Tree, task *tes.Task) error {
	outputs, marked := map[string]bool{}, map[string]bool{}
	for _, out := range task.Outputs {
		outputs[path.Clean(out.Path)] = true
	}
	for _, use := range task.Paths() {
		inOutput := false
		for _, dir := range paths.Descent(use.Dir) {
			if inOutput = inOutput || outputs[dir]; !inOutput || marked[dir] {
				continue
			}
			marked[dir] = true
			if place, _, err := files.Stat(dir); err == nil && holdsOnly(files, dir, fs.FileInfo.IsDir) {
				if err := place.SetModTime(unwrittenTime); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// holdsOnly reports whether every file and empty directory at or below name passes a test.
func holdsOnly(files *tree.Tree, name string, test func(fs.FileInfo) bool) bool {
	for leaf, err := range files.Leaves(name) {
		if err != nil || !test(leaf.Info) {
			return false
		}
	}
	return true
}

func asStaged(info fs.FileInfo) bool { return info.IsDir() && info.ModTime().Equal(unwrittenTime) }

// otherwiseNeeded returns the paths that are there for another reason than to be an output, and so may stay empty.
func otherwiseNeeded(task *tes.Task) map[string]bool {
	needed := map[string]bool{}
	for _, use := range task.Paths() {
		needed[use.Path] = needed[use.Path] || use.Role == tes.RoleWorkdir || use.Role == tes.RoleInput
	}
	return needed
}

// findOlderFiles says of each directory that landed among older files that it
// did. One that was never written must not pass off those files as its own.
func (u *uploader) findOlderFiles(ctx context.Context) {
	for _, out := range u.directories {
		switch older, err := u.olderFile(ctx, out); {
		case out.unwritten && err != nil:
			u.faults().add("outputs[%d]: nothing was written to %s, and whether older files are at its URL is unknown: %v", out.index, out.Path, err)
		case older == "":
		case out.unwritten:
			u.faults().add("outputs[%d]: nothing was written to %s, and older files such as %s would be taken for its own", out.index, out.Path, transfer.Redact(older))
		default:
			u.notes.add("outputs[%d]: the directory %s landed among older files, such as %s; none was deleted", out.index, out.Path, transfer.Redact(older))
		}
	}
}

// olderFile returns a URL below the output's that this task did not store, or "".
func (u *uploader) olderFile(ctx context.Context, out *output) (string, error) {
	var unreadable error
	for item, err := range u.client.ListOutput(ctx, out.at("")) {
		switch _, ours := u.sources[fingerprintOfURL(out.at(item.Rel))]; {
		case errors.Is(err, transfer.ErrNoObject):
			return "", nil
		case tree.Unreadable(err):
			unreadable = err
		case err != nil:
			return "", err
		case !ours && !item.Dir:
			return out.at(item.Rel), nil
		}
	}
	return "", unreadable
}
