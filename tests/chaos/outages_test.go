package chaos

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// spell is how long an outage lasts that does not end by itself.
const spell = 3 * time.Second

// outage strikes all the work at once, and returns when its cause is gone.
type outage struct {
	name   string
	strike func(context.Context)
}

// deal returns each outage once a round, in the seed's order.
func (s *storm) deal(rounds int) (deck []outage) {
	restart := func(part string) func(context.Context) {
		return func(ctx context.Context) { require.NoError(s.t, s.Lab.Restart(ctx, part)) }
	}
	// Start kills a part that is running.
	kill := func(part string) func(context.Context) {
		return s.onHost(func(ctx context.Context) error { return s.host.Start(ctx, part) })
	}
	for round := range rounds {
		deck = append(deck,
			outage{"kill -9 the control pool", func(context.Context) { s.restart(s.t, api.PoolControl) }},
			outage{"kill -9 the cluster pool", func(context.Context) { s.restart(s.t, api.PoolCluster) }},
			outage{"kill -9 Temporal", restart("temporal")},
			outage{"kill -9 the API server", restart("kube-apiserver")},
			outage{"a spell of 429s and 500s", func(context.Context) { s.refuseRequests(round) }},
			outage{"revoke and restore the PV rights", func(context.Context) {
				s.revokeVolumeRights(s.t)
				time.Sleep(spell)
				s.SetClusterRules(s.t, allRights)
			}},
		)
		if s.host != nil {
			deck = append(deck, outage{"fill the pool", s.onHost(s.fillPool)})
		}
		if s.host != nil && *crashHost {
			deck = append(deck, outage{"kill -9 a storage agent", kill(storagehost.Agent("alpha"))}, outage{"kill -9 the node plugin", kill(storagehost.NodePlugin)})
		}
	}
	random := dice('o', 0)
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	if s.host != nil && *crashHost {
		// Not at the very end, where the whole storm would wait for the boot.
		deck = slices.Insert(deck, random.IntN(len(deck)*2/3), outage{"cut the storage host's power", s.cutPowerUnderATask})
	}
	return deck
}

// refuseRequests answers half of all requests with an error, and has carried out a third of those.
func (s *storm) refuseRequests(round int) {
	var mu sync.Mutex
	random := dice('r', round)
	s.detour.Store(new(detour(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		roll := random.IntN(6)
		mu.Unlock()
		switch {
		case roll == 0:
			s.faults.add("a request gets 429")
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests)
		case roll == 1:
			s.faults.add("a request gets 500")
			refuse(w, http.StatusInternalServerError)
		case roll == 2 && r.Method != http.MethodGet:
			s.faults.add("a write gets 500 after its effect")
			next.ServeHTTP(httptest.NewRecorder(), r)
			refuse(w, http.StatusInternalServerError)
		default:
			next.ServeHTTP(w, r)
		}
	})))
	defer s.detour.Store(nil)
	time.Sleep(spell)
}

// onHost strikes the storage host while it has a volume to make.
func (s *storm) onHost(strike func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		name := fmt.Sprint("errand-", s.hostOutages.Add(1))
		defer s.hostOutages.Add(1)
		placed := make(chan struct{})
		s.errands.Go(func() { assert.NoError(s.t, s.runErrand(ctx, name, sync.OnceFunc(func() { close(placed) }))) })
		<-placed
		require.NoError(s.t, strike(ctx))
	}
}

// fillPool reserves all the room that there is, which to ZFS is the same as using it.
func (s *storm) fillPool(ctx context.Context) error {
	_, err := s.sh(ctx, `filler=tank/%s
until zfs set refreservation=$(($(zfs get -Hpo value available $filler) - 131072)) $filler; do sleep 0.2; done
sleep %.0f; zfs set refreservation=none $filler`, s.Namespace, 2*spell.Seconds())
	return err
}

// cutPowerUnderATask makes sure that an executor is running on the host. Its exit
// code is then made up by the runtime, and must not pass for the command's.
func (s *storm) cutPowerUnderATask(ctx context.Context) {
	k := &task{name: "in-the-dark", profile: "zfs"}
	_, resume, err := s.pause(ctx, k)
	defer resume()
	require.NoError(s.t, err)
	s.onHost(s.cutPower)(ctx)
	s.errands.Go(func() {
		// Kubernetes may remove the Pod first, and the task is then retried.
		if status, err := s.finish(ctx, k); assert.NoError(s.t, err) && status.State != tes.Complete {
			s.outcomes.add("the task under the power cut is " + string(status.State))
			assert.Contains(s.t, status.Reason, "the node restarted", harness.Log(status))
		}
	})
}

func (s *storm) cutPower(ctx context.Context) error {
	err := s.host.PowerCut(ctx)
	for _, value := range s.tasks.Range {
		k := value.(*task)
		k.update(func() {
			if k.profile == "zfs" && k.state == "" {
				k.disruptions++
			}
		})
	}
	return err
}
