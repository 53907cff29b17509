package task

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

const (
	// maxRemounts bounds how often one Job is made again for its mounts.
	maxRemounts    = 3
	maxRetryWindow = 10 * 365 * 24 * time.Hour
)

func describe(s payload.Step) string {
	switch s.Kind {
	case payload.StepExecutor:
		return fmt.Sprintf("executor %d", s.Executor)
	case payload.StepStage:
		return "staging"
	case payload.StepUpload:
		return "the upload"
	case payload.StepRecover:
		return "the check of the task's files"
	case payload.StepLogs:
		return "the copy of the logs to the archive"
	case payload.StepTidy:
		return "the removal of the upload's unfinished files"
	default:
		return "the removal of the task's directory"
	}
}

func describeAll(steps []payload.Step) string {
	if len(steps) == 1 {
		return describe(steps[0])
	}
	return "the steps from " + describe(steps[0]) + " on"
}

// jobRunner takes Jobs through their steps, whatever the layout, and replaces
// Pods that are lost.
type jobRunner struct {
	*durable.Waiter
	owner     payload.Owner
	tally     *tally
	tailBytes int
	submitted time.Time
	progress  payload.Progress
	// queued is set for a task in a queue, and is the placement with which it asked to be admitted.
	queued *payload.Placement
	// hold is set for a rerun, and keeps its borrowed workspace for as long as an upload may take.
	hold func(workflow.Context) error
	// started and ended hear of each step. An error from ended stops the Job.
	started func(workflow.Context, payload.Step, api.Container)
	ended   func(workflow.Context, payload.Step, payload.StepResult) error
	// stopped, if set, hears of a Pod that leaves steps untaken, for whatever reason.
	stopped func(workflow.Context, []payload.Step, payload.Observation)
	// images and moved are set where there are executors. One hears of the images that
	// have started, and the other of a tag that has moved to an image with other mounts.
	images func(workflow.Context, map[int]payload.StartedImage)
	moved  func(workflow.Context, string) error
	// digests is that of the task's record.
	digests map[int]string
	// lost, if set, hears of a lost Pod with the steps that it had left. Unless
	// it returns an error, the same Job is made again.
	lost func(workflow.Context, []payload.Step, payload.Observation) error
	// abandoned, if set, hears instead of a lost Pod that will not be replaced.
	abandoned func(workflow.Context, []payload.Step, payload.Observation) error
}

// tally keeps count of a task's Jobs.
type tally struct {
	// retries is how many more lost Pods may be replaced.
	retries int
	// excused counts the lost Pods that use up no retry, such as those that a queue has stopped.
	excused int
	// unfinished counts those that may exist, and were not seen to finish.
	unfinished int
	finished   payload.Roster
	// made counts the attempts at each planned Job, and remounts holds what its probes have asked for.
	made     map[string]int
	remounts map[string][]payload.Remount
}

func newTally(retries int) *tally {
	return &tally{retries: retries, made: map[string]int{}, remounts: map[string][]payload.Remount{}}
}

func (t *tally) finish(job payload.JobRef, pod string) {
	if pod != "" {
		t.unfinished--
		t.finished = append(t.finished, payload.FinishedJob{Job: job.Name, Pod: pod})
	}
}

func (t *tally) roster() payload.Roster {
	if t.unfinished > 0 {
		return nil
	}
	return t.finished
}

// creation is how a Job is asked for.
type creation func(workflow.Context, payload.JobRequest) (payload.JobRef, error)

func createJob(ctx workflow.Context, request payload.JobRequest) (payload.JobRef, error) {
	return durable.Call(ctx, clusterPool.CreateJob, request)
}

