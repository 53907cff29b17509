package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/jobs"
)

// need is some verbs on a resource.
type need struct {
	authorizationv1.ResourceAttributes
	verbs string
}

// What tasks need of the cluster pool. The chart's roles grant the same.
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

// ExamineTasks checks the rights, the existing claims and the worker images that
// the plans depend on, each once however many plans share it.
func ExamineTasks(ctx context.Context, c *jobs.Cluster, plans []payload.Plan) api.Examination {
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
			return examineRights(ctx, c, namespace, namespaceNeeds, "in the namespace "+namespace, "add "+namespace+" to the chart's rbac.jobsNamespaces")
		})
		if len(p.PersistentVolumes) > 0 {
			once("rights to PVs", func() api.Finding {
				return examineRights(ctx, c, "", volumeNeeds, "for PersistentVolumes", "set the chart's rbac.persistentVolumes to true")
			})
		}
		for _, volume := range p.Storage.Volumes {
			if !volume.Owned {
				once("claim "+namespace+"/"+volume.Claim, func() api.Finding { return examineClaim(ctx, c, p.Storage, volume) })
			}
		}
		for _, claim := range p.Claims {
			// An empty name asks for no class at all, and none for the default.
			if class := claim.Spec.StorageClassName; claim.Spec.VolumeName == "" && (class == nil || *class != "") {
				classes[ptr.Deref(class, "")] = true
			}
		}
		trial := jobs.TrialJob(p.Jobs[0])
		once("image "+namespace+" "+trial.Spec.Template.Spec.Containers[0].Image, func() api.Finding { return examineImage(ctx, c, trial) })
	}
	return api.Examination{Findings: findings, StorageClasses: slices.Sorted(maps.Keys(classes))}
}

func examineRights(ctx context.Context, c *jobs.Cluster, namespace string, needs []need, where, remedy string) api.Finding {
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

func examineClaim(ctx context.Context, c *jobs.Cluster, storage payload.StoragePlan, volume payload.Volume) api.Finding {
	const check = "claim"
	if err := c.CheckExistingClaim(ctx, storage, volume); err != nil {
		return api.Finding{Check: check, Verdict: api.VerdictFailed, Detail: err.Error(),
			Remedy: "provide a usable claim of that name, or name another in Kubernetes.Storage.volumes"}
	}
	return api.Finding{Check: check, Verdict: api.VerdictOK, Detail: storage.Namespace + "/" + volume.Claim + " exists"}
}

func examineImage(ctx context.Context, c *jobs.Cluster, trial *batchv1.Job) api.Finding {
	const check = "image"
	image, err := trial.Spec.Template.Spec.Containers[0].Image, c.RunTrial(ctx, trial)
	if err == nil {
		return api.Finding{Check: check, Verdict: api.VerdictOK, Detail: fmt.Sprintf("%s starts in the namespace %s", image, trial.Namespace)}
	}
	finding := api.Finding{Check: check, Verdict: api.VerdictFailed, Detail: fmt.Sprintf("%s did not start in the namespace %s: %v", image, trial.Namespace, err),
		Remedy: "set Kubernetes.WorkerImage to Stowage's image where the nodes can pull it, and let the namespace admit the worker's Pod"}
	if _, waiting := errors.AsType[*api.Wait](err); waiting {
		finding.Verdict, finding.Remedy = api.VerdictWarning, "try again; a slow pull or a full cluster delays tasks, but does not fail them"
	}
	return finding
}
