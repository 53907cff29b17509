package workers

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stowage-dev/stowage/api"
)

var (
	keptCount = prometheus.NewDesc("stowage_kept_workspaces",
		"Workspaces that outlive their tasks, by whether they hold the only copy of a result. Every cluster replica reports the same.", []string{"unsaved"}, nil)
	keptExpiry = prometheus.NewDesc("stowage_kept_workspace_expiry_timestamp_seconds",
		"When the first of those workspaces expires.", []string{"unsaved"}, nil)
)

// keptCollector reports on the kept workspaces that it lists.
type keptCollector func() ([]api.KeptWorkspace, error)

// Describe implements prometheus.Collector.
func (keptCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- keptCount
	descriptions <- keptExpiry
}

// Collect implements prometheus.Collector.
func (list keptCollector) Collect(metrics chan<- prometheus.Metric) {
	all, err := list()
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
