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
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	remote := NewRemote(server.URL, "")

	require.NoError(t, remote.Release(t.Context(), "tkept"))
	assert.EqualValues(t, 2, requests.Load())

	server.Close()
	assert.ErrorIs(t, remote.Release(t.Context(), "tkept"), ErrUnavailable, "a server that does not answer is not waited for")
}
