package starter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// setRequestTimeout keeps a request that found no worker from taking effect long after it was made.
const setRequestTimeout = 2 * time.Minute

// ErrNoSet means that no VolumeSet has the name.
var ErrNoSet = errors.New("no such set")

// ApplySet creates or changes a VolumeSet, and returns it as stored. Its
// conditions then tell how far the change has come. A set with no namespace is
// in the installation's. A refusal is an [api.PermanentError].
func (c *Client) ApplySet(ctx context.Context, set v1alpha1.VolumeSet) (*v1alpha1.VolumeSet, error) {
	return c.oneSet(ctx, api.WorkflowApplyVolumeSet, set.Name, set)
}

// GetSet returns a VolumeSet, or [ErrNoSet].
func (c *Client) GetSet(ctx context.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	return c.oneSet(ctx, api.WorkflowGetVolumeSet, ref.Name, ref)
}

// DeleteSet begins a VolumeSet's deletion and returns the set as it was, or
// [ErrNoSet]. The set stays until its cleanup is over.
func (c *Client) DeleteSet(ctx context.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	return c.oneSet(ctx, api.WorkflowDeleteVolumeSet, ref.Name, ref)
}

// ListSets returns a page of VolumeSets.
func (c *Client) ListSets(ctx context.Context, query api.SetQuery) (api.SetPage, error) {
	page, err := setRequest[api.SetPage](ctx, c, api.WorkflowListVolumeSets, query)
	if err != nil {
		return api.SetPage{}, fmt.Errorf("list sets: %w", err)
	}
	return page, nil
}

func (c *Client) oneSet(ctx context.Context, workflow, name string, argument any) (*v1alpha1.VolumeSet, error) {
	if name == "" {
		return nil, fault.List{{Path: "name", Message: "is required"}}
	}
	set, err := setRequest[*v1alpha1.VolumeSet](ctx, c, workflow, argument)
	if err == nil && set == nil {
		err = ErrNoSet
	}
	if err != nil {
		return nil, fmt.Errorf("set %q: %w", name, err)
	}
	return set, nil
}

func setRequest[T any](ctx context.Context, c *Client, workflow string, argument any) (T, error) {
	result, err := call[T](ctx, c, workflow, "volumeset-request/"+rand.Text(), setRequestTimeout, argument)
	failed, ok := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case ok && failed.Type() != api.ErrorPermanent:
		err = fmt.Errorf("%w: %s", ErrUnavailable, failed.Message())
	case ok, temporal.IsTimeoutError(err):
		err = refusal(ctx, err)
	}
	return result, err
}
