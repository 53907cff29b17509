package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

const (
	// recentLifetime outlasts a stale page, and leaves the index a minute more to catch up.
	recentLifetime = staleLifetime + time.Minute
	recentBytes    = 16 << 20
	// recentTimeout is short, since a request can be answered without what it waits for.
	recentTimeout = 2 * time.Second
	// indexLag is the age at which a task is very likely to be in the index.
	indexLag = 10 * time.Second
	// maxGuesses bounds the tasks that a list reads only because they may have reached its state since they were last read.
	maxGuesses = 16
)

// recentTasks holds the tasks that this server has just started, which Temporal's
// index and the shared pages may still lack. When it is full, the oldest go first.
type recentTasks struct {
	mu    sync.Mutex
	tasks []recentTask
	bytes int
}

type recentTask struct {
	starter.Summary
	expires time.Time
}

func (r *recentTasks) add(task starter.Summary) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks, r.bytes = append(r.tasks, recentTask{task, time.Now().Add(recentLifetime)}), r.bytes+weigh(task)
	r.trim()
}

// update notes what a read of a task has shown.
func (r *recentTasks) update(task starter.Summary) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.tasks {
		// A submission that was repeated is here twice.
		if known := &r.tasks[i]; known.ID == task.ID {
			known.State, known.Closed = task.State, task.Closed
		}
	}
}

// matching returns the newest first.
func (r *recentTasks) matching(filter starter.Filter) (tasks []starter.Summary) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trim()
	for _, task := range slices.Backward(r.tasks) {
		if filter.Matches(task.Summary) {
			tasks = append(tasks, task.Summary)
		}
	}
	return tasks
}

func (r *recentTasks) trim() {
	for len(r.tasks) > 0 && (r.bytes > recentBytes || time.Now().After(r.tasks[0].expires)) {
		r.bytes -= weigh(r.tasks[0].Summary)
		r.tasks[0] = recentTask{}
		r.tasks = r.tasks[1:]
	}
}

// remember puts a task that has just been started on this server's lists.
func (h *handler) remember(ctx context.Context, id api.TaskID) {
	ctx, cancel := context.WithTimeout(ctx, recentTimeout)
	defer cancel()
	// Its place on a page follows from the time that Temporal gave it.
	if task, err := h.client.Describe(ctx, id); err != nil {
		h.options.Logger.WarnContext(ctx, "a new task will be listed only once it is indexed", "task", id, "error", err)
	} else {
		h.recent.add(task)
	}
}

// withRecent adds to a page the recent tasks that it lacks, in their present states.
func (h *handler) withRecent(ctx context.Context, page starter.Page, wanted starter.Filter) starter.Page {
	ctx, cancel := context.WithTimeout(ctx, recentTimeout)
	defer cancel()
	anyState := wanted
	anyState.State = ""
	// current has each task that is on the page or has been read, and is false if that failed.
	current := map[api.TaskID]bool{}
	for _, task := range page.Tasks {
		current[task.ID] = true
	}
	tried := func(task starter.Summary) bool {
		_, found := current[task.ID]
		return found
	}

	// A task that is read may turn out to belong elsewhere, and leave its place to another.
	for guesses := maxGuesses; ; guesses = 0 {
		recent := h.recent.matching(anyState)
		var unread []starter.Summary
		for i := range recent {
			if recent[i].State = h.states.advance(recent[i]); len(unread) < guesses && progress(recent[i].State) < progress(wanted.State) {
				unread = append(unread, recent[i])
			}
		}
		whole := page.With(recent)
		if unread = slices.DeleteFunc(append(unread, whole.Tasks...), tried); len(unread) == 0 || ctx.Err() != nil {
			// A task that could not be read is listed as it was last seen, unless it would be listed for a state that it may have left.
			return page.With(slices.DeleteFunc(recent, func(task starter.Summary) bool {
				return wanted.State != "" && !current[task.ID] && time.Since(task.Created) > indexLag
			}))
		}
		var reads errgroup.Group
		reads.SetLimit(concurrentReads)
		failures := make([]error, len(unread))
		for i, task := range unread {
			reads.Go(func() error {
				failures[i] = h.refresh(ctx, task.ID)
				return nil
			})
		}
		_ = reads.Wait()
		for i, task := range unread {
			current[task.ID] = failures[i] == nil
		}
	}
}

func (h *handler) refresh(ctx context.Context, id api.TaskID) error {
	task, err := h.client.Describe(ctx, id)
	if err == nil {
		h.recent.update(task)
	}
	return err
}
