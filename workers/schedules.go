package workers

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/apply"
)

// scheduledRunTimeout ends a run before the next is due, which it would suppress.
const scheduledRunTimeout = 50 * time.Minute

var (
	backupAge = prometheus.NewDesc("stowage_volume_backup_age_seconds",
		"The age of a volume's last good backup. With none, for how long it has had a schedule.", []string{"volume_namespace", "volume"}, nil)
	backupsOverdue = prometheus.NewDesc("stowage_volume_backups_overdue",
		"Volumes with no good backup from the last two runs of their schedule. Every cluster replica reports the same.", nil, nil)
)

// followSchedules gives each VolumeSchedule a Temporal Schedule until ctx ends. Every replica does the same.
func (p *Process) followSchedules(ctx context.Context, cluster *apply.Cluster) {
	add := startQueue(ctx, p, "VolumeSchedule", func(ctx context.Context, ref v1alpha1.Ref) (time.Duration, error) {
		record, err := k8s.Optional(records.Get(ctx, cluster.Records.VolumeSchedules(ref.Namespace), ref))
		if err != nil {
			return 0, err
		}
		if record != nil {
			return 0, p.scheduleVolumes(ctx, ref, record.Spec.Keep.Interval())
		}
		if err := p.Temporal.ScheduleClient().GetHandle(ctx, api.VolumeScheduleID(ref)).Delete(ctx); !notFound(err) {
			return 0, err
		}
		return 0, nil
	})
	cluster.WatchSchedules(ctx, func(ref v1alpha1.Ref) { add(ref, 0) })
}

func (p *Process) scheduleVolumes(ctx context.Context, ref v1alpha1.Ref, interval time.Duration) error {
	id := api.VolumeScheduleID(ref)
	// The runs of different schedules are spread over the first half of an hour, so that none slips into the next.
	offset := time.Duration(crc32.ChecksumIEEE([]byte(id))%1800) * time.Second
	return p.ensureSchedule(ctx, client.ScheduleOptions{
		ID:   id,
		Spec: client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: interval, Offset: offset}}},
		Action: &client.ScheduleWorkflowAction{
			ID: id, Workflow: api.WorkflowRunVolumeSchedule, Args: []any{ref}, TaskQueue: api.PoolControl.Queue(), WorkflowExecutionTimeout: scheduledRunTimeout,
		},
	})
}

// reportBackups sends the metrics of backups. With volumes turned off, none is overdue.
func reportBackups(cluster *apply.Cluster, enabled bool, metrics chan<- prometheus.Metric) {
	var overdue float64
	if enabled {
		ages, ok := cluster.BackupAges(time.Now())
		if !ok {
			return // A gap in the graph is truer than a zero.
		}
		for _, found := range ages {
			metrics <- prometheus.MustNewConstMetric(backupAge, prometheus.GaugeValue, found.Age.Seconds(), found.Volume.Namespace, found.Volume.Name)
			if found.Overdue {
				overdue++
			}
		}
	}
	metrics <- prometheus.MustNewConstMetric(backupsOverdue, prometheus.GaugeValue, overdue)
}
