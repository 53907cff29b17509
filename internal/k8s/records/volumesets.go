package records

import (
	"k8s.io/client-go/gentype"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// VolumeSets is the client of the VolumeSets in a namespace.
type VolumeSets = gentype.ClientWithList[*v1alpha1.VolumeSet, *v1alpha1.VolumeSetList]

// VolumeSets returns the client of a namespace's VolumeSets; "" is every namespace.
func (c *Client) VolumeSets(namespace string) *VolumeSets {
	return typed[v1alpha1.VolumeSet, v1alpha1.VolumeSetList](c, "volumesets", namespace)
}
