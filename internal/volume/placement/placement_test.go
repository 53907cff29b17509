package placement

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

const gi = 1 << 30

// owner returns an online owner in the east with empty pools, each named as its GUID.
func owner(name string, capacity int64, guids ...string) v1alpha1.StorageNode {
	node := v1alpha1.StorageNode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.StorageNodeSpec{AuthoritativePoolGUIDs: guids, NetworkDomain: "east", NFS: &v1alpha1.NFSEndpoint{}, NVMe: &v1alpha1.NVMeEndpoint{}},
		Status:     v1alpha1.StorageNodeStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonAvailable}}},
	}
	for _, guid := range guids {
		node.Status.Pools = append(node.Status.Pools, Observe(nil, Sample{GUID: guid, Name: guid, FreeBytes: capacity}))
	}
	return node
}

func TestARefusalSaysWhyAndWhetherWaitingCanHelp(t *testing.T) {
	type setting struct {
		*v1alpha1.StorageNode
		pool    *v1alpha1.Pool
		request *Request
	}
	for reason, row := range map[string]struct {
		outlook Outlook
		arrange func(setting)
	}{
		"the owner b was asked for":               {Never, func(s setting) { s.request.Owner = "b" }},
		"the pool other was asked for":            {Never, func(s setting) { s.request.Pool = "other" }},
		"a clone stays on the pool of its source": {Never, func(s setting) { s.request.Source = &v1alpha1.Placement{Owner: "a", PoolGUID: "2"} }},
		"its owner has no nfs endpoint":           {Never, func(s setting) { s.Spec.NFS = nil }},
		"with several pools serves no nfs":        {Never, func(s setting) { s.Spec.AuthoritativePoolGUIDs = []string{"1", "2"} }},
		"from [east], and not from [west]":        {Never, func(s setting) { s.request.Domains, s.Status.Conditions = []v1alpha1.Domain{"west"}, nil }},
		"the volume is to leave its owner":        {Never, func(s setting) { s.request.AwayFrom = "a" }},
		"cannot change, names [east west]":        {Never, func(s setting) { s.request.Bound = []v1alpha1.Domain{"east", "west"} }},
		"its owner is being drained":              {Full, func(s setting) { s.Spec.Drain = true }},
		"its owner is unschedulable":              {Full, func(s setting) { s.Spec.Unschedulable = true }},
		"9Gi is committed, of a limit of 10Gi":    {Full, func(s setting) { s.pool.CommittedBytes = 9 * gi }},
		"it has 1Gi free, and 2Gi is needed":      {Full, func(s setting) { s.pool.FreeBytes = gi }},
		"its owner is offline":                    {Soon, func(s setting) { s.Status.Conditions[0].Reason = v1alpha1.ReasonOffline }},
		"is SUSPENDED":                            {Soon, func(s setting) { s.pool.Problem = "pool 1 is SUSPENDED" }},
		"too many moves to it": {Soon, func(s setting) {
			s.request.Move, s.pool.Reservations = true, make([]v1alpha1.Reservation, v1alpha1.MaxReservations/2)
		}},
		"reserved for volumes that are being": {Soon, func(s setting) {
			s.pool.Reservations = make([]v1alpha1.Reservation, v1alpha1.MaxReservations)
		}},
	} {
		t.Run(reason, func(t *testing.T) {
			nodes, request := []v1alpha1.StorageNode{owner("a", 10*gi, "1")}, Request{Protocol: v1alpha1.NFS, Bytes: 2 * gi}
			row.arrange(setting{&nodes[0], &nodes[0].Status.Pools[0], &request})
			_, err := Choose(nodes, request)
			refusal, refused := errors.AsType[Refusal](err)
			require.True(t, refused)
			assert.ErrorContains(t, refusal, reason)
			assert.Equal(t, row.outlook, refusal.Outlook())
		})
	}
}

