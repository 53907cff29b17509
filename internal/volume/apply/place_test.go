package apply

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// apiServer holds one owner with two equal pools, and one volume. Unlike
// client-go's fake, it enforces resource versions.
type apiServer struct {
	node   v1alpha1.StorageNode
	volume v1alpha1.Volume
	// interfere runs once, before the write that would record a placement. If it
	// returns false, that write fails.
	interfere func() bool
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var reply any = &s.node
	code := http.StatusOK
	switch ofVolume := strings.Contains(r.URL.Path, "/volumes/"); {
	case path.Base(r.URL.Path) == "storagenodes":
		reply = v1alpha1.StorageNodeList{Items: []v1alpha1.StorageNode{s.node}}
	case r.Method == http.MethodPut && ofVolume:
		reply, code = &s.volume, swap(r, &s.volume, func(next *v1alpha1.Volume) bool {
			interfere := s.interfere
			if interfere == nil || next.Status.Placement == nil {
				return true
			}
			s.interfere = nil
			return interfere()
		})
	case r.Method == http.MethodPut:
		code = swap(r, &s.node, func(*v1alpha1.StorageNode) bool { return true })
	case ofVolume:
		reply = &s.volume
	}
	if w.WriteHeader(code); code == http.StatusOK {
		_ = json.NewEncoder(w).Encode(reply)
	}
}

func swap[T any, PT interface {
	*T
	metav1.Object
}](r *http.Request, stored PT, admit func(PT) bool) int {
	var next PT = new(T)
	switch {
	case json.NewDecoder(r.Body).Decode(next) != nil, !admit(next):
		return http.StatusInternalServerError
	case next.GetResourceVersion() != stored.GetResourceVersion():
		return http.StatusConflict
	}
	*stored = *next
	touch(stored)
	return http.StatusOK
}

func touch(object metav1.Object) { object.SetResourceVersion(object.GetResourceVersion() + "1") }

func newPlacing(t *testing.T) (*apiServer, func() error) {
	t.Helper()
	s := &apiServer{
		node: v1alpha1.StorageNode{
			ObjectMeta: metav1.ObjectMeta{Name: "alpha"},
			Spec:       v1alpha1.StorageNodeSpec{AuthoritativePoolGUIDs: []string{"1", "2"}, NetworkDomain: "east", NVMe: &v1alpha1.NVMeEndpoint{}},
			Status:     v1alpha1.StorageNodeStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonAvailable}}},
		},
		volume: v1alpha1.Volume{
			ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "data", UID: "u"},
			Spec:       v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Size: resource.MustParse("1Gi")},
		},
	}
	for _, guid := range s.node.Spec.AuthoritativePoolGUIDs {
		s.node.Status.Pools = append(s.node.Status.Pools, placement.Observe(nil, placement.Sample{GUID: guid, Name: guid, FreeBytes: 10 << 30}))
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	client, err := records.New(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	return s, func() error {
		_, err := (&Cluster{Records: client}).PlaceVolume(t.Context(), payload.Placing{Volume: v1alpha1.RefTo(&s.volume)})
		return err
	}
}

func (s *apiServer) reservations() (held []string) {
	for _, pool := range s.node.Status.Pools {
		for _, reservation := range pool.Reservations {
			held = append(held, fmt.Sprint(reservation.Volume, " on ", pool.GUID))
		}
	}
	return held
}

func TestARetryFindsTheReservationOfAnAttemptThatRecordedNothing(t *testing.T) {
	s, place := newPlacing(t)
	s.interfere = func() bool { return false }
	require.Error(t, place())
	// By now the other pool has more room, and a fresh choice would take it.
	require.NoError(t, place())
	require.NoError(t, place())
	assert.Equal(t, []string{"lab/data on 1"}, s.reservations())
	assert.Equal(t, "1", s.volume.Status.Placement.PoolGUID)
}

func TestAnAttemptThatLosesToARivalReleasesItsReservation(t *testing.T) {
	s, place := newPlacing(t)
	s.interfere = func() bool {
		s.volume.Status.Placement = &v1alpha1.Placement{Owner: "alpha", PoolGUID: "2"}
		s.node.Status.Pools[1].Reservations = []v1alpha1.Reservation{{Volume: v1alpha1.RefTo(&s.volume)}}
		touch(&s.volume)
		return true
	}
	require.NoError(t, place())
	assert.Equal(t, []string{"lab/data on 2"}, s.reservations())
	assert.Equal(t, "2", s.volume.Status.Placement.PoolGUID)
}

func TestAnAttemptThatFinishesAfterItsUndoBeganLeavesNothing(t *testing.T) {
	s, place := newPlacing(t)
	s.interfere = func() bool {
		s.volume.DeletionTimestamp = new(metav1.Now())
		touch(&s.volume)
		return true
	}
	require.ErrorContains(t, place(), "is being deleted")
	assert.Empty(t, s.reservations())
	assert.Nil(t, s.volume.Status.Placement)
}
