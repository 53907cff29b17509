package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/stowage-dev/stowage/api"
)

func TestWaitingForAVolumeStartsNoWatchOnEveryNamespace(t *testing.T) {
	w := NewWatcher(t.Context(), fake.NewClientset(), "site", func(api.TaskID, time.Duration) {})

	assert.False(t, w.unchanged(&corev1.PersistentVolume{}))

	assert.Empty(t, w.namespaces)
}
