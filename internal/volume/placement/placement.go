// Package placement chooses a pool for a volume, and keeps each pool's ledger.
// It is pure, and its work grows with the pools and not with the volumes.
//
// A ledger holds the agent's last observation and the reservations made since.
// Every volume is counted in at least one of the two: a reservation is written
// before its dataset is created, and is dropped only by the write that
// publishes a sample which includes that dataset. Both writes are
// compare-and-swaps of the StorageNode, so no clock takes part.
//
// What a snapshot keeps is known only once it has been taken. So the agent takes
// it, commits those bytes by a third such write, and destroys it if they do not fit.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Request describes what needs a pool.
type Request struct {
	Protocol v1alpha1.Protocol
	// Bytes is the volume's size. It is zero for an import, which needs no room.
	Bytes int64
	// WriteLimit is the most that a clone may add to what it shares, or zero.
	WriteLimit int64
	// Owner and Pool are what was asked for, if anything. Pool is a name or a GUID.
	Owner, Pool string
	// Domains are those of the nodes that may use the volume. Empty means any.
	Domains []v1alpha1.Domain
	// Source is where a clone's source is, and so where the clone must be.
	Source *v1alpha1.Placement

	// Move is set for a move, which the rest are for.
	Move bool
	// SnapshotBytes is what the volume's snapshots keep, and AwayFrom the owner that it must leave.
	SnapshotBytes int64
	AwayFrom      string
	// Bound are the domains that its PVs name. Each must reach the pool, since a PV's node affinity cannot change.
	Bound []v1alpha1.Domain
}

// Room returns the bytes to reserve on a pool.
func (r Request) Room(pool v1alpha1.Pool) int64 {
	return Usage{Zvol: r.Protocol == v1alpha1.NVMe, Size: r.Bytes, WriteLimit: r.WriteLimit, Snapshots: r.SnapshotBytes}.commitment(pool)
}

// Outlook says whether a refusal can pass. A later one is more hopeful.
type Outlook int

// The outlooks.
const (
	// Never holds until the request or a StorageNode is changed.
	Never Outlook = iota
	// Full holds until other volumes are deleted.
	Full
	// Soon passes by itself, when an agent next reports.
	Soon
)

// Objection is why one pool was ruled out.
type Objection struct {
	// Pool is "owner/pool".
	Pool    string
	Reason  string
	Outlook Outlook
}

// Refusal is the error of a request that no pool can take.
type Refusal []Objection //nolint:errname // A refusal is an answer more than a fault.

// Outlook returns that of the most hopeful pool.
func (r Refusal) Outlook() Outlook {
	best := Never
	for _, objection := range r {
		best = max(best, objection.Outlook)
	}
	return best
}

// Error gives the most hopeful pools first, in case the text is cut short.
func (r Refusal) Error() string {
	if len(r) == 0 {
		return "no pool can take the volume: there is no StorageNode"
	}
	var reasons []string
	for _, objection := range slices.SortedFunc(slices.Values(r), func(a, b Objection) int {
		return cmp.Or(cmp.Compare(b.Outlook, a.Outlook), cmp.Compare(a.Pool, b.Pool))
	}) {
		reasons = append(reasons, objection.Pool+": "+objection.Reason)
	}
	return "no pool can take the volume: " + strings.Join(reasons, "; ")
}

// Choose returns the eligible pool with the most room left, or a Refusal. The
// order of nodes makes no difference.
func Choose(nodes []v1alpha1.StorageNode, request Request) (v1alpha1.Placement, error) {
	var best v1alpha1.Placement
	var refusal Refusal
	most := int64(0)
	for i := range nodes {
		for _, guid := range nodes[i].Spec.AuthoritativePoolGUIDs {
			pool := ledgerOf(&nodes[i], guid)
			if objection := pool.judge(request, nodes); objection != nil {
				refusal = append(refusal, *objection)
				continue
			}
			order := cmp.Or(cmp.Compare(most, pool.headroom()), cmp.Compare(pool.node.Name, best.Owner), cmp.Compare(guid, best.PoolGUID))
			if best.Owner == "" || order < 0 {
				best = v1alpha1.Placement{Owner: pool.node.Name, PoolGUID: guid, NetworkDomain: domainFor(pool.node.Spec, request)}
				most = pool.headroom()
			}
		}
	}
	if best.Owner == "" {
		return best, refusal
	}
	return best, nil
}

