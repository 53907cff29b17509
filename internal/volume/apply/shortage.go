package apply

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

const (
	// repeatShortage is how often a claim is told the same again, since Events expire.
	repeatShortage = 10 * time.Minute
	// maxShortageBytes leaves the most hopeful pools in the message.
	maxShortageBytes = 2048
)

// shortage is why no domain has room for a claim.
type shortage struct {
	claim   v1alpha1.Ref
	message string
}

// attendToClaims serves the WaitForFirstConsumer claims that fit nowhere. The scheduler
// gives those no node, so no driver starts that could say why they wait.
func (p *Capacity) attendToClaims(ctx context.Context, nodes []v1alpha1.StorageNode) error {
	var failures []error
	said := map[shortage]time.Time{}
	for _, claim := range p.cluster.caches.claims.List() {
		class := p.classes.Get("", ptr.Deref(claim.Spec.StorageClassName, ""))
		if !awaitsScheduler(claim, class) {
			continue
		}
		spec, refusal := withClass(specOf(claim), class)
		if refusal == nil {
			_, refusal = placement.Choose(nodes, requestFor(spec))
		}
		switch {
		case refusal == nil:
		case plan.NotedID(claim) != "":
			failures = append(failures, p.cluster.provisionWithoutNode(ctx, claim))
		default:
			failures = append(failures, p.say(ctx, shortage{v1alpha1.RefTo(claim), clip.To(refusal.Error(), maxShortageBytes)}, said))
		}
	}
	p.said = said
	return errors.Join(failures...)
}

// say puts a shortage in an Event unless it has done so lately, and notes the time in said.
func (p *Capacity) say(ctx context.Context, s shortage, said map[shortage]time.Time) error {
	if last := p.said[s]; time.Since(last) < repeatShortage {
		said[s] = last
		return nil
	}
	err := p.cluster.ShowStall(ctx, payload.Stall{Kind: payload.SubjectClaim, Ref: s.claim, Message: s.message})
	if err == nil {
		said[s] = time.Now()
	}
	return err
}

// awaitsScheduler reports whether a claim is to get a ZFS volume once it has a node. class may be nil.
func awaitsScheduler(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) bool {
	return class != nil && class.Provisioner == api.Driver && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer &&
		claim.Spec.VolumeName == "" && claim.Annotations[annotationSelectedNode] == "" && !plan.Unprovisioned(claim) && !records.Deleting(claim)
}

// provisionWithoutNode hands a restored claim to its driver. Its dataset exists, so it needs no room, and has no pool to choose.
func (c *Cluster) provisionWithoutNode(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	_, err := records.Patch(ctx, c.claims(claim.Namespace), v1alpha1.RefTo(claim), func(*corev1.PersistentVolumeClaim) k8s.Fields {
		return k8s.Fields{"metadata": k8s.Fields{"annotations": k8s.Fields{plan.AnnotationProvisioner: api.Driver}}}
	})
	return records.IgnoreNotFound(err)
}