func TestAChoiceMeetsTheRequestWhateverTheOrderOfTheOwners(t *testing.T) {
	domains := rapid.SliceOfDistinct(rapid.SampledFrom([]v1alpha1.Domain{"east", "west", "north"}), rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		var nodes []v1alpha1.StorageNode
		for i := range rapid.IntRange(0, 5).Draw(t, "owners") {
			node := owner(fmt.Sprint("o", i), rapid.Int64Range(1, 4).Draw(t, "capacity")*gi, fmt.Sprint(i, 1), fmt.Sprint(i, 2))
			node.Spec.ReachableFrom = domains.Draw(t, "reachable")
			if rapid.Bool().Draw(t, "offline") {
				node.Status.Conditions[0].Reason = v1alpha1.ReasonOffline
			}
			nodes = append(nodes, node)
		}
		request := Request{Protocol: v1alpha1.NVMe, Bytes: rapid.Int64Range(1, 4).Draw(t, "size") * gi, Domains: domains.Draw(t, "allowed")}
		serves := func(node v1alpha1.StorageNode, domain v1alpha1.Domain) bool {
			return Online(&node) && node.Status.Pools[0].FreeBytes >= request.Bytes && slices.Contains(node.Spec.Domains(), domain) &&
				(len(request.Domains) == 0 || slices.Contains(request.Domains, domain))
		}

		chosen, err := Choose(nodes, request)
		shuffled, _ := Choose(rapid.Permutation(nodes).Draw(t, "order"), request)
		require.Equal(t, chosen, shuffled)
		for _, node := range nodes {
			if err != nil {
				require.False(t, slices.ContainsFunc(node.Spec.Domains(), func(d v1alpha1.Domain) bool { return serves(node, d) }))
				require.ErrorContains(t, err, node.Name+"/"+node.Status.Pools[1].Name+": ")
			} else if node.Name == chosen.Owner {
				require.True(t, serves(node, chosen.NetworkDomain))
			}
		}
	})
}

func TestACloneIsPlacedOnThePoolOfItsSourceOrNowhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var nodes []v1alpha1.StorageNode
		capacities := map[string]int64{}
		for _, name := range []string{"a", "b", "c"} {
			capacities[name] = rapid.Int64Range(1, 4).Draw(t, "capacity") * gi
			// Owners that claim the same GUID are told apart by their names.
			nodes = append(nodes, owner(name, capacities[name], "1", "2"))
		}
		source := v1alpha1.Placement{Owner: rapid.SampledFrom([]string{"a", "b", "gone"}).Draw(t, "owner"), PoolGUID: rapid.SampledFrom([]string{"1", "2"}).Draw(t, "pool")}
		request := Request{
			Protocol: v1alpha1.NVMe, Bytes: rapid.Int64Range(1, 4).Draw(t, "size") * gi, Source: &source,
			Owner: rapid.SampledFrom([]string{"", "a", "c"}).Draw(t, "asked for"),
		}

		chosen, err := Choose(nodes, request)

		require.Equal(t, request.Bytes <= capacities[source.Owner] && (request.Owner == "" || request.Owner == source.Owner), err == nil, err)
		if source.NetworkDomain = "east"; err == nil {
			require.Equal(t, source, chosen)
		}
	})
}