// create waits out a full quota, an inspection or an outage. Each try puts the whole Job in the history,
// so once the wait is on record Temporal retries by itself, in ever longer retry windows.
func (r *jobRunner) create(ctx workflow.Context, planned payload.Job, activity creation) (job payload.JobRef, err error) {
	if err := r.awaitAdmission(ctx, true); err != nil {
		return job, err
	}
	name := planned.Object.Name
	request := payload.JobRequest{Owner: r.owner, Job: planned, Attempt: r.tally.made[name], Remounts: r.tally.remounts[name], Progress: r.progress, Submitted: r.submitted}
	r.tally.unfinished++
	r.tally.made[name]++
	ctx = durable.InCluster(ctx, "create the Job for %s", describeAll(request.Job.Steps))
	try, window := ctx, time.Minute
	err = r.Retry(ctx, func() (err error) {
		job, err = activity(try, request)
		if wait := durable.WaitOf(err); wait != nil {
			if window = min(2*window, maxRetryWindow); r.Deadlines[wait.Cause] > 0 {
				window = min(window, r.Deadlines[wait.Cause]/4)
			}
			// A wait for anything else comes back at once, to be shown and to meet its deadline.
			request.Patient, request.Cause = true, wait.Cause
			if try = workflow.WithScheduleToCloseTimeout(ctx, window); durable.NotTaken(err) {
				try = workflow.WithScheduleToStartTimeout(try, window/2)
			} else {
				try = workflow.WithRetryPolicy(try, temporal.RetryPolicy{MaximumInterval: 15 * time.Second})
			}
		}
		return err
	})
	if err == nil && job.Preempted {
		r.tally.unfinished--
		r.tally.made[name]--
		return r.create(ctx, planned, activity)
	}
	return job, err
}

// run creates a Job and sees it through.
func (r *jobRunner) run(ctx workflow.Context, planned payload.Job) error {
	job, err := r.create(ctx, planned, createJob)
	if err != nil {
		return err
	}
	return r.finish(ctx, planned, job, nil)
}

func (r *jobRunner) running(planned payload.Job, job payload.JobRef) payload.RunningJob {
	return payload.RunningJob{Owner: r.owner, Job: job, Steps: planned.Steps, TailBytes: r.tailBytes, Inputs: r.progress.Inputs}
}

// finish sees a created Job through, beginning with a first look at it if there has been
// one. A step that has ended is not waited for again, and the step program will not repeat it.
func (r *jobRunner) finish(ctx workflow.Context, planned payload.Job, job payload.JobRef, first *payload.Observation) error {
	running := r.running(planned, job)
	for remounts := 0; ; first = nil {
		seen, err := r.follow(ctx, &running, first)
		if err := r.podEnded(ctx, running, seen, err); err != nil {
			return err
		}
		if len(running.Steps) == 0 {
			r.tally.finish(running.Job, seen.Pod)
			return nil
		}
		if seen.Moved != "" {
			return r.moved(ctx, seen.Moved)
		}
		if err := r.allowAnother(ctx, planned, running.Steps[0], seen, &remounts); err != nil {
			return err
		}
		if seen.Lost != "" && r.lost != nil {
			if err := r.lost(ctx, running.Steps, seen); err != nil {
				return err
			}
		}
		if running.Job, err = r.create(ctx, planned, createJob); err != nil {
			return err
		}
		r.forgetPod(&running)
	}
}

// podEnded does what is due once a Pod is no longer followed, which err may be the reason for.
func (r *jobRunner) podEnded(ctx workflow.Context, running payload.RunningJob, seen payload.Observation, err error) error {
	r.Journal.Live = nil
	if len(running.Steps) > 0 && r.stopped != nil {
		r.stopped(ctx, running.Steps, seen)
	}
	if err == nil && seen.Sidecars {
		err = r.Retry(ctx, func() error {
			return durable.Do(durable.InCluster(ctx, "stop the sidecars"), clusterPool.StopSidecars, running)
		})
	}
	if final := seen.PodLost || seen.Lost != "" && !seen.Preempted && !seen.Unchecked && r.tally.retries == 0; final && len(running.Steps) > 0 && r.abandoned != nil {
		err = cmp.Or(r.abandoned(ctx, running.Steps, seen), err)
	}
	return err
}

// forgetPod drops what was known of a Pod that has been replaced, so that no image of the next counts as checked.
func (r *jobRunner) forgetPod(running *payload.RunningJob) {
	running.Inputs, running.Checked = r.progress.Inputs, nil
	for _, step := range running.Steps {
		if step.Kind == payload.StepExecutor {
			delete(r.digests, step.Executor)
		}
	}
}

