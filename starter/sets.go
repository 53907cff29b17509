package starter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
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
	var page api.SetPage
	if err := c.setRequest(ctx, api.WorkflowListVolumeSets, query, &page); err != nil {
		return api.SetPage{}, fmt.Errorf("list sets: %w", err)
	}
	return page, nil
}

func (c *Client) oneSet(ctx context.Context, workflow, name string, argument any) (*v1alpha1.VolumeSet, error) {
	if name == "" {
		return nil, fault.List{{Path: "name", Message: "is required"}}
	}
	var set *v1alpha1.VolumeSet
	err := c.setRequest(ctx, workflow, argument, &set)
	if err == nil && set == nil {
		err = ErrNoSet
	}
	if err != nil {
		return nil, fmt.Errorf("set %q: %w", name, err)
	}
	return set, nil
}

func (c *Client) setRequest(ctx context.Context, workflow string, argument, result any) error {
	err := c.call(ctx, workflow, argument, result, client.StartWorkflowOptions{
		ID:                       "volumeset-request/" + rand.Text(),
		WorkflowExecutionTimeout: setRequestTimeout,
	})
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if failed.Type() == api.ErrorPermanent {
			return &api.PermanentError{Reason: api.ReasonOf(err), Message: failed.Message()}
		}
		return fmt.Errorf("%w: %s", ErrUnavailable, failed.Message())
	}
	if temporal.IsTimeoutError(err) {
		return fmt.Errorf("%w: no worker answered; check that the pools are running", ErrUnavailable)
	}
	return err
}
