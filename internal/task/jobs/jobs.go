// Package jobs makes, watches and removes the Kubernetes objects of tasks.
//
// The worker Job anchors a task. It is created first and deleted before the
// storage, and everything else carries its UID. Each creation checks the
// anchor before and after, so an attempt that finishes late, after the task's
// release, either finds the anchor gone and deletes what it made, or finished
// before the release looked. Every call can run twice. An existing object is
// accepted only when its owner and spec match, and is deleted only with the
// same proof and a UID precondition. A Job that inspects an image is the
// exception: tasks share it, and it has a time to live in place of an anchor.
package jobs

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/task/kueue"
)

// Cluster acts on one Kubernetes cluster.
type Cluster struct {
	client  kubernetes.Interface
	watcher *Watcher
	// StopTimeout returns how long after its grace period a deleted Pod is
	// given up. Zero is no limit.
	StopTimeout func() time.Duration
	// Inspections must be set before a task with paths is run.
	Inspections Inspections
	// ArchivedInputs must be set before a large task is. It may count their memory until ctx ends.
	ArchivedInputs func(ctx context.Context, archived api.ArchivedInputs) ([]tes.Input, error)
	inspecting     singleflight.Group
	layers         *knownLayers
	binding        atomic.Int32

	rules        recent[namespaceRules]
	queues       recent[*kueue.Client]
	volumeRights recent[bool]
}

// New returns a Cluster that reads Events, and finds Pods, through the watcher.
func New(client kubernetes.Interface, watcher *Watcher) *Cluster {
	return &Cluster{client: client, watcher: watcher, layers: newKnownLayers(), StopTimeout: func() time.Duration { return 0 }}
}

// idleError is a wait that is not worth checking again for as long as it lasts.
type idleError struct {
	error
	lasts func() bool
}

func (l *idleError) Unwrap() error { return l.error }

// whileUnchanged marks a wait that only a change to object can end.
func (c *Cluster) whileUnchanged(object metav1.Object, wait error) error {
	return &idleError{error: wait, lasts: func() bool { return c.watcher.unchanged(object) }}
}

// poll calls check until it returns something other than an api.Wait, or
// the timeout runs out. Most waits end within a second or two, and sitting them
// out here is far cheaper than a round trip through the workflow. Each call
// checks at least once, so a cache that has stalled only slows it.
func poll(ctx context.Context, timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	var err error
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		if quiet, ok := errors.AsType[*idleError](err); !ok || !quiet.lasts() {
			err = check()
		}
		if !isWait(err) || time.Now().Add(pause).After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
