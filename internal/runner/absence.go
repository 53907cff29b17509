package runner

import (
	"context"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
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
func excuse(manifest protocol.Manifest) string {
	task := &manifest.Task
	if task.Resources.Enabled(tes.OptionalOutputs) {
		return "which " + string(tes.OptionalOutputs) + " allows"
	}
	if engine := task.Engine(); engine != "" && !manifest.RequireOutputs {
		return "which is allowed, since this is a task of " + engine + ", and that checks its outputs itself"
	}
	return ""
}

// absence is an optional output that was never written.
type absence struct {
	out  *output
	name string
}

// missing judges an output that was never written.
func (u *uploader) missing(out *output, name string) {
	if u.excuse == "" || u.afterFailure {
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
		u.notes.add("outputs[%d]: %s was never written, %s", a.out.index, a.name, u.excuse)
	}
}
