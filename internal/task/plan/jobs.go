package plan

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/strict"
)

const stopGraceSeconds int64 = 10

var jobKind = metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}

// keepFromAutoscalers are the annotations that stop Karpenter and the cluster
// autoscaler from evicting a Pod to free its node.
var keepFromAutoscalers = map[string]string{
	"karpenter.sh/do-not-disrupt":                    "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

// draft is a Job on its way from a template to the plan.
type draft struct {
	batchv1.Job
	at fault.Path
	// main is the index of the container that runs the step.
	main int
	// program is what a worker runs, if that is not the step program.
	program string
}

func (d *draft) pod() *corev1.PodSpec         { return &d.Spec.Template.Spec }
func (d *draft) container() *corev1.Container { return &d.pod().Containers[d.main] }
func (d *draft) clone() *draft                { return &draft{Job: *d.DeepCopy(), at: d.at, main: d.main} }

func (d *draft) finish(kind payload.StepKind, executor int) payload.Job {
	return payload.Job{Object: d.Job, Steps: []payload.Step{{Kind: kind, Executor: executor, Container: d.container().Name}}}
}

// newDraft renders a Job template, or without one makes a Job of the fallback.
// executor is nil for the worker's. It returns nil when the template has a fault.
func (p *planner) newDraft(at fault.Path, template string, executor *int, fallback corev1.Container) *draft {
	d := &draft{at: at}
	if template == "" {
		*d.pod() = corev1.PodSpec{
			Containers:                    []corev1.Container{fallback},
			TerminationGracePeriodSeconds: new(stopGraceSeconds),
			EnableServiceLinks:            new(false),
		}
	} else if !p.renderJob(at, template, executor, &d.Job) {
		return nil
	}
	return d
}

// selectContainer finds the container that runs the step: the one named, or the only one.
func (p *planner) selectContainer(d *draft, name string, setting fault.Path) bool {
	var names []string
	for _, container := range d.pod().Containers {
		names = append(names, container.Name)
	}
	d.main = slices.Index(names, name)
	switch {
	case len(names) == 0:
		p.faults.Add(d.at.Field("spec.template.spec.containers"), "must hold a container")
	case name == "" && len(names) == 1:
		d.main = 0
	case name == "":
		p.faults.Add(setting, "must name the main container, because %s has %d: %q", d.at, len(names), names)
	case d.main < 0:
		p.faults.Add(setting, "%q is not one of the containers of %s, %q%s", name, d.at, names, strict.Suggest(name, names))
	}
	return d.main >= 0
}

// prepare makes a draft run exactly one Pod, once, and stay until it is
// deleted. The workflow decides what is retried, and reads results from Pods.
func (p *planner) prepare(d *draft, serviceAccount string) {
	p.adopt(d.at, &d.TypeMeta, &d.ObjectMeta, jobKind, p.JobsNamespace)
	p.label(d.at.Field("spec.template.metadata"), &d.Spec.Template.ObjectMeta)
	if ptr.Deref(d.Spec.Completions, 1) != 1 || ptr.Deref(d.Spec.Parallelism, 1) != 1 {
		p.faults.Add(d.at.Field("spec"), "must run one Pod: completions and parallelism can only be 1")
	}
	d.Status = batchv1.JobStatus{}
	d.Spec = batchv1.JobSpec{Template: d.Spec.Template, ActiveDeadlineSeconds: d.Spec.ActiveDeadlineSeconds, BackoffLimit: new(int32(0))}

	for key, value := range keepFromAutoscalers {
		if !metav1.HasAnnotation(d.Spec.Template.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, key, value)
		}
	}
	pod := d.pod()
	p.checkReservedEnv(d.at.Field("spec.template.spec.initContainers"), pod.InitContainers)
	p.checkReservedEnv(d.at.Field("spec.template.spec.containers"), pod.Containers)
	pod.RestartPolicy = corev1.RestartPolicyNever
	pod.AutomountServiceAccountToken = new(false)
	pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, serviceAccount)
	for _, name := range p.policy.Kubernetes.ImagePullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(pod.ImagePullSecrets, secret) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
	p.place(pod)
}

func reservedEnv(name string) bool {
	return name == api.EnvPlan || name == protocol.EnvAttempt || name == protocol.EnvPod || name == funnelPlanEnv || protocol.HoldsCredential(name) ||
		protocol.Carries(protocol.EnvManifest, name) || protocol.Carries(protocol.EnvAssignment, name) || protocol.Carries(protocol.EnvLineup, name)
}

func (p *planner) checkReservedEnv(at fault.Path, containers []corev1.Container) {
	for i, container := range containers {
		for j, env := range container.Env {
			if reservedEnv(env.Name) {
				p.faults.Add(at.Index(i).Field("env").Index(j), "%s %s", env.Name, setByStowage)
			}
		}
	}
}

// attach adds a planned volume to the Pod, and returns its name there. A
// template for NeedsPVC has the workspace already: its volume is kept for the
// sidecars, and its mounts in the main container give way to ours.
func (p *planner) attach(d *draft, volume payload.Volume) string {
	for i, existing := range d.pod().Volumes {
		if claim := existing.PersistentVolumeClaim; p.legacy() && claim != nil && claim.ClaimName == volume.Claim {
			main := d.container()
			main.VolumeMounts = slices.DeleteFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == existing.Name })
			return existing.Name
		}
		if existing.Name == volume.Name {
			p.faults.Add(d.at.Field("spec.template.spec.volumes").Index(i),
				"%q is also a volume of Kubernetes.Storage; remove it from the template", volume.Name)
		}
	}
	d.pod().Volumes = append(d.pod().Volumes, podVolume(volume))
	return volume.Name
}

func podVolume(volume payload.Volume) corev1.Volume {
	return corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Claim, ReadOnly: volume.ReadOnly},
	}}
}

func envVars[T protocol.Order](name string, order T) ([]corev1.EnvVar, error) {
	variables, err := protocol.Encode(name, order)
	env := make([]corev1.EnvVar, len(variables))
	for i, variable := range variables {
		env[i] = corev1.EnvVar{Name: variable.Name, Value: variable.Value}
	}
	return env, err
}
