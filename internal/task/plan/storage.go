package plan

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/strict"
)

const storagePath fault.Path = "Kubernetes.Storage"

const defaultWorkspace = "workspace"

// defaultStorage serves when nothing is configured: a claim from the cluster's
// default StorageClass.
func defaultStorage() *storageconfig.Storage {
	return &storageconfig.Storage{
		WorkspaceVolume: defaultWorkspace,
		VolumeClaimTemplates: []json.RawMessage{json.RawMessage(`{
			"metadata": {"name": "` + defaultWorkspace + `"},
			"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "{{.DiskGb}}Gi"}}}
		}`)},
	}
}

// configuredStorage is Kubernetes.Storage, and is zero where that is left out.
func (p *planner) configuredStorage() storageconfig.Storage {
	return ptr.Deref(p.policy.Kubernetes.Storage, storageconfig.Storage{})
}

// legacy reports whether the workspace comes from PVCTemplate and PVTemplate.
func (p *planner) legacy() bool {
	k := p.policy.Kubernetes
	return k.Storage == nil && (k.PVCTemplate != "" || k.PVTemplate != "")
}

// taskDir is where the worker mounts the task's directory.
func (p *planner) taskDir() string { return path.Join(p.plan.Storage.WorkDir, string(p.ID)) }

func (p *planner) planStorage() {
	if dir := p.policy.Worker.WorkDir; p.checkAbsolute("Worker.WorkDir", dir) &&
		slices.ContainsFunc(kernelDirs, func(kernel string) bool { return paths.Overlap(dir, kernel) }) {
		// The Job that wipes a task's directory mounts the volume here, and could never start.
		p.faults.Add("Worker.WorkDir", "a volume cannot be mounted at %q; choose a directory below / and outside %q", dir, kernelDirs)
	}
	p.plan.Storage = payload.StoragePlan{
		Version:      payload.PlanVersion,
		TaskID:       p.ID,
		Installation: p.Installation,
		Namespace:    p.JobsNamespace,
		WorkDir:      path.Clean(p.policy.Worker.WorkDir),
		Dir:          p.dir(),
	}
	p.planRetention()
	if p.Upload == nil {
		p.planClones()
	}
	if p.legacy() {
		p.planLegacyStorage()
	} else {
		p.planNativeStorage(cmp.Or(p.policy.Kubernetes.Storage, defaultStorage()))
	}
	if p.Upload != nil {
		p.borrowWorkspace()
		return
	}
	// Whether a StorageClass reclaims the files is known only at the release.
	workspace, _ := p.plan.Storage.WorkspaceVolume()
	p.plan.Storage.RemoveDir = !p.policy.Worker.LeaveWorkDir && workspace.Dataset == ""
	p.planCheckpoints()
}

// borrowWorkspace puts the claim of the task whose upload is being rerun in the
// place of this task's own workspace. That task goes on owning it.
func (p *planner) borrowWorkspace() {
	p.plan.Storage.Retention.Policy = payload.RetentionDelete
	if p.Upload.Namespace != p.JobsNamespace {
		p.faults.Add(kubernetesPath.Field("JobsNamespace"), "is %q, and the workspace to upload from is in %q", p.JobsNamespace, p.Upload.Namespace)
	}
	i := slices.IndexFunc(p.plan.Storage.Volumes, func(v payload.Volume) bool { return v.Name == p.plan.Storage.Workspace })
	if i < 0 {
		return // The workspace has a fault already.
	}
	own := p.plan.Storage.Volumes[i]
	p.plan.Storage.Volumes[i], p.unborrowed = payload.Volume{Name: own.Name, Claim: p.Upload.Claim}, own.Claim
	p.plan.Claims = slices.DeleteFunc(p.plan.Claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == own.Claim })
	p.plan.PersistentVolumes = slices.DeleteFunc(p.plan.PersistentVolumes, func(pv corev1.PersistentVolume) bool { return pv.Name == own.PersistentVolume })
	p.plan.Datasets = slices.DeleteFunc(p.plan.Datasets, func(dataset payload.Dataset) bool { return dataset.Claim.Name == own.Claim })
}

func (p *planner) planNativeStorage(storage *storageconfig.Storage) {
	p.plan.Storage.Workspace = storage.WorkspaceVolume
	var claims []claimTemplate
	for i, raw := range storage.VolumeClaimTemplates {
		claims = append(claims, p.nativeClaim(storagePath.Field("volumeClaimTemplates").Index(i), raw))
	}
	var volumes []volumeTemplate
	for i, raw := range storage.PersistentVolumeTemplates {
		volume := volumeTemplate{at: storagePath.Field("persistentVolumeTemplates").Index(i)}
		if renderValues(p, volume.at, raw, p.storageVariables(), &volume.PersistentVolume) {
			volumes = append(volumes, volume)
		}
	}
	p.addTemplates(claims, volumes)
	p.planDatasets(storage.Datasets)
	for i, volume := range storage.Volumes {
		p.addExistingClaim(storagePath.Field("volumes").Index(i), volume)
	}
	p.checkWorkspace()
	for i, mount := range storage.VolumeMounts {
		p.addWorkerMount(storagePath.Field("volumeMounts").Index(i), mount)
	}
}