// allowAnother counts and explains a Pod that has ended before a step did. It fails if no other may follow.
func (r *jobRunner) allowAnother(ctx workflow.Context, planned payload.Job, step payload.Step, seen payload.Observation, remounts *int) error {
	name := describe(step)
	switch {
	case seen.NoCache != "" && !r.progress.NoCache:
		r.progress.NoCache = true
		r.Journal.Note(ctx, "%s: starting again without the cache: %s", name, seen.NoCache)
	case seen.Void() && *remounts < maxRemounts:
		*remounts++
		r.tally.remounts[planned.Object.Name] = append(r.tally.remounts[planned.Object.Name], seen.Remounts...)
		r.Journal.Note(ctx, "%s: starting again with mounts that suit the inputs and the image", name)
	case seen.Void():
		return api.Permanentf("%s: it needs other mounts each time that it starts", name)
	case seen.Preempted, seen.Unchecked:
		r.tally.excused++
		r.Journal.Note(ctx, "%s: %s, which uses up none of its retries", name, seen.Lost)
	case r.tally.retries > 0:
		r.tally.retries--
		r.Journal.Note(ctx, "%s: %s; retrying (%d more retries allowed)", name, seen.Lost, r.tally.retries)
	default:
		return api.Permanentf("%s: %s, and service.maxRetries allows no more retries", name, seen.Lost)
	}
	return nil
}

// follow watches one attempt until its steps have ended or it must be
// replaced. It takes the steps that end off running.
func (r *jobRunner) follow(ctx workflow.Context, running *payload.RunningJob, first *payload.Observation) (payload.Observation, error) {
	defer r.Done(ctx)
	var seen payload.Observation
	for ; ; first = nil {
		ran := seen.Running
		var err error
		if first != nil {
			seen = *first
		} else if seen, err = r.look(ctx, *running, seen); err != nil {
			return seen, durable.Prefix(describe(running.Steps[0]), err)
		}
		if len(seen.Images) > 0 {
			r.images(ctx, seen.Images)
			running.Checked = slices.Concat(running.Checked, slices.Sorted(maps.Keys(seen.Images))) //workflowcheck:ignore The keys are sorted.
		}
		if ran && !seen.Running {
			r.Done(ctx) // The pauses had grown with the step, and must be short again.
		}
		for _, result := range seen.Results {
			ended := running.Steps[0]
			running.Steps, r.Journal.Live = running.Steps[1:], nil
			r.Done(ctx)
			if ended.Kind == payload.StepStage {
				r.progress.Inputs, r.progress.Architecture = result.Inputs, result.Architecture
			}
			if err := r.ended(ctx, ended, result); err != nil {
				return seen, err
			}
		}
		switch {
		case len(running.Steps) == 0, seen.Lost != "", seen.Void():
			return seen, nil
		case seen.Failure != "":
			return seen, api.Permanentf("%s: %s", describe(running.Steps[0]), seen.Failure)
		case seen.Running:
			r.started(ctx, running.Steps[0], api.Container{Namespace: r.owner.Namespace, Pod: seen.Pod, Name: running.Steps[0].Container})
		}
	}
}

// look pauses as the last look calls for, and takes the next. It returns the last one if the pause fails.
func (r *jobRunner) look(ctx workflow.Context, running payload.RunningJob, seen payload.Observation) (payload.Observation, error) {
	awaited := describe(running.Steps[0]) + " to start"
	if seen.Running {
		awaited = describe(running.Steps[0]) + " to end"
	}
	err := r.PauseFor(ctx, awaited, seen.Wait, paceAfter(seen, running.Steps[0]))
	if err == nil {
		err = r.Retry(ctx, func() (err error) {
			seen, err = durable.Call(durable.InCluster(ctx, "look at %s", describeAll(running.Steps)), clusterPool.ObserveJob, running)
			return err
		})
	}
	return seen, err
}

func paceAfter(seen payload.Observation, step payload.Step) durable.Pace {
	switch {
	case seen.Inspecting:
		return durable.Attended
	case seen.Running && (step.Kind == payload.StepStage || step.Kind == payload.StepUpload):
		return durable.Transferring
	case seen.Wait != nil && seen.Wait.Cause == api.CauseSchedule:
		return durable.Queued
	case seen.Running, seen.Wait != nil && seen.Wait.Cause != api.CauseOther:
		return durable.Watched
	}
	return durable.Expectant
}
