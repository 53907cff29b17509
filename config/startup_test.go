package config

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestARefusalCountsOnlyIfItsServerIsReady(t *testing.T) {
	for readiness, counts := range map[int]bool{
		http.StatusOK: true, http.StatusNotFound: true, http.StatusForbidden: false, http.StatusInternalServerError: false,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
			if r.URL.Path == "/prefix/readyz" {
				w.WriteHeader(readiness)
			} else {
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		t.Cleanup(server.Close)
		cluster := &rest.Config{Host: server.URL + "/prefix", BearerToken: "token"}
		doubtRefusals(cluster)
		client, err := kubernetes.NewForConfig(cluster)
		require.NoError(t, err)

		_, err = client.CoreV1().Pods("a").Get(t.Context(), "b", metav1.GetOptions{})
		require.Error(t, err)
		assert.Equal(t, counts, apierrors.IsForbidden(err), "%d: %v", readiness, err)
	}
}
