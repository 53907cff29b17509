package task

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// maxMoves allows for a tag that moves again, or names another image on each node, where it cannot be pinned.
const maxMoves = 3

// Image has no step. Its history is where workers find what an image holds.
func Image(workflow.Context, payload.Inspection) error { return nil }

// noteImages records the images that have started, and pins the task's later Pods to them.
func (t *task) noteImages(ctx workflow.Context, started map[int]payload.StartedImage) {
	for i, executor := range t.task.Executors {
		image, found := started[i]
		if !found || t.digests[i] == image.Digest {
			continue
		}
		t.digests[i] = image.Digest
		if pins := t.jobs.progress.Images; pins[executor.Image] != image.Pinned {
			pins[executor.Image] = image.Pinned
			if image.Before != "" {
				t.Note(ctx, "the tag %s has moved from %s", executor.Image, image.Before)
			}
			t.Note(ctx, "the image %s is %s", executor.Image, image.Digest)
		}
	}
}

// noteRecovery accepts what a recovery found, unless that includes the work of an image which was never checked.
func (r *taskRecord) noteRecovery(ctx workflow.Context, found payload.StepResult) {
	r.recovered = found
	for _, i := range found.Unconfirmed {
		if r.digests[i] == "" && i >= max(len(r.Executors), r.replayed) {
			r.recovered = payload.StepResult{}
			r.Note(ctx, "executor %d does not count, since its Pod was gone before its image could be checked", i)
		}
	}
}

// followTag starts the task again, since its Pod had the mounts for what a tag used to name.
func (t *task) followTag(ctx workflow.Context, tag string) error {
	if t.moves++; t.moves > maxMoves {
		return api.Permanentf("the image %s differs each time that it starts; name it by its digest", tag)
	}
	t.Note(ctx, "the new image of %s may need other mounts", tag)
	t.jobs.progress.Attempt.Number++
	return cmp.Or(t.startOver(ctx), errRescheduled)
}
