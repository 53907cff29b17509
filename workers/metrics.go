package workers

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/workflows/metric"
)

// maxSeries bounds each metric, whatever its tags come to hold. The bound is
// per metric, so that a runaway one crowds out no other.
const maxSeries = 500

// From a fast call to Temporal up to an executor that runs for two days.
var timerBuckets = prometheus.ExponentialBuckets(0.01, 4, 13)

var metricHelp = map[string]string{
	metric.TaskStates:   "Tasks that have entered each state.",
	metric.StepTime:     "The time of each kind of step, from the end of the one before.",
	metric.UndoFailures: "Tries of an undo that did not finish it.",
	metric.UndoOverdue:  "Times that an undo was found still blocked, after ten minutes.",
	metric.Refusals:     "Steps that Kubernetes refused, by reason.",
	metric.Orphans:      "Orphans that sweeps have found, by outcome.",

	metric.ArchiveFailures: "Failed tries to archive a record, and sweeps that left work in the archive undone.",
}

// sdkMetrics is Temporal's MetricsHandler over Prometheus. The SDK gives one
// metric different tags at different times, which a vector would refuse, so
// each series stands alone.
type sdkMetrics struct {
	*seriesSet
	tags map[string]string
}

// seriesSet is a prometheus.Collector of series that appear as they are used.
type seriesSet struct {
	mu sync.Mutex
	// byName holds each metric's series under their labels.
	byName map[string]map[string]prometheus.Collector
}

func newSDKMetrics() sdkMetrics {
	return sdkMetrics{seriesSet: &seriesSet{byName: map[string]map[string]prometheus.Collector{}}}
}

// Describe sends nothing, which tells the registry that the series are not known in advance.
func (*seriesSet) Describe(chan<- *prometheus.Desc) {}

func (s *seriesSet) Collect(out chan<- prometheus.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, metric := range s.byName {
		for _, one := range metric {
			one.Collect(out)
		}
	}
}

func (m sdkMetrics) WithTags(tags map[string]string) client.MetricsHandler {
	merged := make(map[string]string, len(m.tags)+len(tags))
	maps.Copy(merged, m.tags)
	maps.Copy(merged, tags)
	return sdkMetrics{seriesSet: m.seriesSet, tags: merged}
}

func (m sdkMetrics) Counter(name string) client.MetricsCounter {
	return counter{series(m, name, "_total", func(o prometheus.Opts) prometheus.Counter { return prometheus.NewCounter(prometheus.CounterOpts(o)) })}
}

func (m sdkMetrics) Gauge(name string) client.MetricsGauge {
	return gauge{series(m, name, "", func(o prometheus.Opts) prometheus.Gauge { return prometheus.NewGauge(prometheus.GaugeOpts(o)) })}
}

func (m sdkMetrics) Timer(name string) client.MetricsTimer {
	return timer{series(m, name, "_seconds", func(o prometheus.Opts) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels, Buckets: timerBuckets})
	})}
}

// series finds or makes a series. One past the bound is never collected.
func series[T prometheus.Collector](m sdkMetrics, name, unit string, build func(prometheus.Opts) T) T {
	labels := labelsOf(name, m.tags)
	exposed, key := name+unit, fmt.Sprintf("%q", labels)
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, ok := m.byName[exposed][key].(T); ok {
		return known
	}
	made := build(prometheus.Opts{Name: exposed, Help: cmp.Or(metricHelp[name], "Emitted through Temporal's SDK."), ConstLabels: labels})
	if m.byName[exposed] == nil {
		m.byName[exposed] = map[string]prometheus.Collector{}
	}
	if len(m.byName[exposed]) < maxSeries {
		m.byName[exposed][key] = made
	}
	return made
}

// labelsOf drops the tags that are the same throughout a process, one of which
// would also clash with a scraper's "namespace". Stowage's own metrics keep
// only the tags that its workflows gave them.
func labelsOf(name string, tags map[string]string) prometheus.Labels {
	own := strings.HasPrefix(name, "stowage_")
	labels := prometheus.Labels{}
	for tag, value := range tags {
		switch tag {
		case "namespace", "client_name":
		case "task_queue", "worker_type", "workflow_type", "activity_type":
			if !own && value != "none" {
				labels[tag] = value
			}
		default:
			labels[tag] = value
		}
	}
	return labels
}

type counter struct{ series prometheus.Counter }

func (c counter) Inc(by int64) { c.series.Add(float64(max(by, 0))) }

type gauge struct{ series prometheus.Gauge }

func (g gauge) Update(value float64) { g.series.Set(value) }

type timer struct{ series prometheus.Histogram }

func (t timer) Record(took time.Duration) { t.series.Observe(took.Seconds()) }