func (p *planner) planLegacyStorage() {
	k := p.policy.Kubernetes
	p.plan.Storage.Workspace = defaultWorkspace
	claim := claimTemplate{at: kubernetesPath.Field("PVCTemplate"), volume: defaultWorkspace}
	if k.PVCTemplate == "" {
		p.faults.Add(claim.at, "is required beside PVTemplate: Pods reach a PV through a claim")
		return
	}
	claim.valid = renderDocument(p, claim.at, k.PVCTemplate, p.storageVariables(), &claim.PersistentVolumeClaim)
	if claim.valid {
		p.checkPerTaskName(claim.at, claim.Name)
	}
	var volumes []volumeTemplate
	volume := volumeTemplate{at: kubernetesPath.Field("PVTemplate")}
	if k.PVTemplate != "" && renderDocument(p, volume.at, k.PVTemplate, p.storageVariables(), &volume.PersistentVolume) {
		volumes = append(volumes, volume)
		if claim.Spec.VolumeName == "" {
			claim.Spec.VolumeName = volume.Name
		}
	}
	p.addTemplates([]claimTemplate{claim}, volumes)
}

func (p *planner) storageVariables() variables {
	var s3 storageconfig.GenericS3
	if len(p.policy.GenericS3) > 0 {
		s3 = p.policy.GenericS3[0]
	}
	return variables{
		"TaskId":    string(p.ID),
		"Namespace": p.JobsNamespace,
		"DiskGb":    inGigabytes(p.amounts.disk),
		"Bucket":    s3.Bucket,
		"Region":    s3.Region,
		"KmsKeyID":  s3.KmsKeyID,
	}
}

func (p *planner) volume(name string) (payload.Volume, bool) {
	i := slices.IndexFunc(p.plan.Storage.Volumes, func(v payload.Volume) bool { return v.Name == name })
	if i < 0 {
		return payload.Volume{}, false
	}
	return p.plan.Storage.Volumes[i], true
}

// requireVolume finds a configured volume, or says which there are.
func (p *planner) requireVolume(at fault.Path, name string) (payload.Volume, bool) {
	volume, found := p.volume(name)
	if !found {
		var known []string
		for _, v := range p.plan.Storage.Volumes {
			known = append(known, v.Name)
		}
		p.faults.Add(at, "%q must name an entry of volumes or volumeClaimTemplates, which are %q%s", name, known, strict.Suggest(name, known))
	}
	return volume, found
}

func (p *planner) addVolume(at fault.Path, volume payload.Volume) {
	if _, taken := p.volume(volume.Name); taken {
		p.faults.Add(at, "%q is the name of another volume or claim template; a template makes its own volume, so each name stands once", volume.Name)
		return
	}
	p.plan.Storage.Volumes = append(p.plan.Storage.Volumes, volume)
}

func (p *planner) addExistingClaim(at fault.Path, volume corev1.Volume) {
	p.checkName(at.Field("name"), volume.Name, validation.IsDNS1123Label)
	source := volume.PersistentVolumeClaim
	if source == nil || volume.VolumeSource != (corev1.VolumeSource{PersistentVolumeClaim: source}) {
		p.faults.Add(at, "must have persistentVolumeClaim as its only source; put other kinds of volume in a Job template")
		p.addVolume(at.Field("name"), payload.Volume{Name: volume.Name})
		return
	}
	claimAt := at.Field("persistentVolumeClaim").Field("claimName")
	if len(validation.IsDNS1123Subdomain(source.ClaimName)) > 0 {
		p.faults.Add(claimAt, "%q must be the literal name of an existing claim; use volumeClaimTemplates for a claim per task", source.ClaimName)
	}
	if slices.Contains(p.plan.Storage.Holdings().Claims, source.ClaimName) {
		p.faults.Add(claimAt, "%q is the name of a claim that is generated for the task; remove this entry and mount the template's volume", source.ClaimName)
	}
	p.addVolume(at.Field("name"), payload.Volume{Name: volume.Name, Claim: source.ClaimName, ReadOnly: source.ReadOnly})
}

func (p *planner) checkWorkspace() {
	at := storagePath.Field("WorkspaceVolume")
	if workspace, found := p.requireVolume(at, p.plan.Storage.Workspace); found && workspace.ReadOnly {
		p.faults.Add(at, "%q is read-only, and the workspace must be writable", workspace.Name)
	}
}

func (p *planner) addWorkerMount(at fault.Path, mount corev1.VolumeMount) {
	p.requireVolume(at.Field("name"), mount.Name)
	if mount.SubPath != "" && mount.SubPathExpr != "" {
		p.faults.Add(at, "must not set both subPath and subPathExpr")
	}
	for _, sub := range [][2]string{{"subPath", mount.SubPath}, {"subPathExpr", mount.SubPathExpr}} {
		if path.IsAbs(sub[1]) || climbs(sub[1]) {
			p.faults.Add(at.Field(sub[0]), `%q must be a relative path with no ".."`, sub[1])
		}
	}
	at = at.Field("mountPath")
	if p.checkAbsolute(at, mount.MountPath) {
		if paths.Overlap(mount.MountPath, p.taskDir()) {
			p.faults.Add(at, "%q overlaps the task's workspace under Worker.WorkDir, %q", mount.MountPath, p.plan.Storage.WorkDir)
		}
		for i, other := range p.plan.Storage.WorkerMounts {
			if paths.Overlap(mount.MountPath, other.MountPath) {
				p.faults.Add(at, "%q overlaps volumeMounts[%d] at %q", mount.MountPath, i, other.MountPath)
			}
		}
	}
	p.plan.Storage.WorkerMounts = append(p.plan.Storage.WorkerMounts, mount)
}
