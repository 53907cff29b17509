package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ledger is a pool together with its owner.
type ledger struct {
	v1alpha1.Pool
	node *v1alpha1.StorageNode
}

func ledgerOf(node *v1alpha1.StorageNode, guid string) ledger {
	if pool := node.Status.Pool(guid); pool != nil {
		return ledger{Pool: *pool, node: node}
	}
	return ledger{Pool: v1alpha1.Pool{GUID: guid}, node: node}
}

func (l ledger) ratio() float64 {
	if ratio := l.node.Spec.OvercommitRatio; ratio != nil {
		return float64(ratio.MilliValue()) / 1000
	}
	return 1
}

// limit bounds what is promised to the pool's volumes. Free bytes alone would
// not, since an empty volume uses none.
func (l ledger) limit() int64 { return int64(min(float64(l.CapacityBytes)*l.ratio(), math.MaxInt64/2)) }

func (l ledger) reserved() (bytes int64) {
	for _, reservation := range l.Reservations {
		bytes += reservation.Bytes
	}
	return bytes
}

// received is the part of what is reserved that has already been written, and so is no longer free.
func (l ledger) received() (bytes int64) {
	for _, reservation := range l.Reservations {
		bytes += reservation.ReceivedBytes
	}
	return bytes
}

func (l ledger) headroom() int64 { return l.limit() - l.CommittedBytes - l.reserved() }

// Holds reports whether a pool has reserved room for a volume to reach a size.
func Holds(pool *v1alpha1.Pool, volume types.UID, size int64) bool {
	return pool != nil && slices.ContainsFunc(pool.Reservations, func(r v1alpha1.Reservation) bool {
		return r.Volume.UID == volume && r.SizeBytes == size
	})
}

// Reserved returns the placement for which a volume already holds room, as it
// does when an earlier attempt ended before it could record its choice.
func Reserved(nodes []v1alpha1.StorageNode, volume types.UID, request Request) (v1alpha1.Placement, bool) {
	for _, node := range nodes {
		for i, pool := range node.Status.Pools {
			if Holds(&node.Status.Pools[i], volume, request.Bytes) && ledgerOf(&node, pool.GUID).judgeFit(request) == nil {
				return v1alpha1.Placement{Owner: node.Name, PoolGUID: pool.GUID, NetworkDomain: domainFor(node.Spec, request)}, true
			}
		}
	}
	return v1alpha1.Placement{}, false
}

// Sample is one look at a pool. Its volumes must have been listed before its
// free bytes were read, so that those include whatever the volumes had written.
type Sample struct {
	GUID, Name, Health string
	// Problem says why the pool could not be measured.
	Problem   string
	FreeBytes int64
	// ZvolBytesPerGi is as in a v1alpha1.Pool.
	ZvolBytesPerGi int64
	// CommittedBefore is what the ledger had as the sample began. The snapshots
	// that were committed since may be missing from Volumes.
	CommittedBefore int64
	Volumes         map[types.UID]Usage
	// Received is what each unfinished restore or copy occupies, by its volume's dataset ID.
	Received map[types.UID]int64
}

// Usage describes a volume on its pool.
type Usage struct {
	Zvol bool
	// WriteLimit is zero if it has none.
	Size, WriteLimit int64
	// Used is what it occupies with its snapshots.
	Used int64
	// Snapshots is what those would keep if all of its data were overwritten.
	Snapshots int64
}

// zvolBase covers the metadata that a zvol has whatever its size.
const zvolBase = 3 << 20

// commitment is the most that a volume can take from its pool. Without a write
// limit that is a clone's whole size too, since it may overwrite all that it shares.
func (u Usage) commitment(pool v1alpha1.Pool) int64 {
	full := u.Size
	if u.Zvol && u.Size > 0 && pool.ZvolBytesPerGi > 0 {
		full = int64(math.Ceil(float64(u.Size)/(1<<30)*float64(pool.ZvolBytesPerGi))) + zvolBase
	}
	return min(full+u.Snapshots, cmp.Or(u.WriteLimit, math.MaxInt64))
}

// CommitSnapshot counts against a pool the bytes that a new snapshot keeps, or says why it cannot.
func CommitSnapshot(node *v1alpha1.StorageNode, guid string, bytes int64) error {
	pool := ledgerOf(node, guid)
	if bytes > pool.headroom() {
		return fmt.Errorf("the pool %s/%s has no room for the snapshot, which keeps %s that its volume may overwrite: %s is committed, "+
			"of a limit of %s at the overcommit ratio %g; delete a snapshot or a volume there",
			node.Name, pool.Name, human(bytes), human(pool.CommittedBytes+pool.reserved()), human(pool.limit()), pool.ratio())
	}
	node.Status.Pool(guid).CommittedBytes += bytes
	return nil
}

// Recount reports whether a pool has room for volumes, which are all that it has now. If so, it commits them.
func Recount(node *v1alpha1.StorageNode, guid string, volumes map[types.UID]Usage) bool {
	pool := ledgerOf(node, guid)
	var committed int64
	for _, volume := range volumes {
		committed += volume.commitment(pool.Pool)
	}
	if committed+pool.reserved() > pool.limit() {
		return false
	}
	node.Status.Pool(guid).CommittedBytes = max(committed, pool.CommittedBytes)
	return true
}

// Observe returns a pool's ledger after a sample. previous may be nil.
func Observe(previous *v1alpha1.Pool, sample Sample) v1alpha1.Pool {
	pool := v1alpha1.Pool{GUID: sample.GUID}
	if previous != nil {
		pool = *previous.DeepCopy()
	}
	pool.Health, pool.Problem = sample.Health, sample.Problem
	pool.Name = cmp.Or(sample.Name, pool.Name)
	if sample.Problem != "" {
		return pool
	}
	pool.FreeBytes, pool.CapacityBytes, pool.ZvolBytesPerGi = sample.FreeBytes, sample.FreeBytes, sample.ZvolBytesPerGi
	pool.CommittedBytes = max(0, pool.CommittedBytes-sample.CommittedBefore)
	for _, volume := range sample.Volumes {
		committed := volume.commitment(pool)
		pool.CommittedBytes += committed
		// What it has beyond that, as past its quota, can be promised to nobody.
		pool.CapacityBytes += min(volume.Used, committed)
	}
	pool.Reservations = slices.DeleteFunc(pool.Reservations, func(r v1alpha1.Reservation) bool {
		return sample.Volumes[r.Volume.UID].Size >= r.SizeBytes
	})
	counted := map[types.UID]int64{}
	for i := range pool.Reservations {
		r := &pool.Reservations[i]
		r.ReceivedBytes = min(r.Bytes, sample.Received[r.Volume.UID]-counted[r.Volume.UID])
		counted[r.Volume.UID] += r.ReceivedBytes
		pool.CapacityBytes += r.ReceivedBytes
	}
	return pool
}

// Summary says in a few words how full one of a node's pools is.
func Summary(node *v1alpha1.StorageNode, pool v1alpha1.Pool) string {
	return fmt.Sprintf("%s has %s free, and %s of %s committed",
		pool.Name, human(pool.FreeBytes), human(pool.CommittedBytes), human(ledger{Pool: pool, node: node}.limit()))
}
