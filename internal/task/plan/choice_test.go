package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

func TestATaskGetsOnePodUnlessItsExecutorsNeedTheirOwn(t *testing.T) {
	task := simpleTask()
	task.Executors = append(task.Executors, task.Executors[0])
	task.Outputs = []tes.Output{{Path: "/out/a", URL: "file:///data/a"}}
	one, several := []string{"task-a"}, []string{"task-a", "task-a-0", "task-a-1", "task-a-upload"}
	for keys, want := range map[string][]string{
		"": one,
		"  ServiceAccount: cloud\n  ExecutorServiceAccount: cloud":                                                     one,
		"  ServiceAccount: cloud":                                                                                      several,
		block("ExecutorTemplate", "spec: {template: {spec: {containers: [{name: main}]}}}"):                            several,
		block("WorkerTemplate", "spec: {template: {spec: {shareProcessNamespace: true, containers: [{name: main}]}}}"): several,
		block("WorkerTemplate", "spec: {template: {spec: {hostNetwork: true, containers: [{name: main}]}}}"):           several,
		block("WorkerTemplate", "spec: {template: {spec: {hostIPC: true, containers: [{name: main}]}}}"):               several,
		block("WorkerTemplate", "spec: {template: {spec: {hostPID: true, containers: [{name: main}]}}}"):               several,
	} {
		r := request(t, "LocalStorage: {AllowedDirs: [/data]}"+classClaim+keys, task)
		r.Document.Kubernetes.Layout = ""
		var names []string
		for _, job := range mustBuild(t, r).Jobs {
			names = append(names, job.Object.Name)
		}
		assert.Equal(t, want, names, keys)

		if len(want) > 1 {
			r.Document.Kubernetes.Layout = storageconfig.LayoutPod
			_, err := plan.Build(r)
			assertFault(t, err, "Kubernetes.Layout", "cannot be Pod")
		}
	}
}
