package starter

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReleaseThroughTheServerOutlastsARequestThatTimesOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		answers []int
		want    error
	}{
		{[]int{http.StatusGatewayTimeout, http.StatusGatewayTimeout, http.StatusOK}, nil},
		{[]int{http.StatusGatewayTimeout, http.StatusNotFound}, nil},
		{[]int{http.StatusNotFound}, ErrNotFound},
		{[]int{http.StatusServiceUnavailable}, ErrUnavailable},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.answers[requests.Add(1)-1])
			_, _ = io.WriteString(w, "{}")
		}))
		t.Cleanup(server.Close)

		require.ErrorIs(t, NewRemote(server.URL, "").Release(t.Context(), "tkept"), c.want, c.answers)
		assert.Len(t, c.answers, int(requests.Load()))
	}
}

func TestAServerThatIgnoresAFilterWidensNoList(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"tasks": [{"id": "a"}, {"id": "b", "tags": {"run": "r"}}]}`)
	}))
	defer server.Close()

	page, err := NewRemote(server.URL, "").List(t.Context(), ListRequest{Filter: Filter{Run: "r"}})

	require.NoError(t, err)
	assert.Equal(t, []Summary{{ID: "b", Tags: tags{"run": "r"}}}, page.Tasks)
}
