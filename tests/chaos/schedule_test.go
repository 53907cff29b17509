package chaos

import (
	"context"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

func scheduledSnapshot(r *trial) {
	ctx, name, schedules := r.t.Context(), r.name(), r.records.VolumeSchedules(r.Namespace)
	request := r.volume(r.name(), v1alpha1.VolumeSpec{})
	request.Labels = map[string]string{"schedule": name}
	r.must(func(ctx context.Context) error {
		volume, err := r.Client.CreateVolume(ctx, request)
		if err == nil {
			r.alias(string(volume.UID))
		}
		return err
	})
	_, err := schedules.Create(ctx, &v1alpha1.VolumeSchedule{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.VolumeScheduleSpec{Selector: &metav1.LabelSelector{MatchLabels: request.Labels}, Keep: v1alpha1.Keep{Weekly: 1}},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.call(api.WorkflowRunVolumeSchedule, r.ref(name))
	require.NoError(r.t, schedules.Delete(ctx, name, metav1.DeleteOptions{}))

	made, err := r.records.Snapshots(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: api.LabelSchedule + "=" + name})
	require.NoError(r.t, err)
	require.NotEmpty(r.t, made.Items)
	require.NoError(r.t, records.IgnoreNotFound(r.records.Snapshots(r.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: api.LabelSchedule + "=" + name})))
	r.must(func(ctx context.Context) error { return r.Client.DeleteVolume(ctx, request.Ref) })
}
