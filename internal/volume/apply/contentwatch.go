package apply

import (
	"context"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// contentsPoll is how often a cluster without the standard snapshot API is asked for it again.
const contentsPoll = 15 * time.Second

// watchContents fills the cache of VolumeSnapshotContents from the time when the cluster has that kind, and this process may read it.
func (c *Cluster) watchContents(ctx context.Context, changed func(v1alpha1.Ref)) {
	if wait.PollUntilContextCancel(ctx, contentsPoll, true, func(ctx context.Context) (bool, error) { return c.probeContents(ctx) == nil, nil }) == nil {
		follow(ctx, c.caches.contents, changed, snapshotOfContent, (*plan.Content).GetResourceVersion)
	}
}

// probeContents asks for the API group first, so that a cluster without it logs no refused request.
func (c *Cluster) probeContents(ctx context.Context) error {
	err := c.Kubernetes.Discovery().RESTClient().Get().AbsPath("/apis", snapshotv1.SchemeGroupVersion.String()).Do(ctx).Error()
	if err == nil {
		_, err = c.contents().List(ctx, metav1.ListOptions{Limit: 1})
	}
	return err
}

// snapshotOfContent names the driver that serves a content, or none if the content is another CSI driver's.
func snapshotOfContent(content *plan.Content) v1alpha1.Ref {
	if content.Spec.Driver != api.Driver {
		return v1alpha1.Ref{}
	}
	handle, _ := plan.BehindContent(content) // That driver shows the error.
	return v1alpha1.Ref{Namespace: handle.Namespace, Name: handle.Name}
}

// contentsOf reads the contents that the cache has for a name, and the one that its snapshot, which may be nil, is being taken for.
func (c *Cluster) contentsOf(ctx context.Context, ref v1alpha1.Ref, snapshot *v1alpha1.Snapshot) ([]*plan.Content, error) {
	contents, err := reread(ctx, c.contents(), c.caches.contents.Indexed(ref.String()))
	if err != nil || snapshot == nil {
		return contents, err
	}
	name := plan.AwaitedContent(snapshot)
	if name == "" || slices.ContainsFunc(contents, func(content *plan.Content) bool { return content.Name == name }) {
		return contents, nil
	}
	awaited, err := k8s.Optional(c.contents().Get(ctx, name, metav1.GetOptions{}))
	// Whoever may create a Snapshot can name any content as its maker.
	if awaited != nil && snapshotOfContent(awaited).String() == ref.String() {
		contents = append(contents, awaited)
	}
	return contents, err
}

// allContentsOf returns the contents that stand for a snapshot. It is for a deletion, which a cache that is still empty would mislead.
func (c *Cluster) allContentsOf(ctx context.Context, snapshot *v1alpha1.Snapshot) ([]*plan.Content, error) {
	if c.caches.contents.Synced() {
		contents, err := c.contentsOf(ctx, v1alpha1.RefTo(snapshot), snapshot)
		return plan.SnapshotWorld{Snapshot: snapshot, Contents: contents}.Naming(), err
	}
	if err := c.probeContents(ctx); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return nil, api.Waitf(api.CauseOther, "the VolumeSnapshotContents have not been listed yet")
}
