package storage

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/schedule"
)

// runSchedule does not wait for a schedule's time, and returns the name of the copy that the run asks for.
func (n *tenant) runSchedule(name string, volume *v1alpha1.Volume) string {
	n.t.Helper()
	handle, schedules := n.Temporal.ScheduleClient().GetHandle(n.ctx(), api.VolumeScheduleID(n.ref(name))), n.records.VolumeSchedules(n.Namespace)
	before, err := schedules.Get(n.ctx(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	n.eventually(func(c *assert.CollectT) {
		assert.NoError(c, handle.Trigger(n.t.Context(), client.ScheduleTriggerOptions{}))
	})
	var copied string
	n.eventually(func(c *assert.CollectT) {
		now, err := schedules.Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		require.NotEqual(c, before.Status.LastRun, now.Status.LastRun)
		assert.Equal(c, v1alpha1.VolumeScheduleStatus{LastRun: now.Status.LastRun, Volumes: 1}, now.Status)
		copied = schedule.NameOf(name, volume, now.Status.LastRun.Time)
	})
	return copied
}

func (n *tenant) clusterMetrics() string {
	n.t.Helper()
	inLab := http.Client{Transport: &http.Transport{DialContext: n.Lab.DialContext}}
	defer inLab.CloseIdleConnections()
	response, err := inLab.Get("http://127.0.0.1:8082/metrics")
	require.NoError(n.t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(n.t, err)
	return string(metrics)
}

func TestSchedulesKeepTheirCountsAndTheChainsThatThoseNeed(t *testing.T) {
	n := together(t)
	b := n.bucket()
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{Name: "claim", StorageClass: "stowage-nfs"}})
	n.create("other", "8Mi", v1alpha1.VolumeSpec{})
	n.succeeded(n.kubectl("", "label", "pvc", "claim", "app=db"))
	const head = `---
{apiVersion: stowage.dev/v1alpha1, kind: VolumeSchedule, metadata: {name: %s}, spec: {%s}}`
	n.apply(fmt.Sprintf(head, "local", "storageClass: stowage-nfs, keep: {weekly: 1}"),
		fmt.Sprintf(head, "offsite", fmt.Sprintf("selector: {matchLabels: {app: db}}, to: %q, maxChain: 2, keep: {weekly: 1}", b.url)))
	assert.Contains(t, n.kubectl(fmt.Sprintf(head, "none", "keep: {daily: 0}"), "apply", "--validate=false", "--filename", "-").Stderr, "keep at least one")

	var snapshots, urls []string
	var sum string
	for run := range 4 {
		sum = n.scribble(volume, 128)
		snapshots = append(snapshots, n.runSchedule("local", volume))
		backup := n.awaitBackup(n.runSchedule("offsite", volume), func(c *assert.CollectT, backup *v1alpha1.Backup) {
			assert.Equal(c, v1alpha1.ReasonAvailable, phase.Of(backup), "%+v", backup.Status)
		})
		n.awaitSnapshot(snapshots[run])
		assert.Equal(t, run%2 == 0, backup.Status.Parent == "", "a chain has two backups")
		if urls = append(urls, backup.Status.URL); run == 2 {
			assert.Equal(t, urls, b.listed(), "the second backup was kept, and needs the first")
		}
	}
	n.eventually(func(c *assert.CollectT) {
		backups, err := n.records.Backups(n.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		assert.Len(c, backups.Items, 2)
		left, err := n.records.Snapshots(n.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		require.Len(c, left.Items, 2)
		assert.Equal(c, snapshots[2], left.Items[0].Name)
		assert.Equal(c, snapshots[3], left.Items[1].Name)
	})
	assert.Equal(t, slices.Concat(b.keys(urls[2]), b.keys(urls[3])), b.keys(b.url))
	assert.Equal(t, sum, n.checksum(n.restore(b.url, "restored")))
	metrics := n.clusterMetrics()
	assert.Contains(t, metrics, fmt.Sprintf(`stowage_volume_backup_age_seconds{volume="data",volume_namespace=%q}`, n.Namespace))
	assert.NotContains(t, metrics, fmt.Sprintf(`volume="other",volume_namespace=%q`, n.Namespace))
	assert.Contains(t, metrics, "stowage_volume_backups_overdue 0")

	n.succeeded(n.kubectl("", "patch", "volumeschedule", "local", "--type=merge", "--patch", `{"spec": {"keep": {"daily": 1}}}`))
	n.succeeded(n.kubectl("", "delete", "volumeschedule", "offsite"))
	n.eventually(func(c *assert.CollectT) {
		local, err := n.Temporal.ScheduleClient().GetHandle(t.Context(), api.VolumeScheduleID(n.ref("local"))).Describe(t.Context())
		require.NoError(c, err)
		assert.Equal(c, v1alpha1.Day, local.Schedule.Spec.Intervals[0].Every)
		_, err = n.Temporal.ScheduleClient().GetHandle(t.Context(), api.VolumeScheduleID(n.ref("offsite"))).Describe(t.Context())
		assert.ErrorAs(c, err, new(*serviceerror.NotFound))
	})
	assert.Equal(t, urls[2:], b.listed(), "backups outlive their schedule")
}

func TestSchedulesSpareASnapshotThatHasAVolumeSnapshotContent(t *testing.T) {
	n := together(t)
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	n.succeeded(n.kubectl("", "label", "volumes.stowage.dev", "data", "app=db"))
	n.apply("{apiVersion: stowage.dev/v1alpha1, kind: VolumeSchedule, metadata: {name: local}, spec: {selector: {matchLabels: {app: db}}, keep: {weekly: 1}}}")
	take := func() *v1alpha1.Snapshot { return n.awaitSnapshot(n.runSchedule("local", volume)) }
	sum, bound := n.scribble(volume, 128), take()
	n.bindHandle("bound", api.VolumeHandle(v1alpha1.RefTo(bound)), snapshotv1.VolumeSnapshotContentRetain)
	content := n.awaitTaken("bound").content
	n.scribble(volume, 128)

	spare := take()
	take()
	take()
	n.eventually(func(c *assert.CollectT) { assert.NotContains(c, n.datasets(), spare.Status.Dataset) })
	assert.Nil(t, n.awaitTaken("bound").record.DeletionTimestamp)
	n.apply(claim("copy", "stowage-nfs", "8Mi", fromVolumeSnapshot("bound")))
	assert.Equal(t, sum, n.checksum(n.provisioned("copy")))

	n.remove("volumesnapshot/bound")
	take()
	assert.Nil(t, n.awaitSnapshot(bound.Name).DeletionTimestamp, "its content retains it")
	n.remove("volumesnapshotcontent/" + content)
	take()
	n.eventually(func(c *assert.CollectT) { assert.NotContains(c, n.names("snapshots.stowage.dev"), bound.Name) })
}

func TestSchedulesSpareRestoredSnapshotsAndOneThatAClaimWaitsFor(t *testing.T) {
	n := together(t)
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	// All of these records are new, as they are once a backup tool has restored them.
	var days []string
	for age := range 4 {
		name := schedule.NameOf("local", volume, time.Now().AddDate(0, 0, -1-age))
		n.snapshot("create", "data", name)
		n.succeeded(n.kubectl("", "label", "snapshots.stowage.dev", name, api.LabelSchedule+"=local"))
		days = append(days, name)
	}
	n.apply(claim("later", n.class(waitForConsumer), "8Mi", "dataSourceRef: {apiGroup: stowage.dev, kind: Snapshot, name: "+days[3]+"}"),
		"{apiVersion: stowage.dev/v1alpha1, kind: VolumeSchedule, metadata: {name: local}, spec: {keep: {daily: 2}}}")
	today := n.runSchedule("local", volume)

	n.eventually(func(c *assert.CollectT) {
		left := strings.Fields(strings.ReplaceAll(n.names("snapshots.stowage.dev"), "snapshot.stowage.dev/", ""))
		assert.Equal(c, []string{days[3], days[1], days[0], today}, left)
	})
}

func TestSchedulesLeaveNoCopyThatCameAfterItsVolumeHadGone(t *testing.T) {
	n := together(t)
	const request = `{apiVersion: stowage.dev/v1alpha1, kind: %s, spec: {volume: gone, %s},
metadata: {name: %s, labels: {%s}, annotations: {stowage.dev/dataset-id: new}, finalizers: [stowage.dev/volume]}}`
	scheduled, to := api.LabelSchedule+": hourly", fmt.Sprintf("to: %q", n.bucket().url)
	n.apply(fmt.Sprintf(request, "Snapshot", "", "late", scheduled), fmt.Sprintf(request, "Backup", to, "late", scheduled),
		fmt.Sprintf(request, "Snapshot", "", "by-hand", ""))
	n.eventually(func(c *assert.CollectT) {
		left := n.kubectl("", "get", "snapshots.stowage.dev,backups.stowage.dev", "--no-headers").Stdout
		assert.Regexp(c, `by-hand +Failed`, left)
		assert.NotContains(c, left, "late")
	})
}
