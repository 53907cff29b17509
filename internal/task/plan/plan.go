// Package plan turns a task and a storage document into the Kubernetes objects
// that will run it. It is pure: the same request always gives the same plan,
// or the same list of every fault in the task and the document.
package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/strict"
)

const (
	// A plan is one Temporal payload, and those fail at 2 MiB.
	maxPlanBytes = 1800 << 10
	// All the tails of a task share this, so that its status stays small.
	tailBudget = 256 << 10
)

// Request is what a plan is made from.
type Request struct {
	ID       api.TaskID
	Task     tes.Task
	Document storageconfig.Document
	// Resume or Upload is set for a rerun.
	Resume *api.Checkpoint
	Upload *api.PendingUpload
	// Archived stands for Task.Inputs in the Jobs of a large task. Operation is that of an api.Submission.
	Archived  *api.ArchivedInputs
	Operation *api.Operation
	Archive   Archive
	// Cache, Namespace, JobsNamespace and WorkerImage serve where the document names none.
	Cache         storageconfig.Cache
	Namespace     string
	JobsNamespace string
	WorkerImage   string
	Installation  string
	Limits        payload.Limits
	// AllowedNetworks are the private addresses that an HTTP input may name. None may name DeniedNetworks.
	AllowedNetworks, DeniedNetworks protocol.Networks
	// ExcludedNodes holds, for each group of nodes on which no task may run, the labels that they all have.
	ExcludedNodes []labels.Set
}

// dir names the task's directory in the workspace. A rerun has its first task's.
func (r Request) dir() string {
	switch {
	case r.Upload != nil:
		return r.Upload.Dir
	case r.Resume != nil:
		return r.Resume.Dir
	}
	return string(r.ID)
}

// Build plans a task. Its error is a fault.List.
func Build(request Request) (payload.Plan, error) {
	var faults fault.List
	if request.Operation != nil {
		request.Task, faults = operationTask(request.Task, *request.Operation)
	}
	if request.Archived == nil && request.Task.Large() {
		request.Archived = &api.ArchivedInputs{} // The task has yet to be submitted.
	}
	if err := request.ID.Validate(); err != nil {
		faults.Add("id", "%v", err)
	}
	if dir := request.dir(); dir != string(request.ID) {
		if err := api.TaskID(dir).Validate(); err != nil {
			faults.Add("resume.dir", "%v", err)
		}
	}
	var invalid fault.List
	if errors.As(request.Task.Validate(), &invalid) {
		faults.Merge(invalid)
	}
	profile := request.Task.Resources.Parameter(tes.StorageProfile)
	effective, found := request.Document.Select(profile)
	if !found {
		known := slices.Sorted(maps.Keys(request.Document.Profiles))
		faults.Add(parameterPath(tes.StorageProfile), "%q is not one of the configured profiles %q%s",
			profile, known, strict.Suggest(profile, known))
	}
	if len(faults) > 0 {
		return payload.Plan{}, faults
	}
	p := newPlanner(request, effective)
	plan := p.build()
	if err := p.faults.Err(); err != nil {
		return payload.Plan{}, err
	}
	return plan, nil
}

// Check lists the faults of a document, by planning a sample task under its
// base policy and under each profile.
func Check(document storageconfig.Document, namespace string) fault.List {
	sample := Request{
		ID:           "sample-task-id",
		Document:     document,
		Task:         tes.Task{Executors: []tes.Executor{{Image: "sample", Command: []string{"true"}}}},
		Namespace:    cmp.Or(namespace, "default"),
		WorkerImage:  "sample",
		Installation: "sample",
	}
	check := func(effective storageconfig.Policy) fault.List {
		p := newPlanner(sample, effective)
		p.build()
		return p.faults
	}
	inherited := check(document.Policy)
	faults := slices.Clone(inherited)
	for _, name := range slices.Sorted(maps.Keys(document.Profiles)) {
		for _, f := range check(document.Profiles[name]) {
			if !slices.Contains(inherited, f) {
				faults.Add(fault.Path("Profiles").Field(name).Field(string(f.Path)), "%s", f.Message)
			}
		}
	}
	return faults
}

