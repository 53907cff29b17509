package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const (
	// rest is how many times its own length an agent rests after a round, so
	// that a burst of changes does not keep it sampling.
	rest = 2
	// retryPause follows a round that failed.
	retryPause = 5 * time.Second
)

// Keep makes the agent's rounds until ctx ends. It calls serving after the first
// one, by when each export that can be rebuilt has been.
func (a *Agent) Keep(ctx context.Context, interval func() time.Duration, serving func()) {
	for first := true; ctx.Err() == nil; {
		began, pause := time.Now(), interval()
		switch err := a.round(ctx); {
		case err != nil && ctx.Err() == nil:
			a.logger.WarnContext(ctx, "cannot publish the inventory", "error", err)
			pause = min(pause, retryPause)
		case err == nil && first:
			first = false
			serving()
		}
		due := time.After(pause)
		select {
		case <-ctx.Done():
		case <-time.After(min(pause, rest*time.Since(began))):
		}
		select {
		case <-ctx.Done():
		case <-due:
		case <-a.changed:
		}
	}
}

func (a *Agent) sampleSoon() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// round rebuilds the exports unless they are whole and were built for the host
// as it is now, and then publishes a sample.
func (a *Agent) round(ctx context.Context) error {
	h, err := a.host(ctx)
	if err != nil {
		return err
	}
	samples, err := a.sample(ctx, h)
	if err != nil {
		return err
	}
	facts := []any{h.node.UID, h.node.Generation}
	for _, sample := range samples {
		facts = append(facts, sample.Name, sample.Problem == "")
	}
	state := new(fmt.Sprintln(facts...))
	if built := a.built.Swap(state); built == nil || *built != *state || a.exportsLost(h) {
		whole, err := a.rebuild(ctx, h)
		if !whole {
			a.built.Store(nil)
		}
		if err != nil {
			return err
		}
	}
	a.refreshPort(ctx, h)
	if err := a.listen(h); err != nil {
		a.logger.WarnContext(ctx, "other owners cannot fetch the volumes that move away", "error", err)
	}
	return a.publish(ctx, h.node, samples)
}

// sample lists each pool's volumes before it reads the free bytes.
func (a *Agent) sample(ctx context.Context, h host) ([]placement.Sample, error) {
	guids := h.node.Spec.AuthoritativePoolGUIDs
	samples := make([]placement.Sample, len(guids))
	for i, guid := range guids {
		pool, datasets, err := h.list(ctx, guid)
		samples[i] = placement.Sample{GUID: guid, Volumes: usageOf(datasets), Received: receivedOf(datasets)}
		if ledger := h.node.Status.Pool(guid); ledger != nil {
			samples[i].CommittedBefore = ledger.CommittedBytes
		}
		if err != nil {
			samples[i].Problem = err.Error()
		}
		if len(zfs.Collectable(datasets)) > 0 {
			go a.collect(ctx, guid, pool)
		}
	}
	statuses, err := h.pools.Pools(ctx)
	for _, status := range statuses {
		for i := range samples {
			if sample := &samples[i]; sample.GUID == status.GUID {
				sample.Name, sample.Health, sample.FreeBytes, sample.ZvolBytesPerGi = status.Name, status.Health, status.Available, status.ZvolBytesPerGi
				if status.Err != nil {
					sample.Problem = status.Err.Error()
				}
			}
		}
	}
	return samples, err
}

// collect destroys the deleted volumes whose last dependant somebody else has
// removed, such as a backup's snapshot. It may take longer than a round.
func (a *Agent) collect(ctx context.Context, guid string, pool *zfs.Pool) {
	if _, begun := a.collecting.LoadOrStore(guid, true); begun {
		return
	}
	defer a.collecting.Delete(guid)
	if err := pool.Collect(ctx); err != nil && ctx.Err() == nil {
		a.logger.WarnContext(ctx, "cannot destroy a deleted volume yet", "pool", pool.Name(), "error", err)
	}
}

func (h host) list(ctx context.Context, guid string) (*zfs.Pool, []zfs.Dataset, error) {
	pool, err := h.pools.Open(ctx, guid)
	if err != nil {
		return nil, nil, err
	}
	datasets, err := pool.List(ctx)
	return pool, datasets, err
}

// publish writes samples that were taken after before was read. If the marker
// has moved since, they may be older than what is published, and are dropped.
func (a *Agent) publish(ctx context.Context, before *v1alpha1.StorageNode, samples []placement.Sample) error {
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	addresses, err := ownAddresses()
	if err != nil {
		return err
	}
	_, err = records.UpdateStatus(ctx, a.records.StorageNodes(), v1alpha1.RefTo(before), func(node *v1alpha1.StorageNode) error {
		if node.Status.Observation != before.Status.Observation {
			return fmt.Errorf("another agent has published for the owner %s; run only one", a.owner)
		}
		ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonNoUsablePool}
		var pools []v1alpha1.Pool
		var summary []string
		for _, sample := range samples {
			pools = append(pools, placement.Observe(node.Status.Pool(sample.GUID), sample))
			if sample.Problem != "" {
				summary = append(summary, sample.Problem)
				continue
			}
			ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.ReasonAvailable
			summary = append(summary, placement.Summary(node, pools[len(pools)-1]))
		}
		ready.Message = strings.Join(summary, "; ")
		node.Status.Observation++
		node.Status.PublicKey = a.peers.Identity.PublicKey
		node.Status.Pools, node.Status.Addresses, node.Status.BootID = pools, addresses, strings.TrimSpace(string(bootID))
		meta.SetStatusCondition(&node.Status.Conditions, ready)
		return nil
	})
	return err
}

// ownAddresses leaves out interfaces that are down, such as the one to which IPVS gives every Service's address.
func ownAddresses() (addresses []string, _ error) {
	interfaces, err := net.Interfaces()
	for _, link := range interfaces {
		if link.Flags&net.FlagUp == 0 {
			continue
		}
		networks, _ := link.Addrs() // A Pod's interface may have gone since.
		for _, network := range networks {
			if ip, _, _ := net.ParseCIDR(network.String()); ip.IsGlobalUnicast() {
				addresses = append(addresses, ip.String())
			}
		}
	}
	return addresses, err
}
