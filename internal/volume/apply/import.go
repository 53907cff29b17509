package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// LocateImport finds the one pool that a dataset's path can mean.
func (c *Cluster) LocateImport(ctx context.Context, spec v1alpha1.VolumeSpec) (payload.Import, error) {
	nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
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

// PlaceImport ties a record to its dataset's pool, and so hands it to its driver.
// Only Stowage writes a status, so this is the proof that an operator asked for the import.
func (c *Cluster) PlaceImport(ctx context.Context, found payload.Import) error {
	_, err := c.grant(ctx, found.Volume, func(volume *v1alpha1.Volume) error {
		if volume.Status.Placement == nil {
			volume.Status.Placement = &found.Placement
			phase.Set(volume, v1alpha1.ReasonCreating)
		}
		return nil
	})
	return err
}

// checkSoleImport refuses a placed import if another record has its dataset. Each
// is placed before it searches, so two rivals may both be refused but never both win.
func (c *Cluster) checkSoleImport(ctx context.Context, volume *v1alpha1.Volume) error {
	imports, err := c.Records.PlacedVolumes(ctx, fields.AndSelectors(
		fields.OneTermEqualSelector(v1alpha1.FieldOwner, volume.Status.Placement.Owner), fields.OneTermNotEqualSelector(v1alpha1.FieldImportPath, ""),
	))
	if err != nil {
		return err
	}
	// The pool may have been renamed between two imports.
	_, wanted, _ := strings.Cut(volume.Spec.ImportPath, "/")
	for _, other := range imports {
		_, path, _ := strings.Cut(other.Spec.ImportPath, "/")
		if other.UID != volume.UID && other.Status.Placement.PoolGUID == volume.Status.Placement.PoolGUID && path == wanted {
			return api.Permanentf("%s is already imported, as %s", volume.Spec.ImportPath, v1alpha1.RefTo(&other))
		}
	}
	return nil
}
