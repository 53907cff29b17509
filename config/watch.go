package config

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/k8s"
)

// ReasonInvalid is the reason of the Warning Event on a ConfigMap that was refused.
const ReasonInvalid = "InvalidConfiguration"

const (
	apiTimeout      = 30 * time.Second
	maxEventMessage = 1024
)

// follow refuses a first state that is not valid, and starts the watches.
func (l *Live) follow(ctx context.Context) (err error) {
	first := l.state.Load()
	if first.refused != nil {
		return fmt.Errorf("cannot start in namespace %s: %w", l.process.namespace, first.refused)
	}
	l.logWarnings(first)
	ctx, stop := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			stop()
		}
	}()
	if err := l.watch(ctx, 0, DefaultsConfigMap); err != nil {
		return err
	}
	return l.watch(ctx, 1, OverridesConfigMap)
}

// watch follows one ConfigMap by name, so that a Role can grant just that name.
func (l *Live) watch(ctx context.Context, index int, name string) error {
	watched := k8s.NewCache(l.client.CoreV1().ConfigMaps(l.process.namespace), k8s.CacheOptions[*corev1.ConfigMap]{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
	})
	// Reading the store and acting on it are one step, or an older state could land last.
	var refreshing sync.Mutex
	refresh := func() {
		refreshing.Lock()
		defer refreshing.Unlock()
		object := watched.Get(l.process.namespace, name)
		if refused := l.observe(index, object); refused != nil && object != nil {
			go l.warn(ctx, object, refused)
		}
	}
	watched.Run(ctx, func(_, _ *corev1.ConfigMap) { refresh() })

	syncing, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(syncing.Done(), watched.Synced) {
		return fmt.Errorf("watch ConfigMap %s/%s: %w; this identity needs get, list and watch on it", l.process.namespace, name, syncing.Err())
	}
	// A deletion between the first read and the watch raises no event.
	refresh()
	return nil
}

// warn puts an Event on a refused ConfigMap. All the processes that refuse one update leave one Event between them.
func (l *Live) warn(ctx context.Context, object *corev1.ConfigMap, refused error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	subject := corev1.ObjectReference{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion,
	}
	message := clip.To("The last good content stays in force. "+refused.Error(), maxEventMessage)
	if err := k8s.Warn(ctx, l.client.CoreV1(), subject, "stowage", ReasonInvalid, message); err != nil {
		l.logger.Warn("cannot record the refusal as an Event", "configMap", object.Name, "error", err)
	}
}
