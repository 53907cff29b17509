package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// This file fits a Job's mounts to its images.
//
// Only kubelet can resolve a tag, so a Job is pinned to a digest only if a node has resolved the tag since the task was
// submitted: in an inspection, or in an earlier Pod of the task. Otherwise it runs the tag, with the mounts for the digest
// that this last named, and no result counts until the Pod's status has shown that the mounts suit the image that started.

// movedTimeout is for how long a Pod runs on unchecked while its new image is inspected. It then starts again.
const movedTimeout = time.Minute

var errPreempted = errors.New("the task has lost its place in its queue")

// mountFiles returns a planned Job with its executors' mounts. job is that Job as it would be made without them.
func (c *Cluster) mountFiles(ctx context.Context, request payload.JobRequest, job *batchv1.Job, rules namespaceRules) (payload.Job, error) {
	// One digest can name an image for each architecture, so a task keeps to that on which it was staged.
	if own := request.Progress.Architecture; own != "" && job.Spec.Template.Spec.NodeSelector[corev1.LabelArchStable] == "" {
		request.Job.Object, job = *plan.OnArchitecture(&request.Job.Object, own), plan.OnArchitecture(job, own)
	}
	ctx, release := context.WithCancel(ctx)
	defer release()
	in, err := c.newInspector(ctx, request.Owner, job, request.Progress.Inputs, rules)
	if err != nil {
		return payload.Job{}, err
	}
	existing, err := find(ctx, c.client.BatchV1().Jobs(job.Namespace), "Job", job.Name)
	if err != nil {
		return payload.Job{}, err
	}
	var mounted map[string]plan.Mounted
	switch {
	case existing != nil:
		// An earlier try has chosen, and a tag may have moved since.
		mounted = plan.MountsOf(&existing.Spec.Template.Spec)
	case plan.QueueOf(in.worker) != "" && suspended(in.worker):
		err = cmp.Or(c.abandonInspections(ctx, request.Owner), errPreempted)
	default:
		mounted, err = in.choose(ctx, request)
	}
	if err != nil {
		return payload.Job{}, err
	}
	planned, err := plan.Mount(request.Job, in.task, mounted, request.Progress)
	if err != nil {
		return planned, api.Permanentf("give the executors their mounts: %v", err)
	}
	return planned, nil
}

func (in *inspector) choose(ctx context.Context, request payload.JobRequest) (map[string]plan.Mounted, error) {
	pod := &in.job.Spec.Template.Spec
	mounted, images := map[string]plan.Mounted{}, map[string]mounts.Image{}
	for _, executor := range plan.Executors(pod) {
		if _, known := images[executor.Image]; known {
			continue
		}
		found, key, err := in.inspect(ctx, executor, executor.Image)
		if err != nil {
			return nil, err
		}
		chosen := plan.Mounted{Image: executor.Image, Architecture: found.Image.Architecture}
		if !found.Time.Before(request.Submitted) {
			chosen.Image = plan.Pin(executor.Image, found.ID)
		}
		if digest := plan.DigestOf(found.ID); plan.DigestOf(chosen.Image) == "" {
			in.layers.add(in.job.Namespace, digest, found.Image.Layers)
			chosen.Expected = protocol.Expected{Digest: digest, Layers: in.layers.of(in.job.Namespace, digest), Key: key}
		}
		mounted[executor.Image], images[executor.Image] = chosen, found.Image
	}
	points, err := plan.ChooseMounts(pod, in.task, images)
	if err != nil {
		return nil, api.Permanentf("%v", err)
	}
	byContainer := map[string]plan.Mounted{}
	for _, executor := range plan.Executors(pod) {
		chosen := mounted[executor.Image]
		chosen.Points = points[executor.Image]
		byContainer[executor.Name] = chosen
	}
	return byContainer, nil
}