// Objects lists a plan's Kubernetes objects in the order of their creation.
func Objects(plan payload.Plan) []runtime.Object {
	objects := []runtime.Object{&plan.Jobs[0].Object}
	for _, dataset := range plan.Datasets {
		objects = append(objects, &v1alpha1.Volume{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Volume"},
			ObjectMeta: metav1.ObjectMeta{Name: dataset.Request.Ref.Name, Namespace: dataset.Request.Ref.Namespace, Labels: dataset.Request.Labels},
			Spec:       dataset.Request.Spec,
		}, &dataset.PersistentVolume, &dataset.Claim)
	}
	for i := range plan.PersistentVolumes {
		objects = append(objects, &plan.PersistentVolumes[i])
	}
	for i := range plan.Claims {
		objects = append(objects, &plan.Claims[i])
	}
	for i := 1; i < len(plan.Jobs); i++ {
		objects = append(objects, &plan.Jobs[i].Object)
	}
	if plan.Wipe != nil {
		objects = append(objects, &plan.Wipe.Object)
	}
	return objects
}

// JobsNamespace returns the namespace in which a policy runs tasks.
func JobsNamespace(p storageconfig.Policy, fallback string) string {
	return cmp.Or(p.Kubernetes.JobsNamespace, p.Kubernetes.Namespace, fallback)
}

// MakesPersistentVolumes reports whether any policy of a document gives tasks PVs of their own.
func MakesPersistentVolumes(document storageconfig.Document) bool {
	policies := append(slices.Collect(maps.Values(document.Profiles)), document.Policy)
	return slices.ContainsFunc(policies, func(p storageconfig.Policy) bool {
		if storage := p.Kubernetes.Storage; storage != nil {
			return len(storage.PersistentVolumeTemplates)+len(storage.Datasets)+len(storage.AllowedSnapshots) > 0
		}
		return p.Kubernetes.PVTemplate != ""
	})
}

// planner carries on after a fault, so that one run finds them all.
type planner struct {
	// Request has the policy's namespaces and WorkerImage, where that names them.
	Request
	policy storageconfig.Policy
	// usualNamespace is where tasks run unless their policy names another.
	usualNamespace string
	// unborrowed is the claim that a rerun of an upload would have had. A template may name it.
	unborrowed string

	uses        []tes.PathUse
	usualMounts []string
	// bytes is what the executors' objects take so far, and work what templates have done.
	bytes int
	work  work

	amounts amounts
	zones   []corev1.NodeSelectorTerm
	clones  []clone
	plan    payload.Plan
	faults  fault.List
}

func newPlanner(request Request, effective storageconfig.Policy) *planner {
	usualNamespace := cmp.Or(request.JobsNamespace, request.Namespace)
	request.JobsNamespace = JobsNamespace(effective, usualNamespace)
	request.Namespace = cmp.Or(effective.Kubernetes.Namespace, request.Namespace)
	request.WorkerImage = cmp.Or(effective.Kubernetes.WorkerImage, request.WorkerImage)
	return &planner{
		Request:        request,
		usualNamespace: usualNamespace,
		policy:         effective,
		uses:           request.Task.Paths(),
		plan:           payload.Plan{Limits: request.Limits, Recovers: true, SavesStatus: true, ChecksWithWorker: true, KeepsUnfinished: true},
	}
}

func (p *planner) build() payload.Plan {
	p.plan.TailBytes = min(p.policy.Worker.LogTailSize, tailBudget/(2*len(p.Task.Executors)))
	p.checkPlacement()
	p.checkPaths()
	p.planUsualMounts()
	p.amounts, p.zones = p.resolveAmounts(), p.resolveZones()
	p.planMoreMemory()
	p.planStorage()
	t := p.planTransfers()
	if p.Operation != nil {
		p.dropWorkspace(t)
	}
	p.planJobs(t)
	if encoded, err := json.Marshal(p.plan); err != nil {
		p.faults.Add("", "the plan cannot be encoded: %v", err)
	} else if len(encoded) > maxPlanBytes {
		p.faults.Add("", tooLarge, maxPlanBytes)
	}
	return p.plan
}

// addError records an error, if there is one, as a fault of the whole task.
func (p *planner) addError(err error) {
	if err != nil {
		p.faults.Add("", "%v", err)
	}
}

const tooLarge = "the task's Jobs pass the limit of %d bytes; use fewer executors or paths"

// fits counts an executor's object by its size in protobuf, which is below that
// in JSON. So a plan that is far too large is given up before it is all made.
func (p *planner) fits(bytes int) bool {
	if p.bytes += bytes; p.bytes > maxPlanBytes {
		p.faults.Add("", tooLarge, maxPlanBytes)
	}
	return p.bytes <= maxPlanBytes
}

func parameterPath(name tes.Parameter) fault.Path {
	return fault.Path(fmt.Sprintf("resources.backend_parameters.%s", name))
}
