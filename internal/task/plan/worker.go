package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// defaultWorker keeps just the capabilities that let it read and remove the
// files of executors that ran as other users.
func defaultWorker(name string) corev1.Container {
	return corev1.Container{
		Name: cmp.Or(name, "worker"),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}},
		},
	}
}

// workerDraft is the worker's Pod with its storage, and as yet no step.
// It returns nil when the template has a fault.
func (p *planner) workerDraft() *draft {
	k := p.policy.Kubernetes
	name, setting := p.configuredStorage().WorkerContainer, storagePath.Field("WorkerContainer")
	d := p.newDraft(kubernetesPath.Field("WorkerTemplate"), k.WorkerTemplate, nil, defaultWorker(name))
	if d == nil {
		return nil
	}
	annotations := d.Spec.Template.Annotations
	if marked := cmp.Or(annotations[api.AnnotationWorkerContainer], annotations[funnelWorkerContainer]); name == "" && (marked != "" || k.Storage == nil) {
		name, setting = marked, d.at.Field("spec.template.metadata.annotations").Field(funnelWorkerContainer)
	}
	if d.Name != "" && d.Name != string(p.ID) {
		p.faults.Add(d.at.Field("metadata.name"), "%q must be {{.TaskId}}", d.Name)
	}
	if !p.selectContainer(d, name, setting) {
		return nil
	}
	p.prepare(d, k.ServiceAccount)
	if p.Upload != nil {
		replaceClaims(d.pod(), map[string]string{p.unborrowed: p.Upload.Claim})
	}
	metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, api.AnnotationWorkerContainer, d.container().Name)
	if d.container().Image = cmp.Or(d.container().Image, p.WorkerImage); d.container().Image == "" {
		p.faults.Add(kubernetesPath.Field("WorkerImage"),
			"is required when Stowage does not run in a Pod; name the image that `make image` builds, once the nodes can pull it")
	}
	p.mountStorage(d)
	return d
}

func (p *planner) mountStorage(d *draft) {
	storage := p.plan.Storage
	planned := slices.Clone(storage.WorkerMounts)
	for _, volume := range storage.Volumes {
		if slices.ContainsFunc(p.clones, func(c clone) bool { return c.volume == volume.Name }) {
			continue
		}
		if name := p.attach(d, volume); volume.Name == storage.Workspace {
			planned = append(planned, corev1.VolumeMount{Name: name, MountPath: p.taskDir(), SubPath: p.dir()})
		}
	}
	main := d.container()
	for i, existing := range main.VolumeMounts {
		for _, mount := range planned {
			if paths.Overlap(existing.MountPath, mount.MountPath) {
				p.faults.Add(d.mountPath(i), "%q overlaps the configured storage at %q; remove it from the template", existing.MountPath, mount.MountPath)
			}
		}
	}
	main.VolumeMounts = append(main.VolumeMounts, planned...)
}

func (d *draft) mountPath(i int) fault.Path {
	return d.at.Field("spec.template.spec.containers").Index(d.main).Field("volumeMounts").Index(i).Field("mountPath")
}

// makeAnchor makes a draft the worker Job. It starts suspended, because it must
// exist to own the claims, and its Pod must not wait out the scheduler's
// backoff for them.
func (p *planner) makeAnchor(d *draft, t transfers, verb protocol.Verb) {
	d.Name = string(p.ID)
	d.Spec.Suspend = new(true)
	task := p.Task
	task.ID = p.dir()
	archived := p.grantArchive(d, verb)
	if archived != nil {
		task.Inputs = nil
	}
	var urls []string
	if p.Operation != nil {
		task.Inputs, urls = nil, p.Operation.URLs
	}
	manifest, err := envVars(protocol.EnvManifest, protocol.Manifest{
		Version: protocol.Version, Task: task, Resumed: p.Resume != nil, UploadOnly: p.Upload != nil,
		TailBytes: p.plan.TailBytes, Timeout: p.amounts.timeout, RequireOutputs: p.policy.Worker.RequireOutputs, Transfers: t.Transfers,
		Archived: archived, Logs: p.grantLogs(d, verb), URLs: urls,
	})
	p.addError(err)
	stored, err := json.Marshal(p.plan.Storage)
	if err != nil {
		p.faults.Add("", "encode the storage plan: %v", err)
	}
	main := d.container()
	d.run(verb, p.taskDir())
	main.Env = slices.Concat(main.Env, []corev1.EnvVar{{Name: api.EnvPlan, Value: string(stored)}}, manifest)
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, api.AnnotationPlan, string(stored))
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, api.AnnotationWorkspace, string(payload.WorkspaceNew))
	// Kubernetes collects neither a PV nor a directory when the Job goes.
	if storage := p.plan.Storage; len(storage.Holdings().PersistentVolumes) > 0 || storage.RemoveDir {
		d.Finalizers = append(d.Finalizers, api.Finalizer)
	}
}

// run sets the worker's command, once it has been granted its endpoints.
func (d *draft) run(verb protocol.Verb, dir string) {
	d.container().Command, d.container().Args = []string{cmp.Or(d.program, protocol.Program), string(verb), literal(dir)}, nil
}

// grant gives the worker the credentials and directories that its transfers
// need. An allowed directory that no mount reaches comes from the node: left
// unmounted, outputs would vanish with the container.
func (p *planner) grant(d *draft, t transfers, reads, writes access) {
	main := d.container()
	for i, e := range t.Endpoints {
		if needed := slices.Contains(reads.endpoints, i) || slices.Contains(writes.endpoints, i); needed || reads.anyStore && e.Kind != tes.SchemeDRS {
			t.grantEndpoint(d, i, needed)
		}
	}
	for i, dir := range distinct(reads.dirs, writes.dirs) {
		if slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return paths.Overlap(m.MountPath, dir) }) {
			continue
		}
		name := fmt.Sprintf("stowage-files-%d", i)
		d.pod().Volumes = append(d.pod().Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectory)},
		}})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir, ReadOnly: !slices.Contains(writes.dirs, dir)})
	}
	p.checkOutputsKept(main.VolumeMounts, writes.dirs)
	if t.Cache != nil && (p.Operation != nil || reads.remote || writes.remote) {
		p.mountCache(d)
	}
}

// checkOutputsKept refuses a file output that none of the worker's mounts would keep.
func (p *planner) checkOutputsKept(mounted []corev1.VolumeMount, allowed []string) {
	for i, out := range p.Task.Outputs {
		location, err := tes.ParseLocation(out.Destination())
		if err != nil || location.Scheme != tes.SchemeFile || !mounts.Covers(allowed, location.Path) {
			continue
		}
		if !slices.ContainsFunc(mounted, func(m corev1.VolumeMount) bool { return !m.ReadOnly && paths.Within(m.MountPath, location.Path) }) {
			p.faults.Add(fault.Path("outputs").Index(i).Field("url"), "%q is on no writable mount of the worker", out.URL)
		}
	}
}
