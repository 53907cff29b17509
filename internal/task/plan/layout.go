package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

const sharedVolume = "stowage-shared"

func (p *planner) planJobs(t transfers) {
	worker := p.workerDraft()
	switch {
	case worker != nil && p.Operation != nil:
		p.layOutOperation(worker, t)
	case worker != nil && p.Upload != nil:
		p.grant(worker, t, access{}, t.outputs)
		p.makeAnchor(worker, t, protocol.VerbUpload)
		p.plan.Jobs = []payload.Job{worker.finish(payload.StepUpload, 0)}
	case worker != nil && p.fitsOnePod(worker, t):
		p.layOutPod(worker, t)
	default:
		p.layOutJobs(worker, t)
	}
	for i := range p.plan.Jobs {
		p.checkCacheClaims(&p.plan.Jobs[i].Object.Spec.Template.Spec)
	}
	p.planQueue()
	if worker != nil && len(p.plan.Jobs) > 0 {
		p.plan.Jobs[0].Cache = p.cacheClaim(t)
		p.plan.Wipe = wipeJob(&p.plan.Jobs[0].Object, p.plan.Storage)
	}
}

// fitsOnePod chooses the layout. One Pod is quicker, but its containers share
// an identity, and none may lend it to an executor.
func (p *planner) fitsOnePod(worker *draft, t transfers) bool {
	k, pod := p.policy.Kubernetes, worker.pod()
	var obstacle string
	switch {
	case k.Layout == storageconfig.LayoutJobs:
		return false
	case k.ExecutorTemplate != "":
		obstacle = "ExecutorTemplate describes a Job for each executor"
	case pod.ServiceAccountName != k.ExecutorServiceAccount:
		obstacle = fmt.Sprintf("executors would run under the worker's service account %q; set ExecutorServiceAccount to it to allow that", pod.ServiceAccountName)
	case pod.HostPID || ptr.Deref(pod.ShareProcessNamespace, false):
		obstacle = "executors would see the worker's processes, and so its credentials"
	case pod.HostNetwork || pod.HostIPC:
		obstacle = "executors would share the node's network or IPC with the worker"
	case p.plan.Checkpoints:
		obstacle = "a dataset that Retention keeps is snapshotted between executors, which takes a Job for each"
	case k.Layout == "" && k.WorkerTemplate != "" && slices.ContainsFunc(t.Endpoints, func(e protocol.Endpoint) bool { return e.Identity == protocol.IdentityPod }):
		return false // The template may give the whole Pod that identity, by an annotation or a sidecar.
	case len(p.amounts.gpus) > 0 && len(p.Task.Executors) > 1:
		return false // Containers of one Pod cannot share a GPU.
	default:
		return true
	}
	if k.Layout == storageconfig.LayoutPod {
		p.faults.Add(kubernetesPath.Field("Layout"), "cannot be Pod: %s", obstacle)
	}
	return false
}

// layOutJobs gives each step a Job. No Pod waits for another, so idle workers
// can never fill a cluster and starve their own executors. worker is nil when
// its template has a fault.
func (p *planner) layOutJobs(worker *draft, t transfers) {
	if worker != nil {
		stage := worker.clone()
		// It reaches the outputs too, since a Job that tidies up after the upload is made from it.
		p.grant(stage, t, t.inputs, t.outputs)
		p.makeAnchor(stage, t, protocol.VerbStage)
		p.plan.Jobs = append(p.plan.Jobs, stage.finish(payload.StepStage, 0))
	}
	for i := range p.Task.Executors {
		executor := p.executorDraft(i)
		if executor == nil {
			return // The others have the same template.
		}
		job := p.executorJob(executor, i, worker)
		if worker != nil {
			p.plan.Jobs[0].LaterRequests = executor.container().Resources.Requests
		}
		if p.plan.Jobs = append(p.plan.Jobs, job); !p.fits(job.Object.Size()) {
			return
		}
	}
	if worker != nil && len(p.Task.Outputs) > 0 {
		worker.Name = fmt.Sprintf("%s-upload", p.ID)
		p.grant(worker, t, access{}, t.outputs)
		worker.run(protocol.VerbUpload, p.taskDir())
		p.plan.Jobs = append(p.plan.Jobs, worker.finish(payload.StepUpload, 0))
	}
}

