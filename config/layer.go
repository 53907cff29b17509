package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/strict"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const documentSuffix = ".yaml"

// The origins of a value that is in no ConfigMap.
const (
	OriginDefault     = "default"
	OriginEnvironment = "environment"
	OriginCommandLine = "command line"
)

// layer is what one origin says. Every part is checked by itself, even one
// that a higher layer hides, so that it is safe to fall back on.
type layer struct {
	origin string
	// values holds the settings that are valid.
	values map[string]string
	// documents holds each storage document under its key.
	documents map[string]document
	faults    fault.List
}

// document is a storage document with the text that it was read from.
type document struct {
	storageconfig.Document
	key, origin, text string
}

func newLayer(origin string) layer {
	return layer{origin: origin, values: map[string]string{}, documents: map[string]document{}}
}

// set adds a setting, or a fault at the given place.
func (l *layer) set(at fault.Path, name, value string) {
	table := definitions()
	i := slices.IndexFunc(table, func(k key) bool { return k.name == name })
	if i < 0 {
		names := []string{defaultPolicyGroup + documentSuffix}
		for _, k := range table {
			names = append(names, k.name)
		}
		l.faults.Add(at, "is an unknown setting%s", strict.Suggest(name, names))
		return
	}
	value = strings.TrimSpace(value)
	if err := table[i].field.set(value); err != nil {
		l.faults.Add(at, "%.200q %v", value, err)
		return
	}
	l.values[name] = value
}

// readConfigMap reads a nil ConfigMap as an empty one.
func readConfigMap(name string, configMap *corev1.ConfigMap, namespace string) layer {
	l := newLayer(name)
	if configMap == nil {
		return l
	}
	table := definitions()
	for _, name := range slices.Sorted(maps.Keys(configMap.Data)) {
		value, at := configMap.Data[name], fault.Path(name)
		switch {
		case strings.HasSuffix(name, documentSuffix):
			parsed, faults := readDocument([]byte(value), namespace)
			l.documents[name] = document{Document: parsed, key: name, origin: l.origin, text: value}
			for _, f := range faults {
				l.faults.Add(at, "%s", f)
			}
		case slices.ContainsFunc(table, func(k key) bool { return k.name == name && k.secret }):
			l.faults.Add(at, "must not be kept in a ConfigMap; mount a Secret, and give its path in %sFile", name)
		default:
			l.set(at, name, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
		l.faults.Add(fault.Path(name), "is under binaryData; save it as UTF-8 text, so that it goes under data")
	}
	return l
}

// readDocument lists the faults of a document's shape and of its meaning together.
func readDocument(data []byte, namespace string) (storageconfig.Document, fault.List) {
	parsed, err := storageconfig.Parse(data)
	shape, _ := errors.AsType[fault.List](err)
	return parsed, strict.Combine(shape, plan.Check(parsed, namespace))
}

// invalid introduces the faults of the named thing, or returns nil if there are none.
func invalid(what string, faults error) error {
	if faults == nil {
		return nil
	}
	return fmt.Errorf("%s is not valid:\n%w", what, faults)
}
