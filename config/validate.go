package config

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/fault"
)

// ValidateDocument returns a fault.List of all that is wrong with a storage
// document for an installation in the given namespace, or nil.
func ValidateDocument(data []byte, namespace string) error {
	_, faults := readDocument(data, namespace)
	return faults.Err()
}

// ValidateConfigMap returns the error with which a running process would refuse
// changed, or nil. The other of the two ConfigMaps may be nil, and its own
// faults are not held against changed.
func ValidateConfigMap(changed, other *corev1.ConfigMap) error {
	p := process{namespace: cmp.Or(changed.Namespace, metav1.NamespaceDefault)}
	own := readConfigMap(changed.Name, changed, p.namespace)
	layers := []layer{readConfigMap(DefaultsConfigMap, other, p.namespace), own}
	if changed.Name == DefaultsConfigMap {
		layers = []layer{own, readConfigMap(OverridesConfigMap, other, p.namespace)}
	}
	_, together := p.resolve(layers...)
	return refusal(own, together)
}

// refusal is the error for a ConfigMap's layer. Its own faults come alone,
// since a value that could not be read would also seem to be missing.
func refusal(own layer, together fault.List) error {
	if len(own.faults) > 0 {
		together = own.faults
	}
	return invalid("ConfigMap "+own.origin, together.Err())
}
