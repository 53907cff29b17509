package config

import "github.com/prometheus/client_golang/prometheus"

type metrics struct {
	applied, rejected prometheus.Counter
	valid, pending    prometheus.Gauge
}

func newMetrics() metrics {
	reloads := func(result string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{
			Name: "stowage_config_reloads_total", Help: "Updates of the ConfigMaps, by result.",
			ConstLabels: prometheus.Labels{"result": result},
		})
	}
	m := metrics{
		applied:  reloads("applied"),
		rejected: reloads("rejected"),
		valid: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "stowage_config_valid", Help: "1 while both ConfigMaps are valid, and 0 while the last good content stands in for one.",
		}),
		pending: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "stowage_config_restart_pending_keys", Help: "Keys whose new value waits for a restart.",
		}),
	}
	m.valid.Set(1)
	return m
}

func (m metrics) record(accepted, allValid bool, pending int) {
	if allValid {
		m.valid.Set(1)
	} else {
		m.valid.Set(0)
	}
	m.pending.Set(float64(pending))
	if accepted {
		m.applied.Inc()
	} else {
		m.rejected.Inc()
	}
}

// Collector returns the metrics of reloads.
func (l *Live) Collector() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, metric := range []prometheus.Metric{l.metrics.applied, l.metrics.rejected, l.metrics.valid, l.metrics.pending} {
			out <- metric
		}
	})
}
