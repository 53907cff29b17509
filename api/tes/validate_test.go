package tes_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

func valid() tes.Task {
	return tes.Task{
		Inputs:    []tes.Input{{Path: "/in/note", Content: new("hello")}},
		Outputs:   []tes.Output{{Path: "/out/result", URL: "s3://results/one"}},
		Executors: []tes.Executor{{Image: "alpine", Command: []string{"true"}}},
	}
}

func TestWhatPipelinesSendIsAccepted(t *testing.T) {
	for name, change := range map[string]func(*tes.Task){
		"a repeated input":         func(t *tes.Task) { t.Inputs = append(t.Inputs, t.Inputs[0]) },
		"empty inline content":     func(t *tes.Task) { t.Inputs[0].Content = new("") },
		"empty content with a URL": func(t *tes.Task) { t.Inputs[0].Content, t.Inputs[0].URL = new(""), "/data/note" },
		"an input as an output":    func(t *tes.Task) { t.Outputs[0].Path = "/in/note" },
		"brackets in a file name":  func(t *tes.Task) { t.Outputs[0].Path = "/out/result[1]" },
		"a pattern with a prefix":  func(t *tes.Task) { t.Outputs[0].Path, t.Outputs[0].PathPrefix = "/out/*.txt", "/out/" },
		"an empty argument":        func(t *tes.Task) { t.Executors[0].Command = []string{"echo", ""} },
		"an unknown parameter":     func(t *tes.Task) { t.Resources.BackendParameters = map[string]string{"spot": "1"} },
	} {
		task := valid()
		change(&task)
		assert.NoError(t, task.Validate(), name)
	}
}

func TestEachMistakeIsOneFaultAtItsField(t *testing.T) {
	parameter := func(key, value string) func(*tes.Task) {
		return func(t *tes.Task) {
			t.Resources = tes.Resources{BackendParameters: map[string]string{key: value}, BackendParametersStrict: true}
		}
	}
	long := func(size int) string { return strings.Repeat("x", size+1) }
	for _, test := range []struct {
		change func(*tes.Task)
		want   string
	}{
		{func(t *tes.Task) { t.Description = long(tes.MaxTaskBytes) }, "without its inputs the task is"},
		{func(t *tes.Task) { t.Name = long(tes.MaxNameBytes) }, "name: is"},
		{func(t *tes.Task) { t.Tags = map[string]string{"k": long(tes.MaxTagBytes)} }, "tags: hold"},
		{func(t *tes.Task) { t.Resources.CPUCores = -1 }, "resources.cpu_cores:"},
		{func(t *tes.Task) { t.Resources.DiskGb = math.NaN() }, "resources.disk_gb:"},
		{parameter("GPU_COUNT", "half"), "resources.backend_parameters.gpu_count:"},
		{parameter("gpu_resource", "cpu"), "resources.backend_parameters.gpu_resource:"},
		{parameter("spot", "1"), "resources.backend_parameters.spot:"},
		{func(t *tes.Task) { t.Executors = nil }, "executors: must hold"},
		{func(t *tes.Task) { t.Executors = slices.Repeat(t.Executors, tes.MaxExecutors+1) }, "executors: holds"},
		{func(t *tes.Task) { t.Executors[0].Image = "alpine latest" }, "executors[0].image:"},
		{func(t *tes.Task) { t.Executors[0].Image = "alpine\x7f" }, "executors[0].image:"},
		{func(t *tes.Task) { t.Executors[0].Command = []string{""} }, "executors[0].command:"},
		{func(t *tes.Task) { t.Executors[0].Command = []string{"echo", "\x00"} }, "executors[0].command[1]:"},
		{func(t *tes.Task) { t.Executors[0].Env = map[string]string{"A=B": ""} }, "executors[0].env:"},
		{func(t *tes.Task) { t.Executors[0].Env = map[string]string{"A": long(tes.MaxArgumentBytes)} }, "executors[0].env.A:"},
		{func(t *tes.Task) { t.Executors[0].Stdout = "/in/note/log" }, "executors[0].stdout: needs"},
		{func(t *tes.Task) { t.Inputs[0].Path = "/in/../etc" }, "inputs[0].path:"},
		{func(t *tes.Task) { t.Inputs[0].Path = "/" + long(255) }, "inputs[0].path: has a file name"},
		{func(t *tes.Task) { t.Inputs[0].Content = nil }, "inputs[0]: needs"},
		{func(t *tes.Task) { t.Inputs[0].Content = new("\xff") }, "inputs[0].content:"},
		{func(t *tes.Task) { t.Inputs[0].Type = tes.Directory }, "inputs[0].content:"},
		{func(t *tes.Task) { t.Inputs[0].Type = "LINK" }, "inputs[0].type:"},
		{func(t *tes.Task) { t.Inputs = append(t.Inputs, tes.Input{Path: "/in//note", URL: "/b"}) }, "inputs[1].path:"},
		{func(t *tes.Task) { t.Outputs[0].URL = "" }, "outputs[0].url: is required"},
		{func(t *tes.Task) { t.Outputs[0].URL = "/results/\xff" }, "outputs[0].url:"},
		{func(t *tes.Task) { t.Outputs[0].URL = "snapshot://a" }, "outputs[0].url:"},
		{func(t *tes.Task) { t.Outputs[0].Path = "/out/*" }, "outputs[0].path_prefix: is required"},
		{func(t *tes.Task) { t.Outputs[0].Path, t.Outputs[0].PathPrefix = "/out/*", "/in" }, "outputs[0].path_prefix:"},
		{func(t *tes.Task) { t.Volumes = []string{"//"} }, "volumes[0]:"},
	} {
		task := valid()
		test.change(&task)
		var faults fault.List
		require.ErrorAs(t, task.Validate(), &faults, test.want)
		assert.Len(t, faults, 1, test.want)
		assert.True(t, strings.HasPrefix(faults.Error(), test.want), "got %q, want %q", faults, test.want)
	}
}

func TestAnOverlongPathIsRefusedWithoutBeingWalked(t *testing.T) {
	task := valid()
	task.Volumes = []string{"/in/note" + strings.Repeat("/a", 400_000)}
	require.EqualError(t, task.Validate(), "volumes[0]: is 800008 bytes long, and the limit is 3072")
}