// Growth returns the bytes to reserve for a volume to grow from one size to another, or a Refusal.
func Growth(node *v1alpha1.StorageNode, guid string, protocol v1alpha1.Protocol, from, to int64) (int64, error) {
	pool := ledgerOf(node, guid)
	bytes := Request{Protocol: protocol, Bytes: to}.Room(pool.Pool) - Request{Protocol: protocol, Bytes: from}.Room(pool.Pool)
	if objection := cmp.Or(pool.judgeHealth(), pool.judgeRoom(bytes)); objection != nil {
		return 0, Refusal{*objection}
	}
	return bytes, nil
}

// TopUp raises a move's reservation on a healthy pool to what a request needs, or returns a Refusal.
func TopUp(node *v1alpha1.StorageNode, guid string, volume v1alpha1.Ref, request Request) error {
	pool := ledgerOf(node, guid)
	i := slices.IndexFunc(pool.Reservations, func(r v1alpha1.Reservation) bool { return r.Volume.UID == volume.UID })
	held := v1alpha1.Reservation{Volume: volume}
	if i >= 0 {
		held = pool.Reservations[i]
	}
	more := max(0, request.Room(pool.Pool)-held.Bytes)
	if objection := cmp.Or(pool.judgeHealth(), pool.judgeRoom(more)); objection != nil {
		return Refusal{*objection}
	}
	held.SizeBytes, held.Bytes = max(held.SizeBytes, request.Bytes), held.Bytes+more
	if ledger := node.Status.Pool(guid); i >= 0 {
		ledger.Reservations[i] = held
	} else {
		ledger.Reservations = append(ledger.Reservations, held)
	}
	return nil
}

// Online reports whether an owner's inventory is fresh.
func Online(node *v1alpha1.StorageNode) bool {
	ready := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Reason != v1alpha1.ReasonOffline
}

// MarkedOffline is the opposite of Online, except for an owner that has yet to be heard from or given up on.
func MarkedOffline(node *v1alpha1.StorageNode) bool {
	ready := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Reason == v1alpha1.ReasonOffline
}

// judge gives the most lasting objection, so that nothing waits for a pool
// that could not take it anyway.
func (l ledger) judge(request Request, nodes []v1alpha1.StorageNode) *Objection {
	if objection := l.judgeFit(request); objection != nil {
		return objection
	}
	if first := firstNFSOwner(l.node, nodes); request.Protocol == v1alpha1.NFS && first != l.node.Name {
		return l.object(Never, "its owner shares a host with %s, and a host's NFS server takes new volumes for only one owner", first)
	}
	// A clone can start nowhere else, and is moved in its turn.
	if l.node.Spec.Drain && request.Source == nil {
		return l.object(Full, "its owner is being drained")
	}
	if l.node.Spec.Unschedulable {
		return l.object(Full, "its owner is unschedulable")
	}
	// A move may wait for weeks, and must not keep volumes from being created or expanded.
	if request.Move && len(l.Reservations) >= v1alpha1.MaxReservations/2 {
		return l.object(Soon, "too many moves to it have yet to finish")
	}
	return cmp.Or(l.judgeHealth(), l.judgeRoom(request.Room(l.Pool)))
}

// firstNFSOwner returns the oldest owner that serves NFS from the host of node, which may be node itself.
func firstNFSOwner(node *v1alpha1.StorageNode, nodes []v1alpha1.StorageNode) string {
	first := node
	for i := range nodes {
		other := &nodes[i]
		serves := other.Spec.NFS != nil && len(other.Spec.AuthoritativePoolGUIDs) == 1
		older := cmp.Or(other.CreationTimestamp.Compare(first.CreationTimestamp.Time), cmp.Compare(other.Name, first.Name)) < 0
		if serves && older && node.Status.BootID != "" && other.Status.BootID == node.Status.BootID {
			first = other
		}
	}
	return first.Name
}

