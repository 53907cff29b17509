package jobs

import (
	"slices"
	"sync"

	"k8s.io/utils/lru"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	// maxLayerNames is for how many nodes an executor is told its image's layers, at 27 bytes each.
	maxLayerNames   = 128
	maxLayerDigests = 1024
)

// knownLayers remembers how nodes name the layers of each digest. An executor that finds its own among them knows which image it
// runs, and its Pod may upload. To forget one costs a task a second Job, and no more.
type knownLayers struct {
	mu    sync.Mutex
	names *lru.Cache
}

func newKnownLayers() *knownLayers { return &knownLayers{names: lru.New(maxLayerDigests)} }

// of returns a list that callers must not change. Namespaces share none, since an executor reports its own layers.
func (k *knownLayers) of(namespace, digest string) []string {
	cached, _ := k.names.Get(namespace + "/" + digest)
	names, _ := cached.([]string)
	return names
}

func (k *knownLayers) add(namespace, digest, name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if known := k.of(namespace, digest); digest != "" && len(name) == protocol.LayersLength && !slices.Contains(known, name) {
		k.names.Add(namespace+"/"+digest, append([]string{name}, known[:min(len(known), maxLayerNames-1)]...))
	}
}
