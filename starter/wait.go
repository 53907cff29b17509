package starter

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api"
)

// A poll is quick just after a change, since changes come in runs.
const (
	minPollInterval = 100 * time.Millisecond
	maxPollInterval = time.Second
)

// source is where tasks are read: Temporal, or the TES server.
type source interface {
	Describe(ctx context.Context, id api.TaskID) (Summary, error)
	List(ctx context.Context, request ListRequest) (Page, error)
	ReadLogs(ctx context.Context, id api.TaskID, cursor LogCursor) (LogPage, error)
	read(ctx context.Context, task Summary, ask bool) (Record, error)
}

// follower holds the methods of [Client] and [Remote] that only read again and again.
type follower struct{ source source }

// Wait returns a task's record once its state is final and its outputs are
// safe. A task that failed is not an error: check the record's state. Its
// storage may outlast the call; see [Client.WaitReleased].
func (f follower) Wait(ctx context.Context, id api.TaskID) (Record, error) {
	return f.await(ctx, id, func(task Summary) bool { return task.State.Final() })
}

// WaitReleased returns a task's record once all that it owned is gone. If its
// workflow was stopped first, the record comes with [ErrNotReleased].
func (f follower) WaitReleased(ctx context.Context, id api.TaskID) (Record, error) {
	record, err := f.await(ctx, id, func(task Summary) bool { return task.Closed })
	if err == nil && !record.Status.Released {
		err = taskError(id, ErrNotReleased)
	}
	return record, err
}

// Watch yields a task's status at once, and again when it has changed, until
// it is released or its workflow is stopped. Changes in quick succession may
// come as one. An error ends the sequence.
func (f follower) Watch(ctx context.Context, id api.TaskID) iter.Seq2[api.Status, error] {
	return func(yield func(api.Status, error) bool) {
		var last api.Status
		p := poller{source: f.source, id: id, onlyChanges: true}
		for {
			record, err := p.next(ctx)
			if err != nil {
				yield(api.Status{}, err)
				return
			}
			status := carryOver(last, record)
			if !reflect.DeepEqual(status, last) && !yield(status, nil) {
				return
			}
			if record.Closed || status.Released {
				return
			}
			last = status
		}
	}
}

// carryOver keeps progress from going backwards when a record has less to say
// than the one before, because no worker answered or the workflow was stopped.
func carryOver(last api.Status, record Record) api.Status {
	now := record.Status
	switch {
	case record.Partial:
		last.State, last.Waiting = now.State, now.Waiting
		return last
	case leftNoStatus(now):
		now.StartTime, now.Executors, now.Outputs = last.StartTime, last.Executors, last.Outputs
		now.Phases, now.Usage, now.Logs, now.TailBytes = last.Phases, last.Usage, last.Logs, last.TailBytes
		now.Log = slices.Concat(last.Log, now.Log)
	}
	return now
}

func (f follower) await(ctx context.Context, id api.TaskID, ready func(Summary) bool) (Record, error) {
	p := poller{source: f.source, id: id, ready: ready}
	for {
		if record, err := p.next(ctx); err != nil || !record.Partial {
			return record, err
		}
	}
}

// poller reads one task again and again. It spends a cheap Describe on each
// turn, and reads the status only when that shows a reason to.
type poller struct {
	source source
	id     api.TaskID
	// ready, if set, skips the turns on which it is false.
	ready func(Summary) bool
	// onlyChanges skips the turns on which the history has not grown.
	onlyChanges bool

	interval time.Duration
	// found is set once Temporal has shown the task.
	found bool
	// read is the task as it was at the last full record.
	read Summary
}

// next returns the record of the next turn that is not skipped. Once the task
// has been found, it outlasts an outage of Temporal, as the task does.
func (p *poller) next(ctx context.Context) (Record, error) {
	for {
		select {
		case <-ctx.Done():
			return Record{}, taskError(p.id, ctx.Err())
		case <-time.After(p.interval):
		}
		p.interval = min(max(p.interval*5/4, minPollInterval), maxPollInterval)

		record, skipped, err := p.turn(ctx)
		outage := p.found && errors.Is(err, ErrUnavailable)
		if !skipped && !outage {
			return record, err
		}
	}
}

func (p *poller) turn(ctx context.Context) (record Record, skipped bool, err error) {
	task, err := p.source.Describe(ctx, p.id)
	if err != nil {
		return Record{}, false, err
	}
	p.found = true
	changed := task.events != p.read.events || task.stalled != p.read.stalled
	if (p.ready != nil && !p.ready(task)) || (p.onlyChanges && task.events > 0 && !changed) {
		return Record{}, true, nil
	}
	record, err = p.source.read(ctx, task, true)
	if err == nil && !record.Partial && changed {
		p.read, p.interval = task, minPollInterval
	}
	return record, false, err
}
