package config

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

// ValidateFile checks a storage document, or the manifest of a ConfigMap, with no
// cluster. Its error is, or wraps, a fault.List.
func ValidateFile(data []byte) error {
	root, err := strict.Parse(data)
	if err == nil && slices.ContainsFunc(root.Children, func(n *strict.Node) bool { return n.Key == "kind" || n.Key == "apiVersion" }) {
		return validateManifest(root).Err()
	}
	_, faults := readDocument(data, findNamespace())
	return faults.Err()
}

func validateManifest(root *strict.Node) fault.List {
	var manifest corev1.ConfigMap
	faults := strict.DecodeNode(root, &manifest)
	if manifest.Kind != "ConfigMap" {
		return fault.List{{Path: "kind", Message: "must be ConfigMap; a storage document has no kind and no apiVersion"}}
	}
	if manifest.Name != DefaultsConfigMap && manifest.Name != OverridesConfigMap {
		faults.Add("metadata.name", "%q is never read; name it %s or %s", manifest.Name, OverridesConfigMap, DefaultsConfigMap)
	}
	for _, section := range root.Children {
		for _, entry := range section.Children {
			if section.Key == "data" && (entry.Kind == strict.Number || entry.Kind == strict.Bool) {
				faults.Add(fault.Path(entry.Key), "must be quoted, since Kubernetes takes only text in a ConfigMap")
			}
		}
	}
	content, _ := errors.AsType[fault.List](ValidateConfigMap(&manifest, nil))
	faults.Merge(content)
	return faults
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
