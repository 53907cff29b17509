package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// This file learns what an image holds. Tasks that need the same answer wait for one Job, and whichever reads it stores it for all.

const (
	// inspectTimeout is for how long one activity sits out inspections.
	inspectTimeout = 5 * time.Second
	// annotationBegun is an inspection's time of creation, which Kubernetes rounds down to a second.
	annotationBegun = "stowage.dev/begun"
)

// Inspections holds what images have been found to hold, for every worker.
type Inspections interface {
	// Load returns nil for a key that has no answer.
	Load(ctx context.Context, key string) (*payload.Inspection, error)
	Save(ctx context.Context, key string, found *payload.Inspection) error
}

// inspector inspects the images of one Job.
type inspector struct {
	*Cluster
	owner       payload.Owner
	job, worker *batchv1.Job
	task        *tes.Task
	rules       namespaceRules
	// deadline ends this activity's wait. longest, if set, is the age at which an inspection is given up, as is one that is held up.
	deadline time.Time
	longest  time.Duration
}

func (c *Cluster) newInspector(ctx context.Context, owner payload.Owner, job *batchv1.Job, inputs mounts.Inputs, rules namespaceRules) (_ *inspector, err error) {
	in := &inspector{Cluster: c, owner: owner, job: job, worker: job, rules: rules, deadline: time.Now().Add(inspectTimeout)}
	if job.Name != string(owner.TaskID) {
		if in.worker, err = c.liveWorker(ctx, owner); err != nil {
			return nil, err
		}
	}
	manifest, err := plan.ManifestOf(in.worker)
	if err != nil {
		return nil, api.Permanentf("%v", err)
	}
	if archived := plan.ArchivedOf(manifest); archived != nil {
		if manifest.Task.Inputs, err = c.ArchivedInputs(ctx, *archived); err != nil {
			return nil, err
		}
	}
	in.task = inputs.Correct(manifest.Task)
	return in, nil
}

// inspect returns what is known under a reference or a digest, and its key. Failing that, it inspects the executor's image, or returns an api.Wait.
func (in *inspector) inspect(ctx context.Context, executor corev1.Container, image string) (_ *payload.Inspection, key string, _ error) {
	want := plan.InspectionJob(in.job, in.worker, executor)
	if err := in.rules.fit(want, nil); err != nil {
		return nil, "", err
	}
	found, key, err := in.answer(ctx, question{job: want, image: image})
	if own := want.Spec.Template.Spec.NodeSelector[corev1.LabelArchStable]; found != nil && own != "" && found.Image.Architecture != own {
		return in.answer(ctx, question{job: want, image: image, architecture: own})
	}
	return found, key, err
}

// question asks what an image holds. It has an architecture only if the general answer is for another.
type question struct {
	job                 *batchv1.Job
	image, architecture string
}

func (q question) keyOf(image string) string {
	return plan.InspectionKey(q.job, image) + q.architecture
}

func (in *inspector) answer(ctx context.Context, q question) (_ *payload.Inspection, key string, _ error) {
	key = q.keyOf(q.image)
	if found, err := in.Inspections.Load(ctx, key); found != nil || err != nil {
		return found, key, err
	}
	found, err, _ := in.inspecting.Do(fmt.Sprint(q.job.Namespace, q.job.Name, key, in.longest), func() (any, error) { return in.await(ctx, q) })
	return found.(*payload.Inspection), key, err
}

// await sits out a quick inspection. A wait with a cause comes back at once, to be shown and to meet its deadline.
func (in *inspector) await(ctx context.Context, q question) (found *payload.Inspection, err error) {
	var explained error
	err = poll(ctx, time.Until(in.deadline), func() (err error) {
		found, err = in.advance(ctx, q)
		if wait, ok := errors.AsType[*api.Wait](err); ok && wait.Cause != api.CauseOther {
			explained = err
			return nil
		}
		return err
	})
	return found, cmp.Or(err, explained)
}

