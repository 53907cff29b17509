package config

import (
	"bytes"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// tracked is one ConfigMap over time.
type tracked struct {
	// object is the ConfigMap as last seen, or nil while it does not exist.
	object *corev1.ConfigMap
	// latest is the content of object, and good is the last content accepted.
	latest, good layer
	// refused says why latest is not accepted, or is nil if it is.
	refused error
}

// observe takes in the present state of one ConfigMap, which is nil if it is
// gone. It returns the refusal of an update that is not valid.
func (l *Live) observe(index int, object *corev1.ConfigMap) error {
	l.reloading.Lock()
	defer l.reloading.Unlock()

	changed := &l.configMaps[index]
	before := changed.object
	changed.object = object
	if sameContent(before, object) {
		return nil
	}
	changed.latest = readConfigMap(changed.latest.origin, object, l.process.namespace)

	previous := l.state.Load()
	next := &state{running: previous.running, wanted: previous.wanted}
	if wanted, accepted := l.accept(index); accepted {
		next.running, next.wanted = previous.running.adopt(wanted), wanted
	}
	next.refused = errors.Join(l.configMaps[0].refused, l.configMaps[1].refused)
	l.level.Set(next.running.config.Log.Level)
	l.state.Store(next)

	l.record(changed, next)
	return changed.refused
}

// accept judges the latest content of one ConfigMap. It first tries it with the
// other's latest, which may have been refused only for lack of this update, and
// then with the other's last good content, so that a bad one blocks nothing.
func (l *Live) accept(index int) (resolution, bool) {
	changed, other := &l.configMaps[index], &l.configMaps[1-index]
	try := func(beside layer) (resolution, error) {
		layers := [2]layer{beside, beside}
		layers[index] = changed.latest
		resolved, together := l.process.resolve(layers[:]...)
		return resolved, refusal(changed.latest, together)
	}
	if other.refused != nil && len(other.latest.faults) == 0 {
		if _, err := try(other.latest); err == nil {
			other.good, other.refused = other.latest, nil
		}
	}
	resolved, err := try(other.good)
	if changed.refused = err; err == nil {
		changed.good = changed.latest
	}
	return resolved, err == nil
}

func sameContent(a, b *corev1.ConfigMap) bool {
	if a == nil || b == nil {
		return a == b
	}
	return maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal)
}

// record tells the log and the metrics how an update went.
func (l *Live) record(changed *tracked, now *state) {
	log := l.logger.With("configMap", changed.latest.origin)
	if changed.refused != nil {
		l.rejected.Add(1)
		log.Error("refused a configuration update; the last good one stays in force", "error", changed.refused)
		return
	}
	l.applied.Add(1)
	log.Info("reloaded the configuration")
	if pending := now.report().Pending(); len(pending) > 0 {
		log.Warn("some changes wait for a restart", "keys", pending)
	}
	l.logWarnings(now)
}

func (l *Live) logWarnings(now *state) {
	for _, warning := range now.wanted.warnings {
		l.logger.Warn(warning)
	}
}
