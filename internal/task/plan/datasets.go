package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

const (
	defaultExpiry = 72 * time.Hour
	maxClones     = 16
)

// clone is a snapshot that executors see, writable, at a path.
type clone struct {
	volume, path string
	field        fault.Path
}

func (p *planner) planRetention() {
	at, retention := kubernetesPath.Field("Retention"), p.policy.Kubernetes.Retention
	if retention.Expiry.Duration < 0 {
		p.faults.Add(at.Field("Expiry"), "must not be negative")
	}
	switch kind := cmp.Or(payload.RetentionPolicy(retention.Policy), payload.RetentionKeepUnsaved); kind {
	case payload.RetentionDelete:
	case payload.RetentionKeepUnsaved, payload.RetentionKeep, payload.RetentionKeepOnFailure:
		p.plan.Storage.Retention = payload.Retention{Policy: kind, Expiry: cmp.Or(retention.Expiry.Duration, defaultExpiry)}
	default:
		p.faults.Add(at.Field("Policy"), "%q must be %s, %s, %s or %s",
			kind, payload.RetentionDelete, payload.RetentionKeepUnsaved, payload.RetentionKeepOnFailure, payload.RetentionKeep)
	}
}

// planClones comes before the other datasets, which are placed where the
// clones can be reached: a clone cannot leave its snapshot's pool.
func (p *planner) planClones() {
	allowed := p.configuredStorage().AllowedSnapshots
	for i, pattern := range allowed {
		if _, err := path.Match(pattern, ""); err != nil {
			p.faults.Add(storagePath.Field("AllowedSnapshots").Index(i), "%q must be a name, or a pattern such as \"genome-*\"", pattern)
		}
	}
	for i, in := range p.Task.Inputs {
		name, at := in.Snapshot(), fault.Path("inputs").Index(i)
		if name == "" || slices.ContainsFunc(p.clones, func(c clone) bool { return c.path == path.Clean(in.Path) }) {
			continue
		}
		if !slices.ContainsFunc(allowed, func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }) {
			p.faults.Add(at.Field("url"), "the snapshot %q is not allowed: Kubernetes.Storage.AllowedSnapshots is %q", name, allowed)
		}
		added := clone{volume: fmt.Sprintf("snapshot-%d", len(p.clones)), path: path.Clean(in.Path), field: at.Field("path")}
		p.checkClone(added)
		if p.clones = append(p.clones, added); len(p.clones) > maxClones {
			return
		}
		p.addDataset(at, added.volume, api.VolumeRequest{Spec: v1alpha1.VolumeSpec{Source: &v1alpha1.VolumeSource{Snapshot: name}, WriteLimit: new(p.amounts.disk)}})
	}
}

func (p *planner) checkClone(added clone) {
	p.checkPath(added.field, added.path)
	if len(p.clones) == maxClones {
		p.faults.Add(added.field, "is one snapshot too many: the limit is %d", maxClones)
	}
	for _, other := range p.clones {
		if paths.Overlap(other.path, added.path) {
			p.faults.Add(added.field, "%q overlaps the snapshot at %s, %q", added.path, other.field, other.path)
		}
	}
	for _, use := range p.uses {
		if (use.Role == tes.RoleVolume || use.Role == tes.RoleInput) && paths.Within(use.Path, added.path) {
			p.faults.Add(use.Field, "%q would hide the snapshot at %q", use.Path, added.path)
		}
	}
}

func (p *planner) planDatasets(datasets []storageconfig.Dataset) {
	for i, dataset := range datasets {
		at := storagePath.Field("Datasets").Index(i)
		p.checkName(at.Field("Name"), dataset.Name, validation.IsDNS1123Label)
		p.checkName(at.Field("StorageClass"), dataset.StorageClass, validation.IsDNS1123Subdomain)
		p.addDataset(at.Field("Name"), dataset.Name, api.VolumeRequest{Class: dataset.StorageClass, Spec: v1alpha1.VolumeSpec{Size: p.amounts.disk}})
	}
}

