// Package records reads and writes the custom resources of stowage.dev. Its
// clients are client-go's generic typed ones, so they behave like those of the
// built-in kinds, and serve the same informers.
package records

import (
	"fmt"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// The typed clients.
type (
	// StorageNodes is the client of StorageNodes.
	StorageNodes = gentype.ClientWithList[*v1alpha1.StorageNode, *v1alpha1.StorageNodeList]
	// Volumes is the client of the Volumes in a namespace.
	Volumes = gentype.ClientWithList[*v1alpha1.Volume, *v1alpha1.VolumeList]
	// Snapshots is the client of the Snapshots in a namespace.
	Snapshots = gentype.ClientWithList[*v1alpha1.Snapshot, *v1alpha1.SnapshotList]
	// VolumeSets is the client of the VolumeSets in a namespace.
	VolumeSets = gentype.ClientWithList[*v1alpha1.VolumeSet, *v1alpha1.VolumeSetList]
)

// Client reaches the API group stowage.dev.
type Client struct {
	rest       rest.Interface
	parameters runtime.ParameterCodec
	standard   snapshotclient.SnapshotV1Interface
}

// New returns a Client. It makes no request, so the CRDs need not be installed.
func New(cluster *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	cluster = rest.CopyConfig(cluster)
	cluster.APIPath, cluster.GroupVersion = "/apis", &v1alpha1.GroupVersion
	// Custom resources have no protobuf form.
	cluster.ContentType, cluster.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	cluster.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(cluster)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", v1alpha1.GroupVersion, err)
	}
	standard, err := snapshotclient.NewForConfig(cluster)
	if err != nil {
		return nil, fmt.Errorf("connect to the standard snapshot API: %w", err)
	}
	return &Client{rest: client, parameters: runtime.NewParameterCodec(scheme), standard: standard}, nil
}

// StorageNodes returns the client of StorageNodes.
func (c *Client) StorageNodes() *StorageNodes {
	return typed[v1alpha1.StorageNode, v1alpha1.StorageNodeList](c, "storagenodes", "")
}

// Volumes returns the client of a namespace's Volumes; "" is every namespace.
func (c *Client) Volumes(namespace string) *Volumes {
	return typed[v1alpha1.Volume, v1alpha1.VolumeList](c, "volumes", namespace)
}

// Snapshots returns the client of a namespace's Snapshots; "" is every namespace.
func (c *Client) Snapshots(namespace string) *Snapshots {
	return typed[v1alpha1.Snapshot, v1alpha1.SnapshotList](c, "snapshots", namespace)
}

// VolumeMoves returns the client of a namespace's VolumeMoves; "" is every namespace.
func (c *Client) VolumeMoves(namespace string) *gentype.ClientWithList[*v1alpha1.VolumeMove, *v1alpha1.VolumeMoveList] {
	return typed[v1alpha1.VolumeMove, v1alpha1.VolumeMoveList](c, "volumemoves", namespace)
}

// VolumeSets returns the client of a namespace's VolumeSets; "" is every namespace.
func (c *Client) VolumeSets(namespace string) *VolumeSets {
	return typed[v1alpha1.VolumeSet, v1alpha1.VolumeSetList](c, "volumesets", namespace)
}

// Object is a Kubernetes object of any kind.
type Object interface {
	runtime.Object
	metav1.Object
}

func typed[T, L any, PT interface {
	*T
	Object
}, PL interface {
	*L
	runtime.Object
}](c *Client, resource, namespace string) *gentype.ClientWithList[PT, PL] {
	return gentype.NewClientWithList(resource, c.rest, c.parameters, namespace,
		func() PT { return new(T) }, func() PL { return new(L) })
}
