package plan_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const (
	claimAt  = "Kubernetes.Storage.volumeClaimTemplates[0]"
	volumeAt = "Kubernetes.Storage.persistentVolumeTemplates[0]"
	owner    = "ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]"
)

func TestAFaultyClaimTemplateIsRefused(t *testing.T) {
	named := func(name string) string { return edit(t, classClaim, "name: workspace", "name: "+name) }
	metadata := func(line string) string { return named("workspace\n          " + line) }
	_, second, _ := strings.Cut(classClaim, "volumeClaimTemplates:\n")
	assertRefused(t, []refusal{
		{"a name with the task's ID", named("work-{{.TaskId}}"), claimAt + ".metadata.name", "static DNS label"},
		{"a name that is no DNS label", named("Work.Space"), claimAt + ".metadata.name", "static DNS label"},
		{"no name", named(`""`), claimAt + ".metadata.name", "static DNS label"},
		{"generateName", metadata("generateName: w-"), claimAt + ".metadata.generateName", "left out"},
		{"an owner", metadata(owner), claimAt + ".metadata.ownerReferences", "left out"},
		{"another namespace", metadata("namespace: elsewhere"), claimAt + ".metadata.namespace", `"batch"`},
		{"a label of Stowage's", metadata("labels: {stowage.dev/task-id: other}"), claimAt + ".metadata.labels.stowage.dev/task-id", "set by Stowage"},
		{"Stowage's finalizer", metadata("finalizers: [stowage.dev/storage-cleanup]"), claimAt + ".metadata.finalizers", "set by Stowage"},
		{"another kind", classClaim + "        kind: Secret", claimAt + ".kind", "PersistentVolumeClaim"},
		{"another version", classClaim + "        apiVersion: v2", claimAt + ".apiVersion", "v1"},
		{"block mode", classClaim + "          volumeMode: Block", claimAt + ".spec.volumeMode", "Filesystem"},
		{"ReadWriteOncePod", edit(t, classClaim, "ReadWriteMany", "ReadWriteOncePod"), claimAt + ".spec.accessModes", "ReadWriteOncePod"},
		{"ReadOnlyMany", edit(t, classClaim, "ReadWriteMany", "ReadOnlyMany"), claimAt + ".spec.accessModes", "ReadOnlyMany"},
		{"no access mode", edit(t, classClaim, "ReadWriteMany", ""), claimAt + ".spec.accessModes", "required"},
		{"no size", edit(t, classClaim, "{{.DiskGb}}Gi", "0"), claimAt + ".spec.resources.requests.storage", "above zero"},
		{"a size that is no quantity", edit(t, classClaim, "}}Gi", "}} gigs"), claimAt + ".spec.resources.requests.storage", ""},
		{"a mistyped variable", edit(t, classClaim, "DiskGb", "DiskGB"), claimAt + ".spec.resources.requests.storage", `did you mean "DiskGb"`},
		{"a broken template", edit(t, classClaim, "}}Gi", "Gi"), claimAt + ".spec.resources.requests.storage", "not a valid template"},
		{"a mistyped field", edit(t, classClaim, "storageClassName", "storageClasName"), claimAt + ".spec.storageClasName", "storageClassName"},
		{"a name used twice", classClaim + second, "Kubernetes.Storage.volumeClaimTemplates[1].metadata.name", "another volume"},
		{"a volume of the same name", classClaim + "    volumes: [{name: workspace, persistentVolumeClaim: {claimName: c}}]",
			"Kubernetes.Storage.volumes[0].name", "another volume"},
	})
}

