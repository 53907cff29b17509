package step

import (
	"context"
	"io/fs"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/transfer"
)

// This file decides what it means when an output is not there, and when something else is at its URL.

// unwrittenTime is the modification time that staging gives to a DIRECTORY output.
// Whatever is done in the directory changes it.
var unwrittenTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// faults hears of an output that cannot be stored. After an executor's failure that is only to be expected.
func (u *uploader) faults() *messages {
	if u.afterFailure {
		return &u.notes
	}
	return &u.failures
}

// remarks hears of what is left out of an output that can do without it.
func (u *uploader) remarks() *messages {
	if u.manifest.RequireOutputs {
		return u.faults()
	}
	return &u.notes
}

// excuse says why an output need not be written, or "" if it must be.
func (u *uploader) excuse() string {
	task := &u.manifest.Task
	if task.Resources.Enabled(tes.OptionalOutputs) {
		return "which " + string(tes.OptionalOutputs) + " allows"
	}
	if engine := task.Engine(); engine != "" && !u.manifest.RequireOutputs {
		return "which is allowed, since this is a task of " + engine + ", and that checks its outputs itself"
	}
	return ""
}

// unwritten reports whether an empty directory is there only because staging
// made it for an output. A working directory or an input would be there in any case.
func (u *uploader) unwritten(name string, info fs.FileInfo) bool {
	return info.ModTime().Equal(unwrittenTime) && !slices.ContainsFunc(u.manifest.Task.Paths(), func(use tes.PathUse) bool {
		return use.Path == name && (use.Role == tes.RoleWorkdir || use.Role == tes.RoleInput)
	})
}

// absence is an optional output that was never written.
type absence struct {
	out  *output
	name string
}

// missing judges an output that was never written.
func (u *uploader) missing(out *output, name string) {
	if u.excuse() == "" || u.afterFailure {
		u.faults().add("outputs[%d]: %s was never written", out.index, name)
		return
	}
	u.absences = append(u.absences, absence{out: out, name: name})
}

// checkAbsence fails an optional output that was never written, unless it is known
// that a reader finds no older file at its URL. The other outputs have been stored by now.
func (u *uploader) checkAbsence(ctx context.Context, a absence) {
	target := a.out.at(a.out.relOfFile(a.name, ""))
	switch occupied, err := u.client.Occupied(ctx, target); {
	case occupied:
		u.failures.add("outputs[%d]: %s was never written, and an older file at %s would be taken for it", a.out.index, a.name, transfer.Redact(target))
	case err != nil:
		u.failures.add("outputs[%d]: %s was never written, and whether an older file is at %s is unknown: %v", a.out.index, a.name, transfer.Redact(target), err)
	default:
		u.notes.add("outputs[%d]: %s was never written, %s", a.out.index, a.name, u.excuse())
	}
}

// findOlderFiles says of each directory that landed among older files that it
// did. Staging makes a DIRECTORY output, so one that is still empty may never
// have been written, and must not pass off those files as its own.
func (u *uploader) findOlderFiles(ctx context.Context) {
	for _, out := range u.directories {
		switch older := transfer.Redact(u.olderFile(ctx, out)); {
		case older == "":
		case out.empty && out.Type == tes.Directory:
			u.faults().add("outputs[%d]: nothing was written to %s, and older files such as %s would be taken for its own", out.index, out.Path, older)
		default:
			u.notes.add("outputs[%d]: the directory %s landed among older files, such as %s; none was deleted", out.index, out.Path, older)
		}
	}
}

// olderFile returns a URL below the output's that this task did not store. It
// returns "" if there is none, or the output's URL cannot be listed.
func (u *uploader) olderFile(ctx context.Context, out *output) string {
	for item, err := range u.client.List(ctx, out.at(""), tes.Directory) {
		if err != nil {
			break
		}
		if _, ours := u.sources[fingerprintOfURL(out.at(item.Rel))]; !ours && !item.Dir {
			return out.at(item.Rel)
		}
	}
	return ""
}
