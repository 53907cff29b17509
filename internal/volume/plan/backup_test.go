package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

func TestABackupIsSentOnlyWhileItIsWantedAndUnfinished(t *testing.T) {
	type change func(*v1alpha1.Backup)
	var (
		held      change = func(b *v1alpha1.Backup) { b.Finalizers = []string{api.VolumeFinalizer} }
		requested change = func(b *v1alpha1.Backup) { b.Annotations = map[string]string{api.AnnotationMaker: "run"} }
		confirmed change = func(b *v1alpha1.Backup) { phase.Set(b, v1alpha1.ReasonCreating) }
		pinned    change = func(b *v1alpha1.Backup) { b.Status.Placement = &v1alpha1.Placement{Owner: "alpha"} }
		failed    change = func(b *v1alpha1.Backup) { phase.Set(b, v1alpha1.ReasonFailed) }
		finished  change = func(b *v1alpha1.Backup) { b.Status.Time = &metav1.Time{} }
		deleted   change = func(b *v1alpha1.Backup) { b.DeletionTimestamp = &metav1.Time{} }
	)
	send, remove := []payload.VolumeStep{payload.PinBackup, payload.SendBackup}, []payload.VolumeStep{payload.ReleaseBackup, payload.ForgetBackup}
	for name, c := range map[string]struct {
		changes []change
		maker   Run
		want    []payload.VolumeStep
	}{
		"applied":                 {want: append([]payload.VolumeStep{payload.RecordBackup}, send...)},
		"not yet confirmed":       {changes: []change{held, requested}, maker: RunOpen},
		"recorded after its undo": {changes: []change{held, requested}, maker: RunUndone, want: []payload.VolumeStep{payload.MarkBackup}},
		"its request terminated":  {changes: []change{held, requested}, maker: RunEnded, want: send},
		"interrupted":             {changes: []change{held, requested, confirmed, pinned}, want: send},
		"finished":                {changes: []change{held, finished}},
		"failed":                  {changes: []change{held, pinned, failed}, want: remove},
		"failed and removed":      {changes: []change{held, failed}},
		"deleted":                 {changes: []change{held, finished, deleted}, want: remove},
		"held by somebody else":   {changes: []change{pinned, failed, deleted}},
	} {
		backup := &v1alpha1.Backup{}
		for _, apply := range c.changes {
			apply(backup)
		}
		var steps []payload.VolumeStep
		for _, operation := range (BackupWorld{Backup: backup, Maker: c.maker}).Plan().Operations {
			steps = append(steps, operation.Steps...)
		}
		assert.Equal(t, c.want, steps, name)
	}
}