func TestAFaultyPVTemplateIsRefused(t *testing.T) {
	metadata := func(line string) string {
		return edit(t, boundPair, " name: disk-{{.TaskId}}", " name: disk-{{.TaskId}}\n          "+line)
	}
	_, templates, _ := strings.Cut(boundPair, "volumeClaimTemplates:\n")
	claim, volume, _ := strings.Cut(templates, "    persistentVolumeTemplates:\n")
	assertRefused(t, []refusal{
		{"a name without the task's ID", strings.ReplaceAll(boundPair, "disk-{{.TaskId}}", "disk"), volumeAt + ".metadata.name", "{{.TaskId}}"},
		{"a namespace", metadata("namespace: batch"), volumeAt + ".metadata.namespace", "cluster-scoped"},
		{"generateName", metadata("generateName: d-"), volumeAt + ".metadata.generateName", "left out"},
		{"an owner", metadata(owner), volumeAt + ".metadata.ownerReferences", "left out"},
		{"another kind", edit(t, boundPair, "kind: PersistentVolume", "kind: Pod"), volumeAt + ".kind", "PersistentVolume"},
		{"another version", edit(t, boundPair, "apiVersion: v1", "apiVersion: v2"), volumeAt + ".apiVersion", "v1"},
		{"block mode", boundPair + "          volumeMode: Block", volumeAt + ".spec.volumeMode", "Filesystem"},
		{"no source", edit(t, boundPair, "hostPath", "# hostPath"), volumeAt + ".spec", "has 0"},
		{"two sources", boundPair + "          nfs: {server: nas, path: /x}", volumeAt + ".spec", "has 2"},
		{"no claim", edit(t, boundPair, "volumeName", "# volumeName"), volumeAt + ".metadata.name", "that of 0"},
		{"two claims", edit(t, boundPair, claim, claim+edit(t, claim, "workspace", "other")), volumeAt + ".metadata.name", "that of 2"},
		{"a name used twice", boundPair + volume, "Kubernetes.Storage.persistentVolumeTemplates[1].metadata.name", "another PV"},
		{"a reference to another claim", boundPair + `          claimRef: {name: "work-{{.TaskId}}"}`, volumeAt + ".spec.claimRef", "batch/task-a-workspace"},
		{"a reference to another namespace", boundPair + "          claimRef: {namespace: other}", volumeAt + ".spec.claimRef", "conflicts"},
		{"a reference with a UID", boundPair + "          claimRef: {uid: abc}", volumeAt + ".spec.claimRef", "conflicts"},
	})
}

func TestAFaultyVolumeOrMountIsRefused(t *testing.T) {
	const at = "Kubernetes.Storage."
	mounts := func(list string) string { return existingClaim + "    volumeMounts: " + list }
	assertRefused(t, []refusal{
		{"a source that is no claim", existingClaim + "      - {name: tmp, emptyDir: {}}", at + "volumes[2]", "only source"},
		{"a second source", existingClaim + "        emptyDir: {}", at + "volumes[1]", "only source"},
		{"a templated claim name", edit(t, existingClaim, "scratch", `"work-{{.TaskId}}"`), at + "volumes[0].persistentVolumeClaim.claimName", "literal name"},
		{"an unknown workspace", edit(t, existingClaim, "Volume: workspace", "Volume: workspce"), at + "WorkspaceVolume", `did you mean "workspace"`},
		{"no workspace", edit(t, existingClaim, "WorkspaceVolume", "# "), at + "WorkspaceVolume", "must name"},
		{"a read-only workspace", edit(t, existingClaim, "scratch", "scratch, readOnly: true"), at + "WorkspaceVolume", "read-only"},
		{"a relative WorkDir", edit(t, existingClaim, "/work", "work"), "Worker.WorkDir", "absolute"},
		{"a WorkDir that climbs", edit(t, existingClaim, "/work", "/a/../work"), "Worker.WorkDir", "absolute"},
		{"the root as WorkDir", edit(t, existingClaim, "/work", "/"), "Worker.WorkDir", "cannot be mounted"},
		{"a WorkDir of the kernel's", edit(t, existingClaim, "/work", "/proc/work"), "Worker.WorkDir", "cannot be mounted"},
		{"a mount of no volume", mounts("[{name: nothing, mountPath: /mnt}]"), at + "volumeMounts[0].name", "must name"},
		{"a relative mount", mounts("[{name: library, mountPath: mnt}]"), at + "volumeMounts[0].mountPath", "absolute"},
		{"a mount over the workspace", mounts("[{name: library, mountPath: /work/}]"), at + "volumeMounts[0].mountPath", "overlaps the task's workspace"},
		{"nested mounts", mounts("[{name: library, mountPath: /mnt/a/b}, {name: library, mountPath: /mnt//a}]"), at + "volumeMounts[1].mountPath", "volumeMounts[0]"},
		{"a subPath that climbs", mounts("[{name: library, mountPath: /mnt, subPath: ../x}]"), at + "volumeMounts[0].subPath", "relative"},
		{"both kinds of subPath", mounts("[{name: library, mountPath: /mnt, subPath: a, subPathExpr: b}]"), at + "volumeMounts[0]", "both"},
		{"a bad namespace", "Kubernetes: {JobsNamespace: Not_One}", "Kubernetes.JobsNamespace", "not valid"},
		{"a bad node selector", "Kubernetes: {NodeSelector: {pool: a b}}", "Kubernetes.NodeSelector.pool", "not valid"},
		{"a toleration with no key", "Kubernetes: {Tolerations: [{value: x}]}", "Kubernetes.Tolerations[0].Key", "required"},
		{"an allowed directory over the workspaces", "LocalStorage: {AllowedDirs: [/var/lib]}", "LocalStorage.AllowedDirs[0]", "overlaps"},
		{"an allowed directory with credentials", "LocalStorage: {AllowedDirs: [/run]}", "LocalStorage.AllowedDirs[0]", "credentials"},
	})
}

