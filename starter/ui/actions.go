package ui

import (
	"context"

	"github.com/stowage-dev/stowage/api"
)

// releaseForm offers to release a workspace, and then to go to Next.
type releaseForm struct {
	api.KeptWorkspace
	Next string
}

func newReleaseForm(kept api.KeptWorkspace, next string) releaseForm { return releaseForm{kept, next} }

func cancelTask(ctx context.Context, v visit) error {
	if err := v.viewer.Cancel(ctx, v.taskID()); err != nil {
		return err
	}
	return v.redirect(taskURL(v.taskID()))
}

// rerunTask takes a key from the form, so that a double click starts one task.
func rerunTask(ctx context.Context, v visit) error {
	id, err := v.viewer.Rerun(ctx, v.taskID(), v.PostFormValue("key"))
	if err != nil {
		return err
	}
	return v.redirect(taskURL(id))
}

func releaseWorkspace(ctx context.Context, v visit) error {
	if err := v.viewer.Release(ctx, v.taskID()); err != nil {
		return err
	}
	return v.redirect(ownPage(v.PostFormValue("next")))
}
