package step

import (
	"context"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/transfer"
)

// This file decides what it means when an output is not there, and when something else is at its URL.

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

// missing judges an output that was never written. Even one that may be absent
// is a failure if a reader would find an older file at its URL.
func (u *uploader) missing(ctx context.Context, out *output, name string) {
	excuse := u.excuse()
	if excuse == "" || u.afterFailure {
		u.faults().add("outputs[%d]: %s was never written", out.index, name)
		return
	}
	target := out.at(out.relOfFile(name, ""))
	u.running.Go(func() error {
		switch occupied, err := u.client.Occupied(ctx, target); {
		case occupied:
			u.failures.add("outputs[%d]: %s was never written, and an older file at %s would be taken for it", out.index, name, transfer.Redact(target))
		case err == nil:
			u.notes.add("outputs[%d]: %s was never written, %s", out.index, name, excuse)
		case transfer.Forbidden(err):
			u.notes.add("outputs[%d]: %s was never written, %s; the store does not say whether an older file is at its URL: %v", out.index, name, excuse, err)
		default:
			u.failures.add("outputs[%d]: %s was never written, and whether an older file is at %s is unknown: %v", out.index, name, transfer.Redact(target), err)
		}
		return nil
	})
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