func TestNamesThatCollideOnlyForOneTaskAreRefusedForIt(t *testing.T) {
	_, err := plan.Build(request(t, classClaim+"    volumes: [{name: old, persistentVolumeClaim: {claimName: task-a-workspace}}]", simpleTask()))
	assertFault(t, err, "Kubernetes.Storage.volumes[0].persistentVolumeClaim.claimName", "generated for the task")
	_, err = plan.Build(request(t, existingClaim+"    volumeMounts: [{name: library, mountPath: /work/task-a/in}]", simpleTask()))
	assertFault(t, err, "Kubernetes.Storage.volumeMounts[0].mountPath", "overlaps")
}

func TestRetiredKeysNameTheirReplacements(t *testing.T) {
	for _, row := range []refusal{
		{document: "Kubernetes: {PVCMode: full}", path: "Kubernetes.PVCMode", says: "config migrate"},
		{document: "Kubernetes: {StorageClassName: a}", path: "Kubernetes.StorageClassName", says: "volumeClaimTemplates"},
		{document: "Kubernetes: {SharedPVCName: a}", path: "Kubernetes.SharedPVCName", says: "claimName"},
		{document: "Kubernetes: {S3FilesFilesystemId: a}", path: "Kubernetes.S3FilesFilesystemId", says: "persistentVolumeTemplates"},
		{document: "Kubernetes: {Storage: {Bindings: [a]}}", path: "Kubernetes.Storage.Bindings", says: "volumeMounts"},
		{document: "Kubernetes: {Storage: {MountedInputs: [a]}}", path: "Kubernetes.Storage.MountedInputs", says: "MountedRead"},
		{document: "GenericS3: [{MountedRead: {WorkerMount: a}}]", path: "GenericS3[0].MountedRead.WorkerMount", says: "Volume"},
		{document: "GenericS3: [{MountedWrite: {WorkerMount: a}}]", path: "GenericS3[0].MountedWrite.WorkerMount", says: "Volume"},
	} {
		_, err := storageconfig.Parse([]byte(row.document))
		assertFault(t, err, row.path, row.says)
	}
}

func TestATaskIsRefusedWithEveryFaultAtOnce(t *testing.T) {
	task := simpleTask()
	task.Volumes = []string{"/secret/keys", "/secrets-of-the-sea", "/.stowage/control", "/proc/1"}
	task.Inputs = []tes.Input{{Path: "/secret", URL: "file:///data-old/a"}, {Path: "/in/b", URL: "s3://bucket/b"}, {Path: "/in/c", URL: "https://example.org/c"}}
	task.Outputs = []tes.Output{{Path: "//secret/./out", URL: "file:///data/out"}}
	task.Executors[0].Workdir, task.Executors[0].Stdout = "/secret/", "/secret/log"
	_, err := plan.Build(request(t, `
Kubernetes: {ForbiddenPathPrefixes: [/secret/]}
LocalStorage: {AllowedDirs: [/data]}
HTTPStorage: {Disabled: true}`, task))
	faults, _ := errors.AsType[fault.List](err)
	var paths []fault.Path
	for _, f := range faults {
		paths = append(paths, f.Path)
	}
	assert.ElementsMatch(t, []fault.Path{
		"volumes[0]", "volumes[2]", "volumes[3]", "inputs[0].path", "inputs[0].url", "inputs[1].url", "inputs[2].url",
		"outputs[0].path", "executors[0].workdir", "executors[0].stdout",
	}, paths, err)
}

func TestAnIDThatCannotNameObjectsIsRefused(t *testing.T) {
	r := request(t, "", simpleTask())
	r.ID = "../other"
	_, err := plan.Build(r)
	assertFault(t, err, "id", "lower-case")
}

func TestAnOutputThatNoWritableMountWouldKeepIsRefused(t *testing.T) {
	task := simpleTask()
	task.Outputs = []tes.Output{{Path: "/out/a", URL: "file:///mnt/maps/a"}}
	_, err := plan.Build(request(t, existingClaim+libraryMounts+"LocalStorage: {AllowedDirs: [/mnt/maps]}", task))
	assertFault(t, err, "outputs[0].url", "no writable mount")
}