func (l ledger) judgeFit(request Request) *Objection {
	spec := l.node.Spec
	switch source := request.Source; {
	case source != nil && (source.Owner != l.node.Name || source.PoolGUID != l.GUID):
		return l.object(Never, "a clone stays on the pool of its source")
	case request.Owner != "" && request.Owner != l.node.Name:
		return l.object(Never, "the owner %s was asked for", request.Owner)
	case request.AwayFrom == l.node.Name:
		return l.object(Never, "the volume is to leave its owner")
	// A pool that has never been seen may yet turn out to have that name.
	case request.Pool != "" && request.Pool != l.GUID && request.Pool != l.Name && l.Name != "":
		return l.object(Never, "the pool %s was asked for", request.Pool)
	case request.Protocol == v1alpha1.NVMe && spec.NVMe == nil, request.Protocol == v1alpha1.NFS && spec.NFS == nil:
		return l.object(Never, "its owner has no %s endpoint", request.Protocol)
	case request.Protocol == v1alpha1.NFS && len(spec.AuthoritativePoolGUIDs) > 1:
		return l.object(Never, "an owner with several pools serves no nfs")
	case domainFor(spec, request) == "":
		return l.object(Never, "it is reachable from %v, and not from %v", spec.Domains(), request.Domains)
	case slices.ContainsFunc(request.Bound, func(domain v1alpha1.Domain) bool { return !slices.Contains(spec.Domains(), domain) }):
		return l.object(Never, "it is reachable from %v, and the node affinity of the volume's PV, which cannot change, names %v", spec.Domains(), request.Bound)
	}
	return nil
}

func (l ledger) judgeHealth() *Objection {
	switch {
	case !Online(l.node):
		return l.object(Soon, "its owner is offline")
	case l.Problem != "":
		return l.object(Soon, "%s", l.Problem)
	case l.Name == "":
		return l.object(Soon, "it has not been observed yet")
	}
	return nil
}

// judgeRoom rounds its figures, so that a wait which goes on is not reported
// afresh with each sample.
func (l ledger) judgeRoom(bytes int64) *Objection {
	switch {
	case bytes == 0:
		return nil
	case bytes > l.headroom():
		return l.object(Full, "%s more would exceed its overcommit ratio of %g: %s is committed, of a limit of %s",
			human(bytes), l.ratio(), human(l.CommittedBytes+l.reserved()), human(l.limit()))
	case bytes > l.FreeBytes:
		return l.object(Full, "it has %s free, and %s is needed", human(l.FreeBytes), human(bytes))
	case bytes > l.FreeBytes-l.reserved()+l.received(), len(l.Reservations) >= v1alpha1.MaxReservations:
		return l.object(Soon, "its free space is reserved for volumes that are being created")
	}
	return nil
}

func (l ledger) object(outlook Outlook, format string, args ...any) *Objection {
	return &Objection{Pool: l.node.Name + "/" + cmp.Or(l.Name, l.GUID), Reason: fmt.Sprintf(format, args...), Outlook: outlook}
}

// Existing returns the placement of a dataset that is already in one of a node's pools. It prefers one of domains.
func Existing(node *v1alpha1.StorageNode, guid string, domains []v1alpha1.Domain) *v1alpha1.Placement {
	domain := cmp.Or(domainFor(node.Spec, Request{Domains: domains}), domainFor(node.Spec, Request{}))
	return &v1alpha1.Placement{Owner: node.Name, PoolGUID: guid, NetworkDomain: domain}
}

// Reach returns the domains whose nodes may use a volume: all that can reach its owner, unless the
// volume names fewer. Those of a claim's volume only chose its pool, as allowedTopologies does.
func Reach(owner v1alpha1.StorageNodeSpec, volume v1alpha1.VolumeSpec) []v1alpha1.Domain {
	restricted := len(volume.NetworkDomains) > 0 && (volume.Claim == nil || volume.Claim.UID == "")
	return slices.DeleteFunc(slices.Clone(owner.Domains()), func(domain v1alpha1.Domain) bool {
		return restricted && !slices.Contains(volume.NetworkDomains, domain)
	})
}

// domainFor prefers the source's domain, and then the owner's own. It returns
// "" if no domain that the request allows can reach the owner.
func domainFor(spec v1alpha1.StorageNodeSpec, request Request) v1alpha1.Domain {
	candidates := append([]v1alpha1.Domain{spec.NetworkDomain}, spec.Domains()...)
	if request.Source != nil {
		candidates = slices.Insert(candidates, 0, request.Source.NetworkDomain)
	}
	for _, domain := range candidates {
		if slices.Contains(spec.Domains(), domain) && (len(request.Domains) == 0 || slices.Contains(request.Domains, domain)) {
			return domain
		}
	}
	return ""
}

// human writes a size to three figures, with Kubernetes' binary suffixes.
func human(bytes int64) string {
	value, unit := float64(bytes), 0
	units := []string{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}
	for ; value >= 999.5; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.3g%s", value, units[unit])
}