func (p *planner) addDataset(at fault.Path, volume string, request api.VolumeRequest) {
	name := fmt.Sprintf("%s-%s", p.ID, volume)
	owner := payload.Owner{TaskID: p.ID, Installation: p.Installation}
	request.Ref, request.Maker, request.Patient = v1alpha1.Ref{Namespace: p.JobsNamespace, Name: name}, owner.Maker(), true
	request.Labels = map[string]string{api.LabelTaskID: string(p.ID), api.LabelInstallation: p.Installation}
	if domain := p.policy.Kubernetes.NodeSelector[api.LabelNetworkDomain]; domain != "" {
		request.Spec.NetworkDomains = []v1alpha1.Domain{v1alpha1.Domain(domain)}
	}
	if p.Resume != nil {
		snapshot, found := p.Resume.Snapshots[volume]
		if !found {
			p.faults.Add(at, "the task to rerun had no dataset %q; its storage is no longer configured as it was", volume)
		}
		request.Spec.Source = &v1alpha1.VolumeSource{Snapshot: snapshot}
	}
	p.addVolume(at, payload.Volume{Name: volume, Claim: name, Owned: true, PersistentVolume: name, Dataset: name})
	p.plan.Datasets = append(p.plan.Datasets, newDataset(request))
}

// newDataset gives a volume a PV and a claim of its own name.
func newDataset(request api.VolumeRequest) payload.Dataset {
	name, namespace := request.Ref.Name, request.Ref.Namespace
	return payload.Dataset{
		Request: request,
		PersistentVolume: corev1.PersistentVolume{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: request.Labels, Annotations: map[string]string{api.AnnotationClaim: namespace + "/" + name}},
			Spec:       corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}},
		},
		Claim: corev1.PersistentVolumeClaim{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: request.Labels},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name, StorageClassName: new("")},
		},
	}
}

// Replacements returns the datasets that a task needs in order to start over,
// by the claim that each replaces. From a checkpoint those are clones of its
// snapshots. Without one, only the clones that are inputs are made again.
func Replacements(plan payload.Plan, from *api.Checkpoint, round int) (datasets []payload.Dataset, claims map[string]string) {
	claims = map[string]string{}
	for _, dataset := range plan.Datasets {
		request := dataset.Request
		if from != nil {
			volume := slices.IndexFunc(plan.Storage.Volumes, func(v payload.Volume) bool { return v.Dataset == request.Ref.Name })
			request.Spec.Source = &v1alpha1.VolumeSource{Snapshot: from.Snapshots[plan.Storage.Volumes[volume].Name]}
		}
		if request.Spec.Source != nil {
			request.Ref.Name = fmt.Sprintf("%s-r%d", request.Ref.Name, round)
			datasets, claims[dataset.Claim.Name] = append(datasets, newDataset(request)), request.Ref.Name
		}
	}
	return datasets, claims
}

// planCheckpoints asks for snapshots between executors where a rerun could use them.
func (p *planner) planCheckpoints() {
	workspace, _ := p.plan.Storage.WorkspaceVolume()
	p.plan.Checkpoints = workspace.Dataset != "" && p.plan.Storage.Retention.Keeps(tes.ExecutorError, false)
	if p.Resume != nil && workspace.Dataset == "" {
		p.faults.Add(storagePath.Field("WorkspaceVolume"), "must be a dataset for a task to be rerun; its storage is no longer configured as it was")
	}
}

// mountClones gives an executor its clones, and returns their paths. To the
// step program a clone is like a directory that the image fills. The worker
// never mounts one, so nothing in it can pose as the worker's own files.
func (p *planner) mountClones(d *draft) (mounted []corev1.VolumeMount, reserved []string) {
	for _, c := range p.clones {
		volume, _ := p.volume(c.volume)
		mounted = append(mounted, corev1.VolumeMount{Name: p.attach(d, volume), MountPath: c.path})
		reserved = append(reserved, c.path)
	}
	return mounted, reserved
}

// Bind completes a dataset's PV and claim from the volume that was made for it.
func Bind(dataset payload.Dataset, volume *v1alpha1.Volume) (corev1.PersistentVolume, corev1.PersistentVolumeClaim) {
	pv, claim := dataset.PersistentVolume, dataset.Claim
	pv.Spec = api.PersistentVolumeSpec(volume)
	pv.Spec.ClaimRef = dataset.PersistentVolume.Spec.ClaimRef
	claim.Spec.AccessModes, claim.Spec.Resources.Requests = pv.Spec.AccessModes, pv.Spec.Capacity
	return pv, claim
}
