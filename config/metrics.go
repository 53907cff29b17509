package config

import "github.com/prometheus/client_golang/prometheus"

var (
	reloadsMetric = prometheus.NewDesc("stowage_config_reloads_total", "Updates of the ConfigMaps, by result.", []string{"result"}, nil)
	validMetric   = prometheus.NewDesc("stowage_config_valid", "1 while both ConfigMaps are valid, and 0 while the last good content stands in for one.", nil, nil)
	pendingMetric = prometheus.NewDesc("stowage_config_restart_pending_keys", "Keys whose new value waits for a restart.", nil, nil)
)

// Collector returns the metrics of reloads.
func (l *Live) Collector() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		now, valid := l.state.Load(), 0.0
		if now.refused == nil {
			valid = 1
		}
		out <- prometheus.MustNewConstMetric(reloadsMetric, prometheus.CounterValue, float64(l.applied.Load()), "applied")
		out <- prometheus.MustNewConstMetric(reloadsMetric, prometheus.CounterValue, float64(l.rejected.Load()), "rejected")
		out <- prometheus.MustNewConstMetric(validMetric, prometheus.GaugeValue, valid)
		out <- prometheus.MustNewConstMetric(pendingMetric, prometheus.GaugeValue, float64(len(now.report().Pending())))
	})
}
