package workers

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/jobs"
)

var (
	keptCount = prometheus.NewDesc("stowage_kept_workspaces",
		"Workspaces that outlive their tasks, by whether they hold the only copy of a result. Every cluster replica reports the same.", []string{"unsaved"}, nil)
	keptExpiry = prometheus.NewDesc("stowage_kept_workspace_expiry_timestamp_seconds",
		"When the first of those workspaces expires.", []string{"unsaved"}, nil)
)

// reportKept sends the metrics of the workspaces that are kept in namespaces.
func reportKept(ctx context.Context, cluster *jobs.Cluster, namespaces []string, metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	all, err := cluster.ListKept(ctx, namespaces, "")
	if err != nil {
		return // A gap in the graph is truer than a zero.
	}
	for _, unsaved := range []bool{false, true} {
		label := strconv.FormatBool(unsaved)
		kept := slices.DeleteFunc(slices.Clone(all), func(k api.KeptWorkspace) bool { return k.Outcome.Unsaved != unsaved })
		metrics <- prometheus.MustNewConstMetric(keptCount, prometheus.GaugeValue, float64(len(kept)), label)
		if len(kept) > 0 {
			first := slices.MinFunc(kept, func(a, b api.KeptWorkspace) int { return a.Until.Compare(b.Until) })
			metrics <- prometheus.MustNewConstMetric(keptExpiry, prometheus.GaugeValue, float64(first.Until.Unix()), label)
		}
	}
}
