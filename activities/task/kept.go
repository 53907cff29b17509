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

func (a *Activities) owner(id api.TaskID) payload.Owner {
	return payload.Owner{TaskID: id, Installation: a.Installation, Namespace: a.survey(id).Namespace}
}

// ListKept returns a page of the kept workspaces, or that of one task.
func (a *Activities) ListKept(ctx context.Context, query api.KeptQuery) ([]api.KeptWorkspace, error) {
	owner := a.owner(query.TaskID)
	if query.TaskID == "" {
		kept, err := a.Watcher.Kept(owner.Namespace)
		kept = slices.DeleteFunc(kept, func(k api.KeptWorkspace) bool { return k.TaskID <= query.After })
		return kept[:min(len(kept), api.KeptPageSize)], err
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
	if err := a.Cluster.KeepUntil(ctx, a.owner(request.TaskID), request.Until); err != nil || time.Now().Before(request.Until) {
		return nil, failure.Classify(err)
	}
	found, warnings := a.Cluster.ObjectsByTask(ctx, a.survey(request.TaskID))
	switch {
	case len(found) == 0 && len(warnings) > 0:
		return nil, errors.New(strings.Join(warnings, "; "))
	case len(found) == 0 || !found[0].Anchored:
		return nil, nil
	}
	found[0].Limits = Limits(a.Config.Current().Service)
	return &found[0].OrphanedTask, nil
}
