// Package agent acts on one storage owner's pools and exports when a workflow
// asks. By itself, it rebuilds the exports and publishes the pools' inventory.
//
// An operation is told only which record to act on. It takes that record's lock,
// reads the record as it is now, and makes the host match. So an attempt that
// runs late cannot undo a later step: it finds the record deleted, or the node
// detached, and agrees.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/keymutex"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/keys"
	"github.com/stowage-dev/stowage/internal/volume/peer"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const (
	// concurrency bounds the operations at work. ZFS commits them in batches, so
	// more would only make each one slower.
	concurrency = 8
	recordLocks = 256
)

// Agent serves one owner. Only one may run for it at a time.
type Agent struct {
	owner   string
	records *records.Client
	kube    kubernetes.Interface
	keys    keys.Store
	logger  *slog.Logger
	// peers sends volumes to other owners.
	peers *peer.Server

	// turns admits an operation with a weight of one, and a rebuild with all of it.
	turns *semaphore.Weighted
	locks keymutex.KeyMutex
	// sources admits one snapshot of a volume at a time, since each keeps only what the one before does not.
	sources keymutex.KeyMutex
	// transfers admits a backup or a restore, and transferring holds the UID of each record that has one.
	transfers    *semaphore.Weighted
	transferring ownLocks
	// changed asks for an early sample.
	changed chan struct{}
	// built describes the host as it was when its exports were last whole, or is nil.
	built atomic.Pointer[string]
	// served holds the dataset ID of each volume whose export should exist.
	served sync.Map
	// collecting holds the GUID of each pool in which collect is at work.
	collecting sync.Map

	portMu        sync.Mutex
	portRefreshed time.Time

	mu sync.Mutex
	// pools keeps its locks for as long as the StorageNode keeps its UID.
	pools   *zfs.Host
	nodeUID types.UID
	// exports lasts until the StorageNode's spec changes.
	exports    exports
	generation int64
}

// New returns the Agent of the StorageNode named owner.
func New(owner string, client *records.Client, kube kubernetes.Interface, store keys.Store, logger *slog.Logger) (*Agent, error) {
	identity, err := peer.NewIdentity()
	a := &Agent{
		owner: owner, records: client, kube: kube, keys: store, logger: logger,
		turns: semaphore.NewWeighted(concurrency), locks: keymutex.NewHashed(recordLocks), sources: keymutex.NewHashed(recordLocks),
		changed: make(chan struct{}, 1), transfers: semaphore.NewWeighted(transfersAtOnce),
	}
	a.peers = &peer.Server{Identity: identity, Open: a.openSource, Logger: logger}
	return a, err
}

// host is this machine, as the StorageNode describes it now.
type host struct {
	node    *v1alpha1.StorageNode
	pools   *zfs.Host
	exports exports
}

func (a *Agent) host(ctx context.Context) (host, error) {
	node, err := a.records.StorageNodes().Get(ctx, a.owner, metav1.GetOptions{})
	if err != nil {
		// Not wrapped: to an operation, "not found" means its own record.
		return host{}, api.Waitf(api.CauseOther, "read the StorageNode %s: %v", a.owner, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if node.UID != a.nodeUID {
		a.pools, a.nodeUID, a.generation = zfs.NewHost(node.Spec.AuthoritativePoolGUIDs...), node.UID, 0
	}
	if node.Generation > a.generation {
		if a.exports, err = newExports(node); err != nil {
			return host{}, err
		}
		a.generation = node.Generation
	}
	return host{node: node, pools: a.pools, exports: a.exports}, nil
}

// act does an operation's work once it is admitted, with a record to itself.
func (a *Agent) act(ctx context.Context, record types.UID, work func(host) error) error {
	if err := a.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.turns.Release(1)
	defer lock(a.locks, record)()

	h, err := a.host(ctx)
	if err == nil {
		err = work(h)
	}
	return classify(err)
}

func lock(locks keymutex.KeyMutex, id types.UID) (unlock func()) {
	locks.LockKey(string(id))
	return func() { _ = locks.UnlockKey(string(id)) } // It never fails.
}

func classify(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return k8s.Classify(err)
	case zfs.Permanent(err), export.Permanent(err):
		return api.Permanentf("%v", err)
	case errors.Is(err, zfs.ErrPoolUnavailable), errors.Is(err, zfs.ErrNoSpace):
		return api.Waitf(api.CauseOther, "%v", err)
	}
	return err
}

// open returns the pool that a record was placed on, if that is this owner's.
func (h host) open(ctx context.Context, at *v1alpha1.Placement) (*zfs.Pool, error) {
	if at == nil || at.Owner != h.node.Name {
		return nil, api.Permanentf("the record was not placed with the owner %s", h.node.Name)
	}
	return h.pools.Open(ctx, at.PoolGUID)
}

func (a *Agent) key(ctx context.Context, name *corev1.SecretReference) (zfs.Key, error) {
	if name == nil {
		return nil, nil
	}
	secret, err := a.keys.Get(ctx, *name)
	if err != nil {
		return nil, api.Waitf(api.CauseOther, "read the encryption key: %v", err)
	}
	return secret.Data[v1alpha1.KeyField], nil
}

// A dataset is named by its ID: the UID of its first record, which no other record will ever have.
func volumeRef(uid types.UID) zfs.Ref { return zfs.Ref{Volume: string(uid), UID: string(uid)} }

func snapshotRef(volume, uid types.UID) zfs.Ref {
	return zfs.Ref{Volume: string(volume), Snapshot: string(uid), UID: string(uid)}
}

func ownershipOf(record metav1.Object) zfs.Ownership {
	return zfs.Ownership{
		UID: string(record.GetUID()), Record: v1alpha1.RefTo(record).String(),
		Task: record.GetLabels()[api.LabelTaskID], Installation: record.GetLabels()[api.LabelInstallation],
	}
}
