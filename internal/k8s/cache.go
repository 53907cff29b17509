package k8s

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const indexName = "index"

// Object is a pointer to a Kubernetes object of any kind.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Source is the typed client of a kind whose lists are of the type L.
type Source[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// CacheOptions say what a Cache holds. Each may be left out.
type CacheOptions[T Object] struct {
	LabelSelector, FieldSelector string
	// Slim drops from an object what the cache need not hold.
	Slim func(T)
	// Index gives the keys by which Indexed finds an object.
	Index func(T) []string
	// Resync is how often each object is reported as changed although it has not.
	Resync time.Duration
}

// Cache is a typed informer. What it returns must not be changed.
type Cache[T Object] struct{ informer cache.SharedIndexInformer }

// NewCache returns a Cache that is empty until it runs.
func NewCache[T Object, L runtime.Object](source Source[L], o CacheOptions[T]) Cache[T] {
	indexers := cache.Indexers{}
	if o.Index != nil {
		indexers[indexName] = func(item any) ([]string, error) { return o.Index(typed[T](item)), nil }
	}
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector, options.FieldSelector = o.LabelSelector, o.FieldSelector
			return source.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = o.LabelSelector, o.FieldSelector
			return source.Watch(ctx, options)
		},
	}, typed[T](reflect.New(reflect.TypeFor[T]().Elem()).Interface()), o.Resync, indexers)
	// This fails only once the informer has started.
	_ = informer.SetTransform(func(item any) (any, error) {
		if object, ok := item.(T); ok {
			if object.SetManagedFields(nil); o.Slim != nil {
				o.Slim(object)
			}
		}
		return item, nil
	})
	return Cache[T]{informer}
}

// Run is Notify and then Start.
func (c Cache[T]) Run(ctx context.Context, changed func(old, current T)) {
	c.Notify(changed)
	c.Start(ctx)
}

// Start fills the cache in the background until ctx ends.
func (c Cache[T]) Start(ctx context.Context) { go c.informer.RunWithContext(ctx) }

// Notify reports each change. changed gets a nil old for a new object and a nil current for a deleted one, and must not block.
func (c Cache[T]) Notify(changed func(old, current T)) {
	var absent T
	// This fails only once the informer has stopped.
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { changed(absent, typed[T](item)) },
		UpdateFunc: func(old, item any) { changed(typed[T](old), typed[T](item)) },
		DeleteFunc: func(old any) { changed(typed[T](old), absent) },
	})
}

// Synced reports whether the objects have been listed.
func (c Cache[T]) Synced() bool { return c.informer.HasSynced() }

// Get returns an object, or nil.
func (c Cache[T]) Get(namespace, name string) T {
	item, _, _ := c.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // A map cannot fail.
	return typed[T](item)
}

// List returns every object.
func (c Cache[T]) List() []T { return allTyped[T](c.informer.GetStore().List()) }

// Indexed returns the objects to which CacheOptions.Index gives a key.
func (c Cache[T]) Indexed(key string) []T {
	items, _ := c.informer.GetIndexer().ByIndex(indexName, key) // With no index, nothing has the key.
	return allTyped[T](items)
}

func typed[T Object](item any) T {
	if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	object, _ := item.(T)
	return object
}

func allTyped[T Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = typed[T](item)
	}
	return objects
}
