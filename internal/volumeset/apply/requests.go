package apply

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
)

const (
	// pageSize keeps a page of the longest statuses within one payload.
	pageSize = 200

	fieldManager = "stowage"
)

// Apply creates a set or brings it in line, by server-side apply.
func (c *Cluster) Apply(ctx context.Context, set *v1alpha1.VolumeSet) (*v1alpha1.VolumeSet, error) {
	body, err := json.Marshal(v1alpha1.VolumeSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.SetKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, Labels: set.Labels, Annotations: set.Annotations},
		Spec:       set.Spec,
	})
	if err != nil {
		return nil, api.Permanentf("encode the set: %v", err)
	}
	stored, err := c.Records.VolumeSets(set.Namespace).Patch(ctx, set.Name, types.ApplyPatchType, body,
		metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)})
	if err != nil {
		return nil, k8s.Failed("apply the set", err)
	}
	return presentable(stored), nil
}

// Get returns a set, or nil if there is none.
func (c *Cluster) Get(ctx context.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	set, err := k8s.Optional(c.Records.VolumeSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}))
	if set == nil {
		return nil, k8s.Failed("get the set", err)
	}
	return presentable(set), nil
}

// List returns a page of a namespace's sets; "" is every namespace.
func (c *Cluster) List(ctx context.Context, namespace, after string) (api.SetPage, error) {
	list, err := c.Records.VolumeSets(namespace).List(ctx, metav1.ListOptions{Limit: pageSize, Continue: after})
	if err != nil {
		return api.SetPage{}, k8s.Failed("list the sets", err)
	}
	page := api.SetPage{Continue: list.Continue}
	for _, set := range list.Items {
		page.Sets = append(page.Sets, api.SetSummary{SetRef: api.SetRef{Namespace: set.Namespace, Name: set.Name}, Status: set.Status})
	}
	return page, nil
}

// Delete asks for the deletion of a set, and never of its successor.
func (c *Cluster) Delete(ctx context.Context, set payload.SetVersion) error {
	err := c.Records.VolumeSets(set.Namespace).Delete(ctx, set.Name, *metav1.NewPreconditionDeleteOptions(string(set.UID)))
	if overtaken(err) {
		return nil
	}
	return k8s.Failed("delete the set", err)
}

// presentable makes a set fit to print and to apply again.
func presentable(set *v1alpha1.VolumeSet) *v1alpha1.VolumeSet {
	set.APIVersion, set.Kind, set.ManagedFields = v1alpha1.GroupVersion.String(), v1alpha1.SetKind, nil
	return set
}
