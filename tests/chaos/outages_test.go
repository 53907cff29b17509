package chaos

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// spell is how long an outage lasts that does not end by itself.
const spell = 3 * time.Second

// outage strikes all the work at once, and returns when its cause is gone.
type outage struct {
	name   string
	strike func(context.Context)
	// excuse is nil for an outage that may fail no task.
	excuse *excuse
}

// excuse is what an outage may make a task fail with.
type excuse struct {
	reasons *regexp.Regexp
	// onHost limits it to tasks that use the storage host.
	onHost bool
}

var (
	rightsMissing   = &excuse{reasons: regexp.MustCompile(`cannot \w+ resource "persistentvolumes"|may not \w+ persistentvolumes`)}
	rightsUnchecked = &excuse{reasons: regexp.MustCompile(`permission check is unavailable`)}
	poolFull        = &excuse{reasons: regexp.MustCompile(`(?i)no space left on device|out of space|disk quota exceeded|gave up after .* free, and .* is needed`), onHost: true}
	hostDown        = &excuse{reasons: regexp.MustCompile(`service\.maxRetries allows no more retries|gave up after `), onHost: true}
)

// aftermath is how long an outage may still be felt, through caches and the reports of storage agents.
const aftermath = time.Minute

// outageLog says which outages a task has lived through.
type outageLog struct {
	mu sync.Mutex
	// ends holds when each outage last ended, and the zero time while it lasts.
	ends    map[string]time.Time
	excuses map[string]*excuse
}

func (l *outageLog) begin(o outage) (end func()) {
	note := func(at time.Time) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.ends == nil {
			l.ends, l.excuses = map[string]time.Time{}, map[string]*excuse{}
		}
		l.ends[o.name], l.excuses[o.name] = at, o.excuse
	}
	note(time.Time{})
	return func() { note(time.Now()) }
}

// explain names an outage that has struck since a task began, and accounts for its reason.
func (l *outageLog) explain(k *task, begun time.Time, reason string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, end := range l.ends {
		e, felt := l.excuses[name], end.IsZero() || begun.Before(end.Add(aftermath))
		if felt && e != nil && (!e.onHost || k.profile == "zfs") && e.reasons.MatchString(reason) {
			return name
		}
	}
	return ""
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
			outage{"kill -9 the control pool", func(context.Context) { s.restart(s.t, api.PoolControl) }, nil},
			outage{"kill -9 the cluster pool", func(context.Context) { s.restart(s.t, api.PoolCluster) }, nil},
			outage{"kill -9 Temporal", restart("temporal"), nil},
			outage{"kill -9 the API server", restart("kube-apiserver"), rightsUnchecked},
			outage{"a spell of 429s and 500s", func(context.Context) { s.refuseRequests(round) }, rightsUnchecked},
			outage{"an outage of S3", func(context.Context) { s.failBucket(round) }, nil},
			outage{"revoke and restore the PV rights", func(context.Context) {
				s.revokeVolumeRights(s.t)
				time.Sleep(spell)
				s.SetClusterRules(s.t, allRights)
			}, rightsMissing},
		)
		deck = append(deck, s.cacheOutages()...)
		if s.host != nil {
			deck = append(deck, outage{"fill the pool", s.onHost(s.fillPool), poolFull})
		}
		if s.host != nil && *crashHost {
			deck = append(deck, outage{"kill -9 a storage agent", kill(storagehost.Agent("alpha")), nil}, outage{"kill -9 the node plugin", kill(storagehost.NodePlugin), nil})
		}
	}
	random := dice('o', 0)
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	if s.host != nil && *crashHost {
		// Not at the very end, where the whole storm would wait for the boot.
		deck = slices.Insert(deck, random.IntN(len(deck)*2/3), outage{"cut the storage host's power", s.cutPowerUnderATask, hostDown})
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

// failBucket fails every request to S3, and has carried out a quarter of them.
func (s *storm) failBucket(round int) {
	var mu sync.Mutex
	random := dice('b', round)
	s.bucketDetour.Store(new(detour(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		roll := random.IntN(4)
		mu.Unlock()
		switch roll {
		case 0:
			s.faults.add("a request to S3 gets 503")
			w.Header().Set("Retry-After", "1")
			refuseAsS3(w, r, http.StatusServiceUnavailable)
		case 1:
			s.faults.add("a request to S3 gets 500")
			refuseAsS3(w, r, http.StatusInternalServerError)
		case 2:
			s.faults.add("a request to S3 is cut off")
			panic(http.ErrAbortHandler)
		default:
			s.faults.add("a request to S3 is cut off after its effect")
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
	})))
	defer s.bucketDetour.Store(nil)
	// A small storm would have nothing else to do for half a minute.
	if *taskCount < tasksPerRound {
		time.Sleep(2 * spell)
	} else {
		time.Sleep(10 * spell)
	}
}

// onHost strikes the storage host while it has a volume to make.
func (s *storm) onHost(strike func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		name := fmt.Sprint("interrupted-", s.hostOutages.Add(1))
		placed := make(chan struct{})
		s.background.Go(func() { assert.NoError(s.t, s.runShortLived(ctx, name, sync.OnceFunc(func() { close(placed) }))) })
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
// code is then made up by the runtime, and must not pass for the command's:
// the task starts again.
func (s *storm) cutPowerUnderATask(ctx context.Context) {
	k := &task{name: "in-the-dark", profile: "zfs", older: true}
	resume, err := s.pause(ctx, k)
	defer resume()
	require.NoError(s.t, err)
	s.onHost(s.cutPower)(ctx)
	s.background.Go(func() { assert.NoError(s.t, s.conclude(ctx, k)) })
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
