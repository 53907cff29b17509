package config

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/stowage-dev/stowage/internal/clip"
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
	informer := cache.NewSharedInformer(l.listWatch(name), &corev1.ConfigMap{}, 0)
	// Reading the store and acting on it are one step, or an older state could land last.
	var refreshing sync.Mutex
	refresh := func() {
		refreshing.Lock()
		defer refreshing.Unlock()
		item, _, _ := informer.GetStore().GetByKey(l.process.namespace + "/" + name)
		object, _ := item.(*corev1.ConfigMap)
		if refused := l.observe(index, object); refused != nil && object != nil {
			go l.warn(ctx, object, refused)
		}
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { refresh() },
		UpdateFunc: func(_, _ any) { refresh() },
		DeleteFunc: func(any) { refresh() },
	}); err != nil {
		return fmt.Errorf("watch ConfigMap %s: %w", name, err)
	}
	go informer.RunWithContext(ctx)

	syncing, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(syncing.Done(), informer.HasSynced) {
		return fmt.Errorf("watch ConfigMap %s/%s: %w; this identity needs get, list and watch on it", l.process.namespace, name, syncing.Err())
	}
	// A deletion between the first read and the watch raises no event.
	refresh()
	return nil
}

func (l *Live) listWatch(name string) cache.ListerWatcher {
	configMaps := l.client.CoreV1().ConfigMaps(l.process.namespace)
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector
			return configMaps.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return configMaps.Watch(ctx, options)
		},
	}, l.client)
}

// warn puts an Event on a refused ConfigMap. Its name follows from the update,
// so all the processes that refuse one update leave one Event between them.
func (l *Live) warn(ctx context.Context, object *corev1.ConfigMap, refused error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	message := "The last good content stays in force. " + refused.Error()
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", object.UID, object.ResourceVersion, message))
	now := metav1.Now()
	_, err := l.client.CoreV1().Events(object.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: fmt.Sprintf("%s.%x", object.Name, digest[:8])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: object.Namespace, Name: object.Name,
			UID: object.UID, ResourceVersion: object.ResourceVersion,
		},
		Type:           corev1.EventTypeWarning,
		Reason:         ReasonInvalid,
		Message:        clip.To(message, maxEventMessage),
		Source:         corev1.EventSource{Component: "stowage"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		l.logger.Warn("cannot record the refusal as an Event", "configMap", object.Name, "error", err)
	}
}
