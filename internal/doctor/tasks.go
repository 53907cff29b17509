package doctor

import (
	"context"
	"errors"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/jobs"
	"github.com/stowage-dev/stowage/internal/task/kueue"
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
		{authorizationv1.ResourceAttributes{Resource: "limitranges"}, "list"},
		{authorizationv1.ResourceAttributes{Resource: "resourcequotas"}, "list"},
		{authorizationv1.ResourceAttributes{Resource: "namespaces"}, "get"},
	}
	queueNeeds = []need{
		{authorizationv1.ResourceAttributes{Group: "batch", Resource: "jobs", Subresource: "status"}, "patch"},
		{authorizationv1.ResourceAttributes{Group: kueue.Group, Resource: "localqueues"}, "get"},
		{authorizationv1.ResourceAttributes{Group: kueue.Group, Resource: "workloads"}, "list"},
	}
	volumeNeeds = []need{{authorizationv1.ResourceAttributes{Resource: "persistentvolumes"}, "create get list delete"}}
)

// ExamineTasks checks the rights, the existing claims and the worker images that
// the plans depend on, each once however many plans share it. No task should reach the private addresses.
func ExamineTasks(ctx context.Context, c *jobs.Cluster, plans []payload.Plan, private []string) api.Examination {
	var found findings
	done, classes := sets.New[string](), sets.New[string]()
	once := func(subject string, check func()) {
		if !done.Has(subject) {
			done.Insert(subject)
			check()
		}
	}
	for _, p := range plans {
		namespace := p.Storage.Namespace
		once("rights in "+namespace, func() {
			found.examineRights(ctx, c, namespace, namespaceNeeds, "in the namespace "+namespace, "add "+namespace+" to the chart's rbac.jobsNamespaces")
			if queues, _ := c.Kueue(ctx); queues != nil { // The check above reports an API server that does not answer.
				found.examineRights(ctx, c, namespace, queueNeeds, "for Kueue in the namespace "+namespace, "upgrade the chart with rbac.kueue set to true")
			}
		})
		if len(p.PersistentVolumes) > 0 {
			once("rights to PVs", func() {
				found.examineRights(ctx, c, "", volumeNeeds, "for PersistentVolumes", "set the chart's rbac.persistentVolumes to true")
			})
		}
		for _, volume := range p.Storage.Volumes {
			if !volume.Owned {
				once("claim "+namespace+"/"+volume.Claim, func() { found.examineClaim(ctx, c, p.Storage, volume) })
			}
		}
		for _, claim := range p.Claims {
			// An empty name asks for no class at all, and none for the default.
			if class := claim.Spec.StorageClassName; claim.Spec.VolumeName == "" && (class == nil || *class != "") {
				classes.Insert(ptr.Deref(class, ""))
			}
		}
		trial := jobs.TrialJob(&p.Jobs[0].Object)
		once("image "+namespace+" "+trial.Spec.Template.Spec.Containers[0].Image, func() { found.examineImage(ctx, c, trial, private) })
	}
	return api.Examination{Findings: found, StorageClasses: sets.List(classes)}
}

func (f *findings) examineRights(ctx context.Context, c *jobs.Cluster, namespace string, needs []need, where, remedy string) {
	const check = "permissions"
	var lacking []string
	for _, n := range needs {
		var denied []string
		for verb := range strings.FieldsSeq(n.verbs) {
			n.Namespace, n.Verb = namespace, verb
			if allowed, err := c.Can(ctx, n.ResourceAttributes); err != nil {
				f.fail(check, "let it reach the API server, and create selfsubjectaccessreviews", "the cluster pool cannot ask for its rights: %v", err)
				return
			} else if !allowed {
				denied = append(denied, verb)
			}
		}
		if len(denied) > 0 {
			lacking = append(lacking, strings.Join(denied, ", ")+" "+strings.TrimSuffix(n.Resource+"/"+n.Subresource, "/"))
		}
	}
	if len(lacking) > 0 {
		f.fail(check, remedy+", or grant those rights to its account", "the cluster pool lacks rights %s: %s", where, strings.Join(lacking, "; "))
	} else {
		f.pass(check, "the cluster pool has its rights %s", where)
	}
}

func (f *findings) examineClaim(ctx context.Context, c *jobs.Cluster, storage payload.StoragePlan, volume payload.Volume) {
	const check = "claim"
	if err := c.CheckExistingClaim(ctx, storage, volume); err != nil {
		f.fail(check, "provide a usable claim of that name, or name another in Kubernetes.Storage.volumes", "%v", err)
	} else {
		f.pass(check, "%s/%s exists", storage.Namespace, volume.Claim)
	}
}

func (f *findings) examineImage(ctx context.Context, c *jobs.Cluster, trial *batchv1.Job, private []string) {
	const check, notStarted = "image", "%s did not start in the namespace %s: %v"
	image := trial.Spec.Template.Spec.Containers[0].Image
	reached, err := c.RunTrial(ctx, trial, private)
	switch _, waiting := errors.AsType[*api.Wait](err); {
	case err == nil:
		f.pass(check, "%s starts in the namespace %s", image, trial.Namespace)
		f.examineNetwork(trial.Namespace, private, reached)
	case waiting:
		f.warn(check, "try again; a slow pull or a full cluster delays tasks, but does not fail them", notStarted, image, trial.Namespace, err)
	default:
		f.fail(check, "set Kubernetes.WorkerImage to Stowage's image where the nodes can pull it, and let the namespace admit the worker's Pod",
			notStarted, image, trial.Namespace, err)
	}
}