// layOutPod puts every step in the worker's Pod. The containers start back to
// back and take turns, since kubelet needs a second to notice each one that ends.
func (p *planner) layOutPod(d *draft, t transfers) {
	links := p.planLinks(t)
	p.grant(d, t, t.inputs, t.outputs)
	p.makeAnchor(d, t, protocol.VerbConduct)
	workspace := p.workspaceName(d)
	clones, cloned := p.mountClones(d)
	reserved := slices.Concat(runtimeFiles, cloned)
	var executors []corev1.Container
	steps := []payload.Step{{Kind: payload.StepStage, Container: d.container().Name}}
	for i := range p.Task.Executors {
		main := corev1.Container{Name: fmt.Sprintf("executor-%d", i), VolumeMounts: links}
		p.equipExecutor(&main, workspace, clones, protocol.Assignment{Executor: i, Reserved: reserved, InTurn: true})
		p.mountSharedMemory(d, &main)
		if i > 0 {
			reserveNothing(&main.Resources)
		}
		if !p.fits(main.Size()) {
			return
		}
		executors = append(executors, main)
		steps = append(steps, payload.Step{Kind: payload.StepExecutor, Executor: i, Container: main.Name})
	}
	p.equipConductor(d)
	metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, annotationDefaultContainer,
		cmp.Or(d.Spec.Template.Annotations[annotationDefaultContainer], executors[0].Name))

	job := d.finish(payload.StepUpload, 0)
	job.Steps, job.Inspect = append(steps, job.Steps...), p.hasPaths()
	pod := &job.Object.Spec.Template.Spec
	for _, added := range executors {
		if slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool { return c.Name == added.Name }) {
			p.faults.Add(d.at, "must not have a container named %q, which is one of the task's", added.Name)
		}
		pod.Containers = append(pod.Containers, added)
	}
	pod.Volumes = append(pod.Volumes, sharedEmptyDir())
	p.plan.Jobs = []payload.Job{job}
}

func (p *planner) workspaceName(d *draft) string {
	i := slices.IndexFunc(d.container().VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == p.taskDir() })
	if i < 0 {
		return "" // The workspace has a fault already.
	}
	return d.container().VolumeMounts[i].Name
}

func (p *planner) equipConductor(d *draft) {
	main := d.container()
	for _, mount := range main.VolumeMounts {
		if paths.Overlap(mount.MountPath, protocol.ExecutorRoot) && mount.Name != CacheVolume && mount.Name != archiveVolume {
			p.faults.Add(d.at, "the worker's mount at %q overlaps %s, which is reserved", mount.MountPath, protocol.ExecutorRoot)
		}
	}
	main.VolumeMounts = append(main.VolumeMounts, sharedMount())
	env, err := envVars(protocol.EnvLineup, protocol.Lineup{})
	p.addError(err)
	main.Env = append(main.Env, env...)
	if main.Lifecycle == nil {
		main.Lifecycle = &corev1.Lifecycle{}
	} else if main.Lifecycle.PostStart != nil {
		p.faults.Add(d.at, "the worker's postStart hook is Stowage's in the Pod layout; remove it, or set Kubernetes.Layout to Jobs")
	}
	main.Lifecycle.PostStart = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{protocol.Program, string(protocol.VerbReady)}}}
}

func sharedEmptyDir() corev1.Volume {
	return corev1.Volume{Name: sharedVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func sharedMount() corev1.VolumeMount {
	return corev1.VolumeMount{Name: sharedVolume, MountPath: path.Join(protocol.ExecutorRoot, protocol.DirShared)}
}

// reserveNothing keeps a container's limits and zeroes its requests. Executors
// run one at a time, so the first one's requests serve them all.
func reserveNothing(r *corev1.ResourceRequirements) {
	for name := range r.Requests {
		r.Requests[name] = resource.Quantity{}
	}
}
