package plan

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file plans a task that is one of Stowage's own operations. That has one Job, and no storage of its own.

const filledVolume = "stowage-volume"

// operationTask returns the task that needs what an operation does. Its executor only makes it valid, and never runs.
func operationTask(task tes.Task, operation api.Operation) (tes.Task, fault.List) {
	var faults fault.List
	switch count := len(operation.URLs); {
	case !slices.Contains([]api.OperationKind{api.ListCache, api.WarmCache, api.DropCache, api.FillVolume}, operation.Kind):
		faults.Add("kind", "%q is unknown", operation.Kind)
	case count == 0 && operation.Kind != api.ListCache, count > 1 && operation.Kind == api.FillVolume:
		faults.Add("urls", "holds %d URLs, which %s cannot take", count, operation.Kind)
	}
	task = tes.Task{Name: task.Name, Resources: task.Resources, Executors: []tes.Executor{{Image: "none", Command: []string{"none"}}}}
	for i, url := range operation.URLs {
		if location, err := tes.ParseLocation(url); err != nil {
			faults.Add(fault.Path("urls").Index(i), "%q %v", url, err)
		} else if location.Scheme == tes.SchemeSnapshot {
			faults.Add(fault.Path("urls").Index(i), "%q is a snapshot, which is cloned and never fetched", url)
		} else if operation.Kind == api.WarmCache || operation.Kind == api.FillVolume {
			task.Inputs = append(task.Inputs, tes.Input{URL: url, Path: fmt.Sprint("/operation/", i)})
		}
	}
	return task, faults
}

// dropWorkspace leaves an operation only the existing claims through which the worker reaches files.
func (p *planner) dropWorkspace(t transfers) {
	storage := &p.plan.Storage
	storage.Volumes = slices.DeleteFunc(storage.Volumes, func(v payload.Volume) bool {
		return v.Owned || !slices.ContainsFunc(storage.WorkerMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
	})
	storage.WorkerMounts = slices.DeleteFunc(storage.WorkerMounts, func(m corev1.VolumeMount) bool {
		_, kept := p.volume(m.Name)
		if !kept {
			p.doWithout(path.Clean(m.MountPath), t)
		}
		return !kept
	})
	if p.Operation.Kind == api.FillVolume {
		storage.Volumes = append(storage.Volumes, payload.Volume{Name: filledVolume, Claim: p.Operation.Claim})
		if p.Operation.Namespace != p.JobsNamespace {
			p.faults.Add("namespace", "is %q, and only a volume in %q, where the profile's tasks run, can be filled", p.Operation.Namespace, p.JobsNamespace)
		}
	}
	storage.Workspace, storage.NoWorkspace, storage.RemoveDir, storage.Retention = "", true, false, payload.Retention{}
	p.plan.PersistentVolumes, p.plan.Claims, p.plan.Datasets = nil, nil, nil
	p.plan.Checkpoints, p.plan.Recovers, p.plan.MoreMemory = false, false, nil
}

// doWithout reads through the S3 API what a mount would have served. A file URL has no other way.
func (p *planner) doWithout(mountPath string, t transfers) {
	for i, e := range t.Endpoints {
		if e.Read != nil && e.Read.MountPath == mountPath {
			t.Endpoints[i].Read = nil
		}
	}
	if slices.ContainsFunc(t.inputs.dirs, func(dir string) bool { return paths.Overlap(dir, mountPath) }) {
		p.faults.Add("urls", "cannot name a file at %q, since only a task gets the claim that is mounted there", mountPath)
	}
}

func (p *planner) layOutOperation(d *draft, t transfers) {
	switch {
	case p.Operation.Kind == api.FillVolume:
		d.container().VolumeMounts = append(d.container().VolumeMounts, corev1.VolumeMount{Name: filledVolume, MountPath: p.taskDir()})
	case t.Cache == nil:
		p.faults.Add("Cache", "is off for this profile; name a claim or a StorageClass for it")
	}
	p.grant(d, t, t.inputs, access{})
	p.makeAnchor(d, t, protocol.Verb(p.Operation.Kind))
	p.plan.Jobs = []payload.Job{d.finish(payload.StepStage, 0)}
}
