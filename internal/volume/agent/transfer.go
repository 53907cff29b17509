package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// A backup or a restore may take days. So it holds neither a turn nor a lock that other records
// share, and it reads its record again and again, to show its progress and to stop once it is not wanted.

const (
	// transfersAtOnce bounds the agent's memory.
	transfersAtOnce = 2
	progressPeriod  = 5 * time.Second
	// bucketWindow is long, since the next attempt reads the whole stream again.
	bucketWindow = 15 * time.Minute
)

// ownLocks gives each ID a lock that no other shares.
type ownLocks struct{ held sync.Map }

func (l *ownLocks) lock(ctx context.Context, id types.UID) (unlock func(), _ error) {
	released := make(chan struct{})
	for {
		holder, taken := l.held.LoadOrStore(id, released)
		if !taken {
			return func() {
				l.held.Delete(id)
				close(released)
			}, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-holder.(chan struct{}):
		}
	}
}

// progress is how far a transfer has come.
type progress struct {
	done atomic.Int64
	// total is zero if it is not known.
	total atomic.Int64
	wait  atomic.Pointer[string]
}

func (p *progress) add(bytes int64) { p.done.Add(bytes) }

func (p *progress) waitFor(message string) { p.wait.Store(&message) }

func (p *progress) String() string {
	text := "copied " + humanize.IBytes(uint64(p.done.Load()))
	if total := p.total.Load(); total > 0 {
		text += " of about " + humanize.IBytes(uint64(total))
	}
	if wait := p.wait.Load(); wait != nil && *wait != "" {
		text += "; " + *wait
	}
	return text
}

// transfer does work for a record that is being created, and ends its context if that changes.
func transfer[T phase.Record](ctx context.Context, a *Agent, store records.Store[T], ref v1alpha1.Ref, work func(context.Context, host, T, *progress) error) error {
	return withRecord(ctx, a, store, ref, func(h host, record T) error {
		if err := checkWanted(record); err != nil || phase.Of(record) == v1alpha1.ReasonAvailable {
			return err
		}
		var p progress
		var reporting sync.WaitGroup
		defer reporting.Wait()
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		reporting.Go(func() { stop(report(ctx, store, ref, &p)) })
		err := work(ctx, h, record, &p)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// withRecord does work once no transfer of a record is under way.
func withRecord[T phase.Record](ctx context.Context, a *Agent, store records.Store[T], ref v1alpha1.Ref, work func(host, T) error) error {
	unlock, err := a.transferring.lock(ctx, ref.UID)
	if err != nil {
		return err
	}
	defer unlock()
	h, err := a.host(ctx)
	if err != nil {
		return err
	}
	record, err := records.Get(ctx, store, ref)
	if err == nil {
		err = work(h, record)
	}
	return classify(err)
}

func checkWanted(record phase.Record) error {
	switch current := phase.Of(record); {
	case records.Deleting(record), current == v1alpha1.ReasonDeleting:
		return api.Permanentf("%s is being deleted", v1alpha1.RefTo(record))
	case current == v1alpha1.ReasonFailed:
		return api.Permanentf("%s has failed", v1alpha1.RefTo(record))
	}
	return nil
}

// report shows progress on a record. It returns when ctx ends, or with the reason for which the transfer must stop.
func report[T phase.Record](ctx context.Context, store records.Store[T], ref v1alpha1.Ref, p fmt.Stringer) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(progressPeriod):
		}
		_, err := records.UpdateStatus(ctx, store, ref, func(record T) error {
			if phase.Of(record) == v1alpha1.ReasonCreating {
				phase.Describe(record, p.String())
				meta.RemoveStatusCondition(record.Conditions(), v1alpha1.ConditionStalled)
			}
			return checkWanted(record)
		})
		// An outage of the API server is no reason to stop.
		if _, unwanted := errors.AsType[*api.PermanentError](err); unwanted || apierrors.IsNotFound(err) {
			return err
		}
	}
}

// admit waits until the agent has room for another transfer.
func (a *Agent) admit(ctx context.Context, p *progress) (leave func(), _ error) {
	p.waitFor("waiting for the storage owner's other backups and restores")
	defer p.waitFor("")
	return func() { a.transfers.Release(1) }, a.transfers.Acquire(ctx, 1)
}

func (a *Agent) openBucket(ctx context.Context, storeName, url string, p *progress) (*backup.Bucket, backup.Address, error) {
	at, err := backup.ParseAddress(url)
	if err != nil {
		return nil, at, err
	}
	store, err := a.records.BackupStores().Get(ctx, storeName, metav1.GetOptions{})
	if err != nil {
		return nil, at, api.Waitf(api.CauseOther, "read the BackupStore %s: %v", storeName, err)
	}
	bucket, err := backup.Open(ctx, a.keys, store, at.Folder(), backup.Retries{Window: bucketWindow, Waits: p.waitFor})
	return bucket, at, err
}
