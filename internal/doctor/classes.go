package doctor

import (
	"context"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/k8s"
)

// checkStorageClasses looks with the caller's rights, since the pools may have
// none that are cluster-wide. The empty name stands for the default class.
func (c *checkup) checkStorageClasses(ctx context.Context, names []string) {
	const check = "storage class"
	if len(names) == 0 {
		return
	}
	classes, err := c.listStorageClasses(ctx)
	if err != nil {
		c.warn(check, "check again as a user who may list StorageClasses", "not checked: %v", err)
		return
	}
	for _, name := range names {
		switch class := k8s.FindClass(classes, name); {
		case class != nil:
			c.pass(check, "%s is provisioned by %s", class.Name, class.Provisioner)
		case name == "":
			c.fail(check, "mark one with "+k8s.AnnotationDefaultClass+"=true, or name one in Kubernetes.Storage.volumeClaimTemplates",
				"the cluster has no default StorageClass")
		default:
			c.fail(check, "create it, or name another in Kubernetes.Storage.volumeClaimTemplates", "the StorageClass %s does not exist", name)
		}
	}
}

func (c *checkup) listStorageClasses(ctx context.Context) ([]storagev1.StorageClass, error) {
	if c.cluster == nil {
		return nil, config.ErrNoCluster
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := c.cluster.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
