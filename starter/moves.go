package starter

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// MoveVolume takes a volume, with its snapshots, to an owner, under the same claim. pool is the name or the GUID
// of one of that owner's, or "". It copies while the volume is in use, and then waits until it is detached.
// If ctx ends before the volume has been switched, the copy is destroyed.
func (c *Client) MoveVolume(ctx context.Context, ref v1alpha1.Ref, owner, pool string, options ...OperationOption) (*v1alpha1.Volume, error) {
	if err := cmp.Or(checkRef(ref), checkOwner(owner)); err != nil {
		return nil, err
	}
	request := api.MoveRequest{
		Ref:  v1alpha1.Ref{Namespace: ref.Namespace, Name: "move-" + strings.ToLower(rand.Text()[:10])},
		Spec: v1alpha1.VolumeMoveSpec{Volume: ref.Name, Owner: owner, Pool: pool},
	}
	if err := c.operate(ctx, operation{workflow: api.WorkflowMoveVolume, id: api.MoveWorkflowID(request.Ref), subject: ref, argument: request}, nil, options); err != nil {
		return nil, err
	}
	return c.GetVolume(ctx, ref)
}

// DrainOwner keeps new volumes from an owner, moves its volumes to the others, and returns once it has nothing left. If ctx ends
// first, or with request.Stop, the owner takes volumes again, and those that have not been switched stay.
func (c *Client) DrainOwner(ctx context.Context, request api.DrainRequest, options ...OperationOption) error {
	if err := checkOwner(request.Owner); err != nil {
		return err
	}
	id := api.DrainDriverID(v1alpha1.Ref{Name: request.Owner}) + "/begin"
	if request.Stop {
		id = api.DrainDriverID(v1alpha1.Ref{Name: request.Owner}) + "/stop"
	}
	return c.run(ctx, operation{workflow: api.WorkflowDrainOwner, id: id, argument: request}, nil, options)
}

func checkOwner(name string) error {
	var faults fault.List
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		faults.Add("owner", "%q: %s", name, strings.Join(problems, "; "))
	}
	return faults.Err()
}
