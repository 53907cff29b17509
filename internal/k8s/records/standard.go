package records

import snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"

// Standard returns the client of Kubernetes' own snapshot API, whose CRDs the cluster may lack.
func (c *Client) Standard() snapshotclient.SnapshotV1Interface { return c.standard }
