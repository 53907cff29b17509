package task

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// owner searches for a task's namespace, unless that is known.
func (a *Activities) owner(ctx context.Context, id api.TaskID, namespace string) (payload.Owner, error) {
	owner := payload.Owner{TaskID: id, Installation: a.Installation, Namespace: namespace}
	if namespace != "" {
		return owner, nil
	}
	return a.Cluster.Locate(ctx, owner, a.Config.Current().JobsNamespaces())
}

// ListKept returns a page of the kept workspaces, or that of one task.
func (a *Activities) ListKept(ctx context.Context, query api.KeptQuery) ([]api.KeptWorkspace, error) {
	if query.TaskID == "" {
		kept, err := a.Cluster.ListKept(ctx, a.Config.Current().JobsNamespaces(), query.Owner)
		kept = slices.DeleteFunc(kept, func(k api.KeptWorkspace) bool { return k.TaskID <= query.After })
		return kept[:min(len(kept), api.KeptPageSize)], err
	}
	owner, err := a.owner(ctx, query.TaskID, "")
	if err != nil {
		return nil, failure.Classify(err)
	}
	kept, err := a.Cluster.KeptWorkspace(ctx, owner)
	if kept == nil {
		return nil, failure.Classify(err)
	}
	return []api.KeptWorkspace{*kept}, nil
}

// ExpireKept sets when a kept workspace expires. If it has then, it returns what
// the release needs, or nil when nothing is left.
func (a *Activities) ExpireKept(ctx context.Context, request payload.KeepRequest) (*payload.OrphanedTask, error) {
	owner, err := a.owner(ctx, request.TaskID, request.Namespace)
	if err == nil {
		err = a.Cluster.KeepUntil(ctx, owner, request.Until)
	}
	if err != nil || time.Now().Before(request.Until) {
		return nil, failure.Classify(err)
	}
	survey := a.survey(request.TaskID)
	survey.Namespaces = []string{owner.Namespace}
	found, warnings := a.Cluster.ObjectsByTask(ctx, survey)
	switch {
	case len(found) == 0 && len(warnings) > 0:
		return nil, errors.New(strings.Join(warnings, "; "))
	case len(found) == 0 || !found[0].Anchored:
		return nil, nil
	}
	found[0].Limits = Limits(a.Config.Current().Service)
	return &found[0].OrphanedTask, nil
}
