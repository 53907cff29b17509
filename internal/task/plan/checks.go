package plan

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

const kubernetesPath fault.Path = "Kubernetes"

// kernelDirs belong to the container runtime in every container.
var kernelDirs = []string{"/dev", "/proc", "/sys"}

// checkPlacement checks the settings that say where and as whom Pods run.
func (p *planner) checkPlacement() {
	k := p.policy.Kubernetes
	p.checkName(kubernetesPath.Field("JobsNamespace"), p.JobsNamespace, validation.IsDNS1123Label)
	if k.ServiceAccount != "" {
		p.checkName(kubernetesPath.Field("ServiceAccount"), k.ServiceAccount, validation.IsDNS1123Subdomain)
	}
	if at := kubernetesPath.Field("ExecutorServiceAccount"); k.ExecutorServiceAccount != "" {
		p.checkName(at, k.ExecutorServiceAccount, validation.IsDNS1123Subdomain)
	}
	p.checkNodes(kubernetesPath, storageconfig.Placement{NodeSelector: k.NodeSelector, Tolerations: k.Tolerations})
	p.checkNodes(kubernetesPath.Field("Preemptible"), k.Preemptible)
	p.checkNodes(kubernetesPath.Field("NotPreemptible"), k.NotPreemptible)
	for _, zone := range slices.Sorted(maps.Keys(k.Zones)) {
		p.checkLabels(kubernetesPath.Field("Zones").Field(zone), k.Zones[zone])
	}
}

func (p *planner) checkNodes(at fault.Path, placement storageconfig.Placement) {
	p.checkLabels(at.Field("NodeSelector"), placement.NodeSelector)
	for i, toleration := range placement.Tolerations {
		p.checkToleration(at.Field("Tolerations").Index(i), toleration)
	}
}

func (p *planner) checkLabels(at fault.Path, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.checkName(at.Field(key), key, validation.IsQualifiedName)
		p.checkName(at.Field(key), labels[key], validation.IsValidLabelValue)
	}
}

func (p *planner) checkToleration(at fault.Path, t corev1.Toleration) {
	switch exists := t.Operator == corev1.TolerationOpExists; {
	case exists && t.Value != "":
		p.faults.Add(at.Field("Value"), "must be empty when Operator is Exists")
	case !exists && t.Key == "":
		p.faults.Add(at.Field("Key"), "is required unless Operator is Exists")
	}
}

// checkPaths keeps the task out of the paths that are not its to use.
func (p *planner) checkPaths() {
	for i, prefix := range p.policy.Kubernetes.ForbiddenPathPrefixes {
		p.checkAbsolute(kubernetesPath.Field("ForbiddenPathPrefixes").Index(i), prefix)
	}
	for _, use := range p.uses {
		p.checkPath(use.Field, use.Path)
	}
}

func (p *planner) checkPath(at fault.Path, name string) {
	for _, prefix := range p.policy.Kubernetes.ForbiddenPathPrefixes {
		if path.IsAbs(prefix) && paths.Within(prefix, name) {
			p.faults.Add(at, "%q is under %q, which Kubernetes.ForbiddenPathPrefixes forbids", name, prefix)
		}
	}
	for _, dir := range append([]string{protocol.ExecutorRoot}, kernelDirs...) {
		if paths.Within(dir, name) {
			p.faults.Add(at, "%q is under %s, which is reserved; choose another directory", name, dir)
		}
	}
}

func (p *planner) checkAbsolute(at fault.Path, name string) bool {
	ok := path.IsAbs(name) && !climbs(name)
	if !ok {
		p.faults.Add(at, `%q must be an absolute path with no ".."`, name)
	}
	return ok
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func (p *planner) checkName(at fault.Path, name string, rule func(string) []string) {
	if problems := rule(name); len(problems) > 0 {
		// The rest of Kubernetes' message is a regular expression.
		problem, _, _ := strings.Cut(problems[0], " (e.g.")
		p.faults.Add(at, "%q is not valid: %s", name, problem)
	}
}
