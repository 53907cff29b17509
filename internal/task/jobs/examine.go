package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// need is some verbs on a resource.
type need struct {
	authorizationv1.ResourceAttributes
	verbs string
}

// What this package does. The chart's roles grant the same.
var (
	namespaceNeeds = []need{
		{authorizationv1.ResourceAttributes{Group: "batch", Resource: "jobs"}, "create get list watch patch delete"},
		{authorizationv1.ResourceAttributes{Resource: "persistentvolumeclaims"}, "create get list watch patch delete"},
		{authorizationv1.ResourceAttributes{Resource: "pods"}, "get list watch delete"},
		{authorizationv1.ResourceAttributes{Resource: "pods", Subresource: "log"}, "get"},
		{authorizationv1.ResourceAttributes{Resource: "events"}, "list watch"},
	}
	volumeNeeds = []need{{authorizationv1.ResourceAttributes{Resource: "persistentvolumes"}, "create get list delete"}}
)

// Examine checks the rights, the existing claims and the worker images that
// the plans depend on, each once however many plans share it.
func (c *Cluster) Examine(ctx context.Context, plans []payload.Plan) api.Examination {
	var findings []api.Finding
	done, classes := map[string]bool{}, map[string]bool{}
	once := func(subject string, check func() api.Finding) {
		if !done[subject] {
			done[subject], findings = true, append(findings, check())
		}
	}
	for _, p := range plans {
		namespace := p.Storage.Namespace
		once("rights in "+namespace, func() api.Finding {
			return c.examineRights(ctx, namespace, namespaceNeeds, "in the namespace "+namespace, "add "+namespace+" to the chart's rbac.jobsNamespaces")
		})
		if len(p.PersistentVolumes) > 0 {
			once("rights to PVs", func() api.Finding {
				return c.examineRights(ctx, "", volumeNeeds, "for PersistentVolumes", "set the chart's rbac.persistentVolumes to true")
			})
		}
		for _, volume := range p.Storage.Volumes {
			if !volume.Owned {
				once("claim "+namespace+"/"+volume.Claim, func() api.Finding { return c.examineClaim(ctx, p.Storage, volume) })
			}
		}
		for _, claim := range p.Claims {
			// An empty name asks for no class at all, and none for the default.
			if class := claim.Spec.StorageClassName; claim.Spec.VolumeName == "" && (class == nil || *class != "") {
				classes[ptr.Deref(class, "")] = true
			}
		}
		trial := trialJob(p.Jobs[0])
		once("image "+namespace+" "+trial.Spec.Template.Spec.Containers[0].Image, func() api.Finding { return c.examineImage(ctx, trial) })
	}
	return api.Examination{Findings: findings, StorageClasses: slices.Sorted(maps.Keys(classes))}
}

func (c *Cluster) examineRights(ctx context.Context, namespace string, needs []need, where, remedy string) api.Finding {
	const check = "permissions"
	var lacking []string
	for _, n := range needs {
		var denied []string
		for verb := range strings.FieldsSeq(n.verbs) {
			n.Namespace, n.Verb = namespace, verb
			if allowed, err := c.Can(ctx, n.ResourceAttributes); err != nil {
				return api.Finding{Check: check, Verdict: api.VerdictFailed, Detail: fmt.Sprintf("the cluster pool cannot ask for its rights: %v", err),
					Remedy: "let it reach the API server, and create selfsubjectaccessreviews"}
			} else if !allowed {
				denied = append(denied, verb)
			}
		}
		if len(denied) > 0 {
			lacking = append(lacking, strings.Join(denied, ", ")+" "+strings.TrimSuffix(n.Resource+"/"+n.Subresource, "/"))
		}
	}
	if len(lacking) > 0 {
		return api.Finding{Check: check, Verdict: api.VerdictFailed,
			Detail: fmt.Sprintf("the cluster pool lacks rights %s: %s", where, strings.Join(lacking, "; ")),
			Remedy: remedy + ", or grant those rights to its account"}
	}
	return api.Finding{Check: check, Verdict: api.VerdictOK, Detail: "the cluster pool has its rights " + where}
}

func (c *Cluster) examineClaim(ctx context.Context, storage payload.StoragePlan, volume payload.Volume) api.Finding {
	const check = "claim"
	if err := c.checkExistingClaim(ctx, storage, volume); err != nil {
		return api.Finding{Check: check, Verdict: api.VerdictFailed, Detail: err.Error(),
			Remedy: "provide a usable claim of that name, or name another in Kubernetes.Storage.volumes"}
	}
	return api.Finding{Check: check, Verdict: api.VerdictOK, Detail: storage.Namespace + "/" + volume.Claim + " exists"}
}