// The steps interleave as they can in a cluster: a sample may be published long
// after it was taken, with volumes reserved, created and destroyed in between.
func TestNoInterleavingOfReservingAndObservingOvercommitsAPool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const capacity = 20 * gi
		ratio := rapid.Int64Range(1, 3).Draw(t, "ratio")
		nodes := []v1alpha1.StorageNode{owner("a", capacity, "1")}
		nodes[0].Spec.OvercommitRatio = resource.NewQuantity(ratio, resource.DecimalSI)
		pool := &nodes[0].Status.Pools[0]
		promised, onDisk := map[types.UID]int64{}, map[types.UID]Usage{}
		var taken *Sample
		volume := rapid.Map(rapid.IntRange(0, 12), func(i int) types.UID { return types.UID(fmt.Sprint(i)) })
		destroyed := map[types.UID]bool{}

		t.Repeat(map[string]func(*rapid.T){
			"reserve or grow": func(t *rapid.T) {
				uid, more := volume.Draw(t, "volume"), rapid.Int64Range(1, 12).Draw(t, "more")*gi
				if _, err := Growth(&nodes[0], "1", v1alpha1.NFS, promised[uid], promised[uid]+more); !destroyed[uid] && err == nil {
					promised[uid] += more
					pool.Reservations = append(pool.Reservations, v1alpha1.Reservation{Volume: v1alpha1.Ref{UID: uid}, SizeBytes: promised[uid], Bytes: more})
				}
			},
			"materialize": func(t *rapid.T) {
				if uid := volume.Draw(t, "volume"); promised[uid] > 0 {
					onDisk[uid] = Usage{Size: promised[uid], Snapshots: onDisk[uid].Snapshots}
				}
			},
			"snapshot": func(t *rapid.T) {
				uid, keeps := volume.Draw(t, "volume"), rapid.Int64Range(1, 6).Draw(t, "keeps")*gi
				if usage, exists := onDisk[uid]; exists {
					with := maps.Clone(onDisk)
					usage.Snapshots += keeps
					if with[uid] = usage; CommitSnapshot(&nodes[0], "1", keeps) == nil || Recount(&nodes[0], "1", with) {
						onDisk = with
					}
				}
			},
			"destroy": func(t *rapid.T) {
				uid := volume.Draw(t, "volume")
				destroyed[uid] = promised[uid] > 0 || destroyed[uid]
				delete(onDisk, uid)
				delete(promised, uid)
				pool.Reservations = slices.DeleteFunc(pool.Reservations, func(r v1alpha1.Reservation) bool { return r.Volume.UID == uid })
			},
			"sample": func(*rapid.T) {
				taken = &Sample{GUID: "1", Name: "1", FreeBytes: capacity, Volumes: maps.Clone(onDisk), CommittedBefore: pool.CommittedBytes}
			},
			"publish": func(*rapid.T) {
				if taken != nil {
					*pool, taken = Observe(pool, *taken), nil
				}
			},
			"": func(t *rapid.T) {
				var total int64
				for uid, size := range promised {
					total += size + onDisk[uid].Snapshots
				}
				require.LessOrEqual(t, total, ratio*capacity)
			},
		})
	})
}

func TestALedgerStaysSmallHoweverManyVolumesThePoolHolds(t *testing.T) {
	sample := Sample{GUID: "1", Name: "tank", FreeBytes: gi, Volumes: map[types.UID]Usage{}}
	before := v1alpha1.Pool{GUID: "1"}
	for i := range 10_000 {
		sample.Volumes[types.UID(fmt.Sprint(i))] = Usage{Size: gi, Used: 2 * gi}
	}
	for _, uid := range []types.UID{"0", "unmade"} {
		before.Reservations = append(before.Reservations, v1alpha1.Reservation{Volume: v1alpha1.Ref{UID: uid}, SizeBytes: gi, Bytes: gi})
	}
	assert.Equal(t, v1alpha1.Pool{
		GUID: "1", Name: "tank", FreeBytes: gi, CapacityBytes: 10_001 * gi, CommittedBytes: 10_000 * gi, Reservations: before.Reservations[1:],
	}, Observe(&before, sample))
	assert.Equal(t, before.Reservations, Observe(&before, Sample{GUID: "1", Problem: "gone"}).Reservations)
}

func TestFiftyClonesOfMostOfAPoolFitIfTheyMayWriteLittle(t *testing.T) {
	nodes := []v1alpha1.StorageNode{owner("a", 0, "1")}
	pool := &nodes[0].Status.Pools[0]
	sample := Sample{GUID: "1", Name: "1", FreeBytes: 50 * gi, Volumes: map[types.UID]Usage{"genome": {Size: 100 * gi, Used: 100 * gi}}}
	*pool = Observe(pool, sample)
	request := Request{Protocol: v1alpha1.NFS, Bytes: 100 * gi}
	_, err := Choose(nodes, request)
	require.ErrorContains(t, err, "100Gi more would exceed")

	request.WriteLimit = gi
	for i := range 50 {
		_, err := Choose(nodes, request)
		require.NoError(t, err, i)
		sample.Volumes[types.UID(fmt.Sprint(i))] = Usage{Size: 100 * gi, WriteLimit: gi, Snapshots: gi}
		sample.CommittedBefore = pool.CommittedBytes
		*pool = Observe(pool, sample)
	}
	_, err = Choose(nodes, request)
	assert.ErrorContains(t, err, "1Gi more would exceed")
}

