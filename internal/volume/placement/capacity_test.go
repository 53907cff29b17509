package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestEachDomainHasTheRoomOfThePoolsThatItReaches(t *testing.T) {
	near, far := owner("near", 4*gi, "1"), owner("far", 2*gi, "2", "3")
	far.Spec.ReachableFrom = []v1alpha1.Domain{"east", "west"}
	near.Status.Pools[0].CommittedBytes = gi
	nodes := []v1alpha1.StorageNode{near, far}

	assert.Equal(t, map[v1alpha1.Domain]Capacity{"east": {Largest: 3 * gi, Total: 7 * gi}, "west": {Largest: 2 * gi, Total: 4 * gi}},
		Capacities(nodes, Request{Protocol: v1alpha1.NVMe}))
	assert.Equal(t, map[v1alpha1.Domain]Capacity{"west": {}}, Capacities(nodes, Request{Protocol: v1alpha1.NFS, Domains: []v1alpha1.Domain{"west", "north"}}))
}

func TestTheLargestSizeOfADomainIsPlacedThereAndAMebibyteMoreIsRefused(t *testing.T) {
	domains, roomy := []v1alpha1.Domain{"east", "west", "north"}, 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var nodes []v1alpha1.StorageNode
		for i := range random.IntN(4) {
			node := owner(fmt.Sprint("o", i), random.Int64N(8*gi), []string{fmt.Sprint(i, 1), fmt.Sprint(i, 2)}[:1+random.IntN(2)]...)
			node.Spec.ReachableFrom, node.Spec.Unschedulable = domains[random.IntN(3):], random.IntN(8) == 0
			if random.IntN(8) == 0 {
				node.Status.Conditions[0].Reason = v1alpha1.ReasonOffline
			}
			pool := &node.Status.Pools[0]
			pool.CommittedBytes, pool.ZvolBytesPerGi = random.Int64N(4*gi), gi+random.Int64N(gi)
			pool.FreeBytes -= random.Int64N(pool.FreeBytes + 1)
			pool.Reservations = []v1alpha1.Reservation{{Bytes: random.Int64N(gi)}}
			nodes = append(nodes, node)
		}
		request := Request{Protocol: []v1alpha1.Protocol{v1alpha1.NFS, v1alpha1.NVMe}[random.IntN(2)], Owner: []string{"", "", "o1"}[random.IntN(3)]}
		capacities := Capacities(nodes, request)
		for _, domain := range domains {
			request.Domains, request.Bytes = []v1alpha1.Domain{domain}, capacities[domain].Largest
			if request.Bytes > 0 {
				roomy++
				_, err := Choose(nodes, request)
				require.NoError(t, err, "seed %d", seed)
			}
			request.Bytes += mebibyte
			_, err := Choose(nodes, request)
			require.Error(t, err, "seed %d", seed)
		}
	}
	assert.Greater(t, roomy, 100)
}
