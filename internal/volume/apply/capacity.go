package apply

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typedstoragev1 "k8s.io/client-go/kubernetes/typed/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// capacityLabels are those by which CSI drivers tell their CSIStorageCapacities apart.
var capacityLabels = labels.Set{"csi.storage.k8s.io/drivername": api.Driver, "csi.storage.k8s.io/managed-by": "stowage"}

// Capacity tells the scheduler where there is room, in a CSIStorageCapacity for each class and network domain.
// Those follow from the StorageNodes alone, and grant nothing, so every replica writes them with no workflow.
type Capacity struct {
	cluster   *Cluster
	store     typedstoragev1.CSIStorageCapacityInterface
	classes   k8s.Cache[*storagev1.StorageClass]
	published k8s.Cache[*storagev1.CSIStorageCapacity]
	// said holds when each claim that waits for room was last told so.
	said map[shortage]time.Time
}

// NewCapacity returns a Capacity that publishes in a namespace. It must come after WatchMoves.
func (c *Cluster) NewCapacity(namespace string) *Capacity {
	store := c.Kubernetes.StorageV1().CSIStorageCapacities(namespace)
	return &Capacity{
		cluster: c, store: store,
		classes:   k8s.NewCache(c.Kubernetes.StorageV1().StorageClasses(), k8s.CacheOptions[*storagev1.StorageClass]{}),
		published: k8s.NewCache(store, k8s.CacheOptions[*storagev1.CSIStorageCapacity]{LabelSelector: capacityLabels.String()}),
	}
}

// Watch says when the room may have changed, until ctx ends. changed must not block.
func (p *Capacity) Watch(ctx context.Context, changed func()) {
	p.cluster.owners.Notify(func(_, _ *v1alpha1.StorageNode) { changed() })
	p.classes.Run(ctx, func(_, _ *storagev1.StorageClass) { changed() })
	p.published.Run(ctx, func(_, _ *storagev1.CSIStorageCapacity) { changed() })
}

// Publish brings the CSIStorageCapacities up to date, and attends to the claims that they keep waiting. Calls must not overlap.
func (p *Capacity) Publish(ctx context.Context) error {
	if !p.cluster.owners.Synced() || !p.classes.Synced() || !p.published.Synced() {
		return nil
	}
	var nodes []v1alpha1.StorageNode
	for _, node := range p.cluster.owners.List() {
		nodes = append(nodes, *node)
	}
	wanted := map[string]*storagev1.CSIStorageCapacity{}
	for _, class := range p.classes.List() {
		// The class of another provisioner is refused too.
		if spec, err := withClass(v1alpha1.VolumeSpec{}, class); err == nil {
			for domain, room := range placement.Capacities(nodes, requestFor(spec)) {
				object := capacityObject(class, domain, room)
				wanted[object.Name] = object
			}
		}
	}
	var failures []error
	for _, have := range p.published.List() {
		failures = append(failures, p.revise(ctx, have, wanted[have.Name]))
		delete(wanted, have.Name)
	}
	for _, object := range wanted {
		_, err := p.store.Create(ctx, object, metav1.CreateOptions{})
		failures = append(failures, client.IgnoreAlreadyExists(err))
	}
	return errors.Join(append(failures, p.attendToClaims(ctx, nodes))...)
}

// revise makes an object that exists say what want does, or deletes it if that is nil.
func (p *Capacity) revise(ctx context.Context, have, want *storagev1.CSIStorageCapacity) (err error) {
	switch {
	case want == nil:
		err = p.store.Delete(ctx, have.Name, exactly(have))
	case !equality.Semantic.DeepEqual(have.Capacity, want.Capacity), !equality.Semantic.DeepEqual(have.MaximumVolumeSize, want.MaximumVolumeSize):
		_, err = k8s.Merge(ctx, p.store, have.Name, k8s.Fields{"capacity": want.Capacity, "maximumVolumeSize": want.MaximumVolumeSize})
	}
	return records.IgnoreNotFound(err)
}

// capacityObject takes its name from the class and the domain, which cannot change on one that exists.
func capacityObject(class *storagev1.StorageClass, domain v1alpha1.Domain, room placement.Capacity) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("stowage-%.10x", sha256.Sum256(fmt.Append(nil, class.UID, "/", domain))), Labels: capacityLabels,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: storagev1.SchemeGroupVersion.String(), Kind: "StorageClass", Name: class.Name, UID: class.UID}},
		},
		StorageClassName:  class.Name,
		NodeTopology:      &metav1.LabelSelector{MatchLabels: map[string]string{api.LabelNetworkDomain: string(domain)}},
		Capacity:          resource.NewQuantity(room.Total, resource.BinarySI),
		MaximumVolumeSize: resource.NewQuantity(room.Largest, resource.BinarySI),
	}
}

// requestFor returns what a new volume with no source asks of a pool.
func requestFor(spec v1alpha1.VolumeSpec) placement.Request {
	return placement.Request{Protocol: spec.Protocol, Bytes: spec.Size.Value(), Owner: spec.Owner, Pool: spec.Pool, Domains: spec.NetworkDomains}
}
