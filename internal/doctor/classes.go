package doctor

import (
	"context"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/config"
)

const annotationDefaultClass = "storageclass.kubernetes.io/is-default-class"

// checkStorageClasses looks with the caller's rights, so that the pools need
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
		i := slices.IndexFunc(classes, func(class storagev1.StorageClass) bool {
			return class.Name == name || name == "" && class.Annotations[annotationDefaultClass] == "true"
		})
		switch {
		case i >= 0:
			c.pass(check, "%s is provisioned by %s", classes[i].Name, classes[i].Provisioner)
		case name == "":
			c.fail(check, "mark one with "+annotationDefaultClass+"=true, or name one in Kubernetes.Storage.volumeClaimTemplates",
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