// checkImages lists the images that have started in a Pod. Its Observation has Moved or Wait set unless their mounts suit them.
func (c *Cluster) checkImages(ctx context.Context, job *batchv1.Job, pod *corev1.Pod, running payload.RunningJob) (payload.Observation, error) {
	seen := payload.Observation{Images: map[int]payload.StartedImage{}}
	for _, executor := range plan.Executors(&job.Spec.Template.Spec) {
		id := containerStatus(pod, executor.Name).ImageID
		assignment, err := plan.AssignmentOf(&executor)
		if err != nil || plan.DigestOf(id) == "" || slices.Contains(running.Checked, assignment.Executor) {
			continue
		}
		started := payload.StartedImage{Digest: plan.DigestOf(id), Pinned: plan.Pin(executor.Image, id)}
		if assignment.Expected.Digest != started.Digest {
			started.Before = assignment.Expected.Digest
		}
		if seen.Images[assignment.Executor] = started; started.Before == "" || seen.Moved != "" {
			continue
		}
		suit, err := c.mountsSuit(ctx, job, running, executor, assignment, started)
		switch wait, _ := errors.AsType[*api.Wait](err); {
		case wait != nil && wait.Cause == api.CauseOther:
			return payload.Observation{Wait: wait, Inspecting: true}, nil
		case err != nil && wait == nil && !isPermanent(err):
			return seen, err
		// An inspection that is held up may wait for this very Pod's room. The task's next Job begins another.
		case !suit:
			seen.Moved = executor.Image
		}
	}
	return seen, nil
}

// needsImageCheck reports whether a Job's success counts only once its image has been checked.
// That of a Pod with a worker does not need it, since the worker fails rather than upload unconfirmed work.
func needsImageCheck(job *batchv1.Job, running payload.RunningJob) bool {
	last := running.Steps[len(running.Steps)-1]
	return last.Kind == payload.StepExecutor && !slices.Contains(running.Checked, last.Executor) &&
		plan.MountsOf(&job.Spec.Template.Spec)[last.Container].Expected.Digest != ""
}

// mountsSuit reports whether the image to which a tag has moved needs the mounts that its executor has. It notes the move for later tasks.
func (c *Cluster) mountsSuit(
	ctx context.Context, job *batchv1.Job, running payload.RunningJob, executor corev1.Container, assignment protocol.Assignment, started payload.StartedImage,
) (bool, error) {
	rules, err := c.readRules(ctx, job.Namespace)
	if err != nil {
		return false, err
	}
	ctx, release := context.WithCancel(ctx)
	defer release()
	in, err := c.newInspector(ctx, running.Owner, job, running.Inputs, rules)
	if err != nil {
		return false, err
	}
	tag, points := executor.Image, assignment.Mounts
	executor.Image, in.longest = started.Pinned, movedTimeout
	found, _, err := in.inspect(ctx, executor, started.Digest)
	if err != nil || plan.DigestOf(found.ID) != started.Digest {
		return false, err
	}
	if err := c.moveTag(ctx, tag, assignment.Expected, found); err != nil {
		return false, err
	}
	// An input that it mounts for the sake of another image in its Pod may stay mounted.
	plan.KeepMounted(in.task, points)
	needed, err := plan.ChooseMounts(&job.Spec.Template.Spec, in.task, map[string]mounts.Image{tag: found.Image})
	return err == nil && slices.Equal(needed[tag], points) && found.Image.Architecture == assignment.Architecture, nil
}

// moveTag makes found the answer for a tag, unless that has been seen to move on already.
func (c *Cluster) moveTag(ctx context.Context, tag string, before protocol.Expected, found *payload.Inspection) error {
	last, err := c.Inspections.Load(ctx, before.Key)
	if err != nil || last != nil && plan.DigestOf(last.ID) != before.Digest {
		return err
	}
	// It has no time, since it was asked for by its digest.
	return c.Inspections.Save(ctx, before.Key, &payload.Inspection{Reference: tag, ID: found.ID, Image: found.Image})
}