// advance makes the Job if it is needed and missing. Once that has ended, it stores the answer and then deletes the Job.
func (in *inspector) advance(ctx context.Context, q question) (*payload.Inspection, error) {
	want := q.job
	jobs, image := in.client.BatchV1().Jobs(want.Namespace), want.Spec.Template.Spec.Containers[0].Image
	underWay := api.Waitf(api.CauseOther, "the Job %s inspects the image %s", want.Name, image)
	job, err := find(ctx, jobs, "Job", want.Name)
	if err != nil {
		return nil, err
	}
	// Read after the Job, so that one which another worker has finished with is not made again.
	found, err := in.Inspections.Load(ctx, q.keyOf(q.image))
	var seen payload.Observation
	switch {
	case err != nil, job == nil && found != nil:
		return found, err
	case job == nil:
		return nil, cmp.Or(in.create(ctx, want.DeepCopy()), error(underWay))
	case job.Labels[plan.LabelInspectedFor] == "":
		return nil, api.Permanentf("inspect the image %s: the Job %s exists already and is not Stowage's", image, job.Name)
	case found == nil:
		if found, seen, err = in.read(ctx, job); found != nil {
			err = in.store(ctx, q, found)
		}
	}
	if in.longest > 0 && (time.Since(begunAt(job)) > in.longest || seen.Wait != nil && seen.Wait.Cause != api.CauseOther) {
		seen.Failure = "the inspection is held up"
	}
	if err == nil && (found != nil || seen.Lost != "" || seen.Failure != "") {
		err = remove(ctx, jobs, "Job", job)
	}
	switch {
	case err != nil || found != nil:
		return found, err
	case seen.Failure != "":
		return nil, api.Permanentf("%s", seen.Failure)
	case seen.Lost != "":
		return nil, api.Waitf(api.CauseOther, "the inspection of the image %s starts again: %s", image, seen.Lost)
	}
	return nil, cmp.Or(seen.Wait, underWay)
}

// store keeps an answer under the reference that the node was given, and under the digest that it found.
func (in *inspector) store(ctx context.Context, q question, found *payload.Inspection) error {
	for _, key := range slices.Compact([]string{q.keyOf(found.Reference), q.keyOf(cmp.Or(found.ID, found.Reference))}) {
		if err := in.Inspections.Save(ctx, key, found); err != nil {
			return err
		}
	}
	return nil
}

func (in *inspector) create(ctx context.Context, job *batchv1.Job) error {
	if in.owner.WorkerUID != "" {
		if err := in.makeRoom(ctx, in.owner, in.job.Name, in.rules); err != nil {
			return err
		}
	} else if err := in.rules.checkRoomForTwo(); err != nil {
		return err
	}
	if plan.QueueOf(in.worker) != "" {
		// The task is admitted by now. In the queue by itself, the Job could wait behind a task that waits for this one.
		admitWithWorker(in.owner, &job.ObjectMeta)
	}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, annotationBegun, time.Now().UTC().Format(time.RFC3339Nano))
	_, err := in.client.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return k8s.Failed("create Job "+job.Name, err)
}

// read returns an inspection's answer, or else where its Job stands.
func (in *inspector) read(ctx context.Context, job *batchv1.Job) (*payload.Inspection, payload.Observation, error) {
	pod, err := in.podOf(ctx, job)
	if err != nil || pod == nil {
		return nil, withoutPod(job, in.watcher.warning(job)), err
	}
	main := job.Spec.Template.Spec.Containers[0]
	container := cmp.Or(failedInit(pod), main.Name)
	end := ending{container: container, state: containerState(pod, container).Terminated, disruption: disruption(pod)}
	switch {
	case end.disruption != "", cutOff(end.state), end.state == nil && podEnded(pod):
		// It has nothing to lose, and on a dead node it would stay.
		return nil, payload.Observation{Lost: cmp.Or(end.disruption, "its Pod failed")}, in.giveUp(ctx, pod)
	case pod.Spec.NodeName == "":
		return nil, unscheduled(pod, nil, slowStart(pod)), nil
	case end.state == nil:
		return nil, starting(pod, main.Name, in.watcher.warning(pod), slowStart(pod)), nil
	}
	if end.log, err = in.readTail(ctx, pod, container, 0); err != nil && !neverRan(end.state) {
		return nil, payload.Observation{}, err
	}
	report := end.log.Report
	if report != nil && report.Image != nil {
		return &payload.Inspection{Reference: main.Image, ID: containerStatus(pod, main.Name).ImageID, Time: begunAt(job), Image: *report.Image}, payload.Observation{}, nil
	}
	why := end.crash()
	if report != nil && report.Error != "" {
		why = report.Error + "; Kubernetes.WorkerImage must be the image of the Stowage that is running"
	}
	return nil, payload.Observation{Failure: fmt.Sprintf("the image %s cannot be inspected: %s", main.Image, why)}, nil
}

func begunAt(job *batchv1.Job) time.Time {
	begun, _ := time.Parse(time.RFC3339Nano, job.Annotations[annotationBegun]) // The zero time pins nothing.
	return begun
}

// abandonInspections deletes those that a task began. Another task that waits for one makes it again.
func (c *Cluster) abandonInspections(ctx context.Context, owner payload.Owner) error {
	list, err := c.client.BatchV1().Jobs(owner.Namespace).List(ctx, metav1.ListOptions{LabelSelector: plan.LabelInspectedFor + "=" + string(owner.TaskID)})
	if err != nil {
		return fmt.Errorf("list the inspections of the task's images: %w", err)
	}
	for _, job := range list.Items {
		if err := remove(ctx, c.client.BatchV1().Jobs(job.Namespace), "Job", &job); err != nil {
			return err
		}
	}
	return nil
}
