// Package ownership finds the labels, annotations and variables on whose strength
// Stowage deletes an object, wherever they stand in it or in its templates.
// Here, each of those is called a mark.
package ownership

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
)

var (
	guardedLabels      = []string{api.LabelTaskID, api.LabelInstallation, api.LabelWorkerUID}
	guardedAnnotations = []string{
		api.AnnotationOutcome, api.AnnotationPlan, api.AnnotationWorkerContainer, api.AnnotationWorkspace, api.AnnotationClaim, api.AnnotationName, api.AnnotationMaker,
	}
)

// Carrier is the part of any object, or of a template, in which a mark can stand.
type Carrier struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Containers           []corev1.Container      `json:"containers"`
		InitContainers       []corev1.Container      `json:"initContainers"`
		Template             *Carrier                `json:"template"`
		JobTemplate          *Carrier                `json:"jobTemplate"`
		VolumeClaimTemplates []Carrier               `json:"volumeClaimTemplates"`
		ClaimRef             *corev1.ObjectReference `json:"claimRef"`
		Volumes              []struct {
			Ephemeral struct {
				VolumeClaimTemplate *Carrier `json:"volumeClaimTemplate"`
			} `json:"ephemeral"`
		} `json:"volumes"`
	} `json:"spec"`
}

// marks holds the value of each mark under its path.
type marks map[fault.Path]string

func (m marks) collect(at fault.Path, c *Carrier) {
	if c == nil {
		return
	}
	m.pick(at.Field("metadata.labels"), c.Metadata.Labels, guardedLabels)
	m.pick(at.Field("metadata.annotations"), c.Metadata.Annotations, guardedAnnotations)
	at = at.Field("spec")
	m.pickPlans(at.Field("containers"), c.Spec.Containers)
	m.pickPlans(at.Field("initContainers"), c.Spec.InitContainers)
	m.collect(at.Field("template"), c.Spec.Template)
	m.collect(at.Field("jobTemplate"), c.Spec.JobTemplate)
	for i, volume := range c.Spec.Volumes {
		m.collect(at.Field("volumes").Index(i).Field("ephemeral.volumeClaimTemplate"), volume.Ephemeral.VolumeClaimTemplate)
	}
	for i := range c.Spec.VolumeClaimTemplates {
		m.collect(at.Field("volumeClaimTemplates").Index(i), &c.Spec.VolumeClaimTemplates[i])
	}
}

func (m marks) pick(at fault.Path, entries map[string]string, keys []string) {
	for _, key := range keys {
		if value, found := entries[key]; found {
			m[at.Field(key)] = value
		}
	}
}

func (m marks) pickPlans(at fault.Path, containers []corev1.Container) {
	for i, container := range containers {
		for _, variable := range container.Env {
			if variable.Name == api.EnvPlan {
				m[at.Index(i).Field("env").Field(api.EnvPlan)] += variable.String()
			}
		}
	}
}

// In returns the paths of the marks in a Pod template, which is given as JSON.
func In(at fault.Path, template []byte) ([]fault.Path, error) {
	var c Carrier
	if err := json.Unmarshal(template, &c); err != nil {
		return nil, err
	}
	found := marks{}
	found.collect(at, &c)
	return slices.Sorted(maps.Keys(found)), nil
}

// Changed lists, in order, the marks that are added, altered or removed.
func Changed(before, after *Carrier) []string {
	old, current := marks{}, marks{}
	old.collect("", before)
	current.collect("", after)
	changed := map[string]bool{}
	for _, pair := range [][2]marks{{old, current}, {current, old}} {
		for at, value := range pair[0] {
			if other, found := pair[1][at]; !found || other != value {
				changed[string(at)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// ClaimNamespaces returns the namespaces of the claims that a PV is tied to.
func (c *Carrier) ClaimNamespaces() []string {
	var namespaces []string
	if namespace, _, found := strings.Cut(c.Metadata.Annotations[api.AnnotationClaim], "/"); found {
		namespaces = append(namespaces, namespace)
	}
	if c.Spec.ClaimRef != nil {
		namespaces = append(namespaces, c.Spec.ClaimRef.Namespace)
	}
	return namespaces
}
