package storage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestPlacementFollowsDomainPoolAndSourceAndARefusalNamesEachPool(t *testing.T) {
	n := together(t)
	west := n.made("volume", "create", "west", "--size", "8Mi", "--protocol", "nvme", "--domain", "west", "--pool", "vault", "--no-claim")
	assert.Equal(t, &v1alpha1.Placement{Owner: beta, PoolGUID: poolNamed(n.owner(beta), "vault").GUID, NetworkDomain: "west"}, west.Status.Placement)

	// tank has far more room, and is reachable from the east too.
	clone := n.made("volume", "clone", "west", "clone", "--domain", "east", "--no-claim")
	assert.Equal(t, &v1alpha1.Placement{Owner: beta, PoolGUID: west.Status.Placement.PoolGUID, NetworkDomain: "east"}, clone.Status.Placement)

	assert.Equal(t, []v1alpha1.Domain{"east"}, clone.Status.NetworkDomains)
	anywhere := n.made("volume", "clone", "west", "anywhere")
	assert.ElementsMatch(t, []string{"east", "west"}, n.persistentVolume(anywhere).Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values)
	for _, owner := range []string{alpha, beta} {
		assert.Equal(t, n.sh("cat /proc/sys/kernel/random/boot_id"), n.owner(owner).Status.BootID)
	}

	refusal := n.refused("volume", "clone", "west", "far", "--domain", "north")
	assert.Contains(t, refusal, "beta/vault: it is reachable from [west east], and not from [north]")
	assert.Contains(t, refusal, "alpha/tank: a clone stays on the pool of its source")

	refusal = n.refused("volume", "create", "shared", "--size", "8Mi", "--domain", "west")
	assert.Contains(t, refusal, "alpha/tank: it is reachable from [east], and not from [west]")
	assert.Contains(t, refusal, "beta/vault: its owner has no nfs endpoint")
	assert.Contains(t, refusal, "beta/annex: its owner has no nfs endpoint")

	assert.Contains(t, n.refused("volume", "create", "stray", "--size", "8Mi", "--pool", "unrelated"), "the pool unrelated was asked for")
	assert.ElementsMatch(t, []string{"west", "clone", "anywhere"}, n.volumeNames())
	assert.Equal(t, "unrelated", n.sh("zfs list -H -o name -r unrelated"))
}

// No other test that runs beside this one uses the pool annex.
func TestAHundredCreatesThroughTwoWorkersNeverOvercommitAPool(t *testing.T) {
	n := together(t)
	const size = 400 << 20
	settled := func(committed int64) func(*assert.CollectT, *v1alpha1.StorageNode) {
		return func(c *assert.CollectT, node *v1alpha1.StorageNode) {
			assert.Empty(c, poolNamed(node, "annex").Reservations)
			assert.Equal(c, committed, poolNamed(node, "annex").CommittedBytes)
		}
	}
	annex := poolNamed(n.awaitOwner(beta, settled(0)), "annex")
	room := placement.Request{Protocol: v1alpha1.NVMe, Bytes: size}.Room(annex)
	require.Greater(t, room, int64(size))
	fits := annex.CapacityBytes / room
	require.Positive(t, fits)
	startSecondWorker(t)

	// The dev server would time out a burst of calls, so they are made in turn, and set for one moment.
	runs, moment := make([]client.WorkflowRun, 100), time.Now().Add(5*time.Second)
	for i := range runs {
		request := n.request(fmt.Sprint("v", i), fmt.Sprint(size), v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "annex"})
		options := client.StartWorkflowOptions{
			ID: api.VolumeWorkflowID(request.Ref, "create"), TaskQueue: api.PoolControl.Queue(), StartDelay: max(0, time.Until(moment)),
		}
		var err error
		runs[i], err = n.Temporal.ExecuteWorkflow(n.ctx(), options, api.WorkflowCreateVolume, request)
		require.NoError(t, err)
	}

	var made int64
	for _, run := range runs {
		err := run.Get(n.ctx(), nil)
		if err == nil {
			made++
		} else {
			assert.Regexp(t, `beta/annex: 4\d\dMi more would exceed its overcommit ratio of 1`, err.Error())
		}
	}
	assert.Equal(t, fits, made)
	assert.Len(t, n.volumeNames(), int(fits))
	n.awaitOwner(beta, settled(fits*room))

	require.NoError(t, n.records.Volumes(n.Namespace).DeleteCollection(n.ctx(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	n.awaitOwner(beta, settled(0))
}

// startSecondWorker adds a replica of both pools to the lab's installation.
func startSecondWorker(t *testing.T) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "worker.log"))
	require.NoError(t, err)
	defer log.Close()
	worker := harness.Shared(t).Command(context.WithoutCancel(t.Context()), "stowage", "worker", "--pool", "control,cluster")
	worker.Stderr, worker.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, worker.Start())
	t.Cleanup(func() {
		assert.NoError(t, worker.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, worker.Wait())
	})
	harness.Eventually(t, func(c *assert.CollectT) {
		said, err := os.ReadFile(log.Name())
		require.NoError(c, err)
		assert.Contains(c, string(said), "msg=ready")
	})
}
