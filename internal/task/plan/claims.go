package plan

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/payload"
)

// claimTemplate is a rendered claim, with the name of the volume that it makes.
type claimTemplate struct {
	corev1.PersistentVolumeClaim
	at     fault.Path
	volume string
	// valid is unset when rendering failed, and only the volume's name is known.
	valid bool
}

type volumeTemplate struct {
	corev1.PersistentVolume
	at fault.Path
}

func (p *planner) nativeClaim(at fault.Path, raw json.RawMessage) claimTemplate {
	var written struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
	}
	// The name is judged before rendering. renderValues reports a wrong shape.
	_ = json.Unmarshal(raw, &written)
	claim := claimTemplate{at: at, volume: written.Metadata.Name}
	if len(validation.IsDNS1123Label(claim.volume)) > 0 {
		p.faults.Add(at.Field("metadata.name"),
			`%q must be a static DNS label such as "workspace"; the claim is named <taskID>-<name> for you`, claim.volume)
	}
	claim.valid = renderValues(p, at, raw, p.storageVariables(), &claim.PersistentVolumeClaim)
	claim.Name = fmt.Sprintf("%s-%s", p.ID, claim.volume)
	return claim
}

// addTemplates checks the rendered claims and PVs, pairs them, and adds them to the plan.
func (p *planner) addTemplates(claims []claimTemplate, volumes []volumeTemplate) {
	for i := range volumes {
		volume := &volumes[i]
		p.checkVolume(volume)
		if slices.ContainsFunc(volumes[:i], func(other volumeTemplate) bool { return other.Name == volume.Name }) {
			p.faults.Add(volume.at.Field("metadata.name"), "%q is the name of another PV template", volume.Name)
		}
		p.link(volume, claims)
		p.plan.PersistentVolumes = append(p.plan.PersistentVolumes, volume.PersistentVolume)
	}
	for _, claim := range claims {
		volume := payload.Volume{Name: claim.volume, Claim: claim.Name, Owned: true}
		if claim.valid {
			p.checkClaim(&claim)
			if slices.ContainsFunc(volumes, func(v volumeTemplate) bool { return v.Name == claim.Spec.VolumeName }) {
				volume.PersistentVolume = claim.Spec.VolumeName
			} else if volume.StorageClass = claim.Spec.StorageClassName; claim.Spec.VolumeName != "" || claim.Spec.Selector != nil {
				volume.StorageClass = new("")
			}
		}
		p.addVolume(claim.at.Field("metadata.name"), volume)
		p.plan.Claims = append(p.plan.Claims, claim.PersistentVolumeClaim)
	}
}

func (p *planner) checkClaim(claim *claimTemplate) {
	p.adopt(claim.at, &claim.TypeMeta, &claim.ObjectMeta, metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, p.JobsNamespace)
	claim.Status = corev1.PersistentVolumeClaimStatus{}
	spec := claim.at.Field("spec")
	p.checkAccess(spec, claim.Spec.AccessModes, claim.Spec.VolumeMode)
	p.roundStorage(spec.Field("resources.requests.storage"), claim.Spec.Resources.Requests)
	if claim.volume != p.plan.Storage.Workspace {
		return
	}
	if problem := WorkspaceProblem(claim.Spec); problem != "" {
		p.faults.Add(spec.Field("accessModes"), "%s", problem)
	}
}

// WorkspaceProblem says why a claim's access modes cannot serve a workspace, or "".
func WorkspaceProblem(spec corev1.PersistentVolumeClaimSpec) string {
	switch {
	case slices.Contains(spec.AccessModes, corev1.ReadWriteOncePod):
		return "ReadWriteOncePod cannot serve both the worker's and the executors' Pods; use ReadWriteOnce or ReadWriteMany"
	case slices.Equal(spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}):
		return "ReadOnlyMany cannot hold a workspace; use ReadWriteOnce or ReadWriteMany"
	}
	return ""
}

func (p *planner) checkVolume(volume *volumeTemplate) {
	p.adopt(volume.at, &volume.TypeMeta, &volume.ObjectMeta, metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"}, "")
	volume.Status = corev1.PersistentVolumeStatus{}
	p.checkPerTaskName(volume.at, volume.Name)
	spec := volume.at.Field("spec")
	p.checkAccess(spec, volume.Spec.AccessModes, volume.Spec.VolumeMode)
	p.roundStorage(spec.Field("capacity.storage"), volume.Spec.Capacity)
	sources := 0
	for _, source := range reflect.ValueOf(volume.Spec.PersistentVolumeSource).Fields() {
		if !source.IsNil() {
			sources++
		}
	}
	if sources != 1 {
		p.faults.Add(spec, "must have exactly one volume source, such as csi, nfs or hostPath, and has %d", sources)
	}
}

func (p *planner) checkPerTaskName(at fault.Path, name string) {
	at = at.Field("metadata.name")
	if !strings.Contains(name, string(p.ID)) {
		p.faults.Add(at, "%q must include {{.TaskId}}, so that each task gets its own", name)
		return
	}
	p.checkName(at, name, validation.IsDNS1123Subdomain)
}

func (p *planner) checkAccess(spec fault.Path, modes []corev1.PersistentVolumeAccessMode, mode *corev1.PersistentVolumeMode) {
	known := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadWriteMany, corev1.ReadOnlyMany, corev1.ReadWriteOncePod}
	if len(modes) == 0 {
		p.faults.Add(spec.Field("accessModes"), "is required; for example, [ReadWriteOnce]")
	}
	for i, access := range modes {
		if !slices.Contains(known, access) {
			p.faults.Add(spec.Field("accessModes").Index(i), "%q must be one of %q", access, known)
		}
	}
	if mode != nil && *mode != corev1.PersistentVolumeFilesystem {
		p.faults.Add(spec.Field("volumeMode"), "%q cannot be mounted as a directory; leave it out or use Filesystem", *mode)
	}
}

func (p *planner) roundStorage(at fault.Path, list corev1.ResourceList) {
	size := list[corev1.ResourceStorage]
	if size.Sign() <= 0 {
		p.faults.Add(at, `must be a size above zero, such as "{{.DiskGb}}Gi"`)
		return
	}
	size.RoundUp(0)
	list[corev1.ResourceStorage] = size
}

// link reserves a PV for the one claim that names it.
func (p *planner) link(volume *volumeTemplate, claims []claimTemplate) {
	if slices.ContainsFunc(claims, func(claim claimTemplate) bool { return !claim.valid }) {
		return // The claim that names it may be the one that did not render.
	}
	linked := slices.DeleteFunc(slices.Clone(claims), func(claim claimTemplate) bool { return claim.Spec.VolumeName != volume.Name })
	if len(linked) != 1 {
		p.faults.Add(volume.at.Field("metadata.name"),
			"%q must be the spec.volumeName of exactly one claim template, and is that of %d", volume.Name, len(linked))
		return
	}
	want := corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: p.JobsNamespace, Name: linked[0].Name}
	if got := volume.Spec.ClaimRef; got != nil {
		agrees := func(got, want string) bool { return got == "" || got == want }
		if !agrees(got.Name, want.Name) || !agrees(got.Namespace, want.Namespace) || !agrees(got.Kind, want.Kind) ||
			!agrees(got.APIVersion, want.APIVersion) || got.UID != "" || got.ResourceVersion != "" {
			p.faults.Add(volume.at.Field("spec.claimRef"),
				"conflicts with the generated claim %s/%s; leave it out and it is filled in for you", want.Namespace, want.Name)
		}
	}
	volume.Spec.ClaimRef = &want
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, api.AnnotationClaim, want.Namespace+"/"+want.Name)
}
