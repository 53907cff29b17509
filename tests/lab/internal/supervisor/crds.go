package supervisor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// installCRDs applies Stowage's CustomResourceDefinitions. It does not wait for
// them to be served: the informers that need them retry.
func (s *supervisor) installCRDs(ctx context.Context) error {
	crds := os.DirFS(layout.CRDs)
	return fs.WalkDir(crds, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".yaml" {
			return err
		}
		manifest, err := fs.ReadFile(crds, name)
		if err != nil {
			return err
		}
		var crd metav1.PartialObjectMetadata
		if err := yaml.Unmarshal(manifest, &crd); err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		err = s.kube.Discovery().RESTClient().Patch(types.ApplyPatchType).
			AbsPath("/apis", crd.APIVersion, "customresourcedefinitions", crd.Name).
			Param("fieldManager", applyOptions.FieldManager).Param("force", "true").
			Body(manifest).Do(ctx).Error()
		if err != nil {
			return fmt.Errorf("install the CRD %s: %w", crd.Name, err)
		}
		return nil
	})
}
