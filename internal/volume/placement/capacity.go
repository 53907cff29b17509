package placement

import (
	"slices"
	"sort"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Sizes are told in whole mebibytes, up to the most that a Volume may have.
const mebibyte, maxMebibytes = 1 << 20, 1 << 30

// Capacity is the room for new volumes that one network domain can reach.
type Capacity struct {
	// Largest is the size of the largest volume that Choose would place.
	Largest int64
	// Total adds up the largest of each pool.
	Total int64
}

// Capacities returns the room for volumes like request, whatever its size, in each domain that it allows and that reaches an owner.
func Capacities(nodes []v1alpha1.StorageNode, request Request) map[v1alpha1.Domain]Capacity {
	capacities := map[v1alpha1.Domain]Capacity{}
	for i := range nodes {
		var owned Capacity
		for _, guid := range nodes[i].Spec.AuthoritativePoolGUIDs {
			bytes := ledgerOf(&nodes[i], guid).largest(request, nodes)
			owned = owned.plus(Capacity{Largest: bytes, Total: bytes})
		}
		for _, domain := range nodes[i].Spec.Domains() {
			if len(request.Domains) == 0 || slices.Contains(request.Domains, domain) {
				capacities[domain] = capacities[domain].plus(owned)
			}
		}
	}
	return capacities
}

func (c Capacity) plus(other Capacity) Capacity {
	return Capacity{Largest: max(c.Largest, other.Largest), Total: c.Total + other.Total}
}

// largest searches with the test that Choose applies, so the two cannot disagree.
func (l ledger) largest(request Request, nodes []v1alpha1.StorageNode) int64 {
	return mebibyte * int64(sort.Search(maxMebibytes, func(below int) bool {
		request.Bytes = int64(below+1) * mebibyte
		return l.judge(request, nodes) != nil
	}))
}
