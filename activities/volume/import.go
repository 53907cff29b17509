package volume

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// LocateImport finds the one pool that a dataset's path can mean.
func (a *Activities) LocateImport(ctx context.Context, spec v1alpha1.VolumeSpec) (_ payload.Import, err error) {
	defer classify(&err)
	if err := a.checkEnabled(); err != nil {
		return payload.Import{}, err
	}
	nodes, err := a.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return payload.Import{}, err
	}
	pool, _, _ := strings.Cut(spec.ImportPath, "/")
	holders := slices.DeleteFunc(nodes.Items, func(node v1alpha1.StorageNode) bool {
		return spec.Owner != "" && node.Name != spec.Owner ||
			!slices.ContainsFunc(node.Status.Pools, func(p v1alpha1.Pool) bool { return p.Name == pool })
	})
	switch {
	case len(holders) == 0:
		return payload.Import{}, api.Permanentf("%s has no pool named %q", cmp.Or(spec.Owner, "the installation"), pool)
	case len(holders) > 1:
		return payload.Import{}, api.Permanentf("both %s and %s have a pool named %q; name the owner", holders[0].Name, holders[1].Name, pool)
	}
	found := payload.Import{Path: spec.ImportPath, Protocol: cmp.Or(spec.Protocol, v1alpha1.NFS)}
	found.Placement, err = placement.Choose(holders, placement.Request{Protocol: found.Protocol, Pool: pool, Domains: spec.NetworkDomains})
	return found, explain(err, false)
}

// PlaceImport ties a record to its dataset, unless another has it. The claim is
// written before the search, so two rivals may both be refused but never both win.
func (a *Activities) PlaceImport(ctx context.Context, found payload.Import) (err error) {
	defer classify(&err)
	if _, err := a.grant(ctx, found.Volume, func(volume *v1alpha1.Volume) error {
		if volume.Status.Placement == nil {
			volume.Status.Placement = &found.Placement
			records.SetPhase(volume, v1alpha1.ReasonCreating)
		}
		return nil
	}); err != nil {
		return err
	}
	imports, err := a.Records.Volumes("").List(ctx, metav1.ListOptions{FieldSelector: fields.AndSelectors(
		fields.OneTermEqualSelector(v1alpha1.FieldOwner, found.Placement.Owner), fields.OneTermNotEqualSelector(v1alpha1.FieldImportPath, ""),
	).String()})
	if err != nil {
		return err
	}
	// The pool may have been renamed between two imports.
	_, wanted, _ := strings.Cut(found.Path, "/")
	for _, other := range imports.Items {
		_, path, _ := strings.Cut(other.Spec.ImportPath, "/")
		if other.UID != found.Volume.UID && other.Status.Placement.PoolGUID == found.Placement.PoolGUID && path == wanted {
			return api.Permanentf("%s is already imported, as %s", found.Path, v1alpha1.RefTo(&other))
		}
	}
	return nil
}