func TestOnlyTheOldestOwnerOfAHostTakesNewNFSVolumes(t *testing.T) {
	nodes := []v1alpha1.StorageNode{owner("a", 20*gi, "1"), owner("b", 10*gi, "2")}
	nodes[0].CreationTimestamp, nodes[1].CreationTimestamp = metav1.Unix(2, 0), metav1.Unix(1, 0)
	chosen := func(protocol v1alpha1.Protocol) string {
		at, err := Choose(nodes, Request{Protocol: protocol, Bytes: gi})
		require.NoError(t, err)
		return at.Owner
	}
	assert.Equal(t, "a", chosen(v1alpha1.NFS), "their hosts are not known")

	nodes[0].Status.BootID, nodes[1].Status.BootID = "host", "host"
	assert.Equal(t, "b", chosen(v1alpha1.NFS))
	assert.Equal(t, "a", chosen(v1alpha1.NVMe))
	_, err := Choose(nodes, Request{Protocol: v1alpha1.NFS, Bytes: gi, Owner: "a"})
	require.ErrorContains(t, err, "a/1: its owner shares a host with b")

	nodes[1].Spec.NFS = nil
	assert.Equal(t, "a", chosen(v1alpha1.NFS))
}

func TestOnlyAVolumesOwnDomainsNarrowItsReach(t *testing.T) {
	both := v1alpha1.StorageNodeSpec{ReachableFrom: []v1alpha1.Domain{"east", "west"}}
	volume := v1alpha1.VolumeSpec{}
	assert.Equal(t, both.ReachableFrom, Reach(both, volume))
	volume.NetworkDomains = []v1alpha1.Domain{"west", "north"}
	assert.Equal(t, []v1alpha1.Domain{"west"}, Reach(both, volume))
	volume.Claim = &v1alpha1.VolumeClaim{UID: "claim"}
	assert.Equal(t, both.ReachableFrom, Reach(both, volume))
}

func TestAZvolCountsWithItsMetadataAndPadding(t *testing.T) {
	nodes := []v1alpha1.StorageNode{owner("a", 10*gi, "1")}
	nodes[0].Status.Pools[0].ZvolBytesPerGi = 3 * gi / 2

	_, err := Choose(nodes, Request{Protocol: v1alpha1.NFS, Bytes: 8 * gi})
	require.NoError(t, err)
	_, err = Choose(nodes, Request{Protocol: v1alpha1.NVMe, Bytes: 8 * gi})
	assert.ErrorContains(t, err, "12Gi more would exceed")
	more, err := Growth(&nodes[0], "1", v1alpha1.NVMe, 2*gi, 4*gi)
	require.NoError(t, err)
	assert.EqualValues(t, 3*gi, more)
}

func TestAMovesRoomGrowsWithItsVolumeAndIsNotCountedTwiceAsItIsCopied(t *testing.T) {
	node, moved := owner("a", 10*gi, "1"), v1alpha1.Ref{UID: "moved"}
	request := Request{Protocol: v1alpha1.NFS, Bytes: 4 * gi, Move: true}
	fits := func(bytes int64) bool {
		_, err := Choose([]v1alpha1.StorageNode{node}, Request{Protocol: v1alpha1.NFS, Bytes: bytes})
		return err == nil
	}
	require.NoError(t, TopUp(&node, "1", moved, request))
	node.Status.Pools[0] = Observe(&node.Status.Pools[0], Sample{GUID: "1", FreeBytes: 7 * gi, Received: map[types.UID]int64{moved.UID: 3 * gi}})
	assert.True(t, fits(6*gi) && !fits(6*gi+1))

	request.SnapshotBytes = 2 * gi
	for range 2 {
		require.NoError(t, TopUp(&node, "1", moved, request))
		assert.True(t, fits(4*gi) && !fits(4*gi+1))
	}
	request.Bytes = 9 * gi
	require.ErrorContains(t, TopUp(&node, "1", moved, request), "overcommit")
	request.Bytes, node.Status.Conditions[0].Reason = 4*gi, v1alpha1.ReasonOffline
	assert.ErrorContains(t, TopUp(&node, "1", moved, request), "offline")
}

func TestADrainedOwnerStillTakesClones(t *testing.T) {
	node := owner("a", 10*gi, "1")
	node.Spec.Drain = true
	_, err := Choose([]v1alpha1.StorageNode{node}, Request{Protocol: v1alpha1.NFS, Bytes: gi, Source: &v1alpha1.Placement{Owner: "a", PoolGUID: "1"}})
	assert.NoError(t, err)
}
