package plan

import (
	"path"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file plans what people see of a task's executors: in the archive, and through kubectl.

const (
	// annotationDefaultContainer chooses the container of "kubectl logs".
	annotationDefaultContainer = "kubectl.kubernetes.io/default-container"
	// maxShownBytes bounds the command in a container's arguments.
	maxShownBytes = 2 << 10
)

// grantLogs returns nil unless the task's whole logs are to be kept. No result may wait for the archive, so the worker
// starts without its Secret, and never mounts its folder. Only the Job that saves logs at the release does that.
func (p *planner) grantLogs(d *draft, verb protocol.Verb) *protocol.Logs {
	root, err := tes.ParseLocation(p.Archive.URL)
	if err != nil || p.Archive.MaxLogBytes == 0 || verb != protocol.VerbStage && verb != protocol.VerbConduct {
		return nil
	}
	logs := &protocol.Logs{URL: p.Archive.URL, Claim: p.Archive.Claim}
	logs.Dir, logs.MaxBytes = path.Join("logs", p.JobsNamespace, string(p.ID)), p.Archive.MaxLogBytes
	if root.Scheme == tes.SchemeS3 {
		t := p.archiveBucket()
		if p.Archived == nil { // A large task's worker has the keys already.
			t.grantEndpoint(d, 0, false)
		}
		logs.Endpoint, logs.Live = &t.Endpoints[0], verb == protocol.VerbConduct
	}
	p.plan.Logs = &api.ArchivedLogs{Dir: logs.Dir, MaxBytes: logs.MaxBytes, Live: logs.Live}
	return logs
}

// LogsJob copies a task's logs from its workspace to the archive. It is nil for a task that has none there.
func LogsJob(worker *batchv1.Job, claims map[string]string) *payload.Job {
	manifest, err := ManifestOf(worker)
	if err != nil || manifest.Logs == nil {
		return nil
	}
	d := releaseDraft(worker, "logs", protocol.VerbSaveLogs, claims)
	if root, _ := tes.ParseLocation(manifest.Logs.URL); root.Scheme == tes.SchemeFile {
		d.mountArchive(root.Path, manifest.Logs.Claim, false)
	}
	return new(d.finish(payload.StepLogs, 0))
}

// shownCommand returns as much of a command as is worth showing in a Pod's spec.
func shownCommand(command []string) (args []string) {
	room := maxShownBytes
	for _, arg := range command {
		if len(arg) >= room {
			return append(args, literal(clip.To(arg, max(room, 16))), "(the rest is in the task)")
		}
		args, room = append(args, literal(arg)), room-len(arg)-1
	}
	return args
}

// tellPodName gives an executor the name that tells its log from those of other attempts.
func tellPodName(container *corev1.Container) {
	source := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}}
	container.Env = append(slices.Clip(container.Env), corev1.EnvVar{Name: protocol.EnvPod, ValueFrom: source})
}
