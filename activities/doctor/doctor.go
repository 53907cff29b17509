// Package doctor holds the activities that check an installation with the cluster pool's own rights.
package doctor

import (
	"context"

	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/doctor"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/jobs"
)

// Activities are the cluster pool's activities for the doctor.
type Activities struct {
	Cluster    *jobs.Cluster
	Kubernetes kubernetes.Interface
	Records    *records.Client
	Config     *config.Live
}

// ExamineCluster checks that the plans could be carried out, and that the archive can be written.
func (a *Activities) ExamineCluster(ctx context.Context, plans []payload.Plan) (api.Examination, error) {
	current := a.Config.Current()
	examination := doctor.ExamineTasks(ctx, a.Cluster, plans, doctor.PrivateAddresses(ctx, current.Settings))
	examination.Findings = append(examination.Findings, doctor.ExamineArchive(ctx, current)...)
	return examination, nil
}

// ExamineOwners checks the storage owners, if volumes are enabled.
func (a *Activities) ExamineOwners(ctx context.Context) (api.Examination, error) {
	if !a.Config.Current().Volumes.Enabled {
		return api.Examination{}, nil
	}
	examination := doctor.ExamineOwners(ctx, a.Records)
	examination.Findings = append(examination.Findings, doctor.ExamineTemporalStorage(ctx, a.Kubernetes, a.Config.Current().Temporal.Address)...)
	return examination, nil
}
