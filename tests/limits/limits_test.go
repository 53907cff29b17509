// Package limits_test goes past each stated limit of a document, a task and a
// template by as much as the other limits allow, and checks that the refusal is
// cheap. It counts every byte allocated, freed or not, which bounds the peak
// and stands in for the steps taken. So no test here may run in parallel.
package limits_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/storageconfig/funnel"
	"github.com/stowage-dev/stowage/internal/strict"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const maxAllocatedMiB = 512

func cheaply(t *testing.T, work func() error) error {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := work()
	runtime.ReadMemStats(&after)
	allocated := int(after.TotalAlloc-before.TotalAlloc) >> 20
	t.Logf("%d MiB allocated", allocated)
	assert.Less(t, allocated, maxAllocatedMiB)
	return err
}

func assertRefused(t *testing.T, says string, work func() error) {
	t.Helper()
	err := cheaply(t, work)
	require.Error(t, err)
	assert.Contains(t, fmt.Sprintf("%.20000s", err), says)
}

// numbered returns n texts, in each of which # is its number.
func numbered(n int, pattern string) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strings.ReplaceAll(pattern, "#", strconv.Itoa(i))
	}
	return texts
}

func joined(n int, pattern string) string { return strings.Join(numbered(n, pattern), "") }

// bomb doubles at each of 40 levels.
func bomb(level string) string {
	var text strings.Builder
	text.WriteString("a0: &a0 {k: v}\n")
	for i := range 40 {
		fmt.Fprintf(&text, "a%d: &a%[1]d %s\n", i+1, strings.ReplaceAll(level, "#", strconv.Itoa(i)))
	}
	return text.String()
}

func TestEveryReaderRefusesADocumentThatWouldExhaustMemory(t *testing.T) {
	readers := map[string]func([]byte) error{
		"task":    func(data []byte) error { _, err := strict.Task(data); return err },
		"config":  config.ValidateFile,
		"migrate": func(data []byte) error { _, _, err := funnel.Migrate(data); return err },
	}
	for name, row := range map[string]struct{ text, says string }{
		"aliases in lists":  {bomb("[*a#, *a#]"), "too large"},
		"aliases in merges": {bomb("{<<: [*a#, *a#]}"), "too large"},
		"a long text often": {"name: &n " + strings.Repeat("x", 1<<20) + "\nitems: [" + strings.Repeat("*n,", 1000) + "]", "too large"},
		"deep JSON":         {strings.Repeat(`{"a":`, 100_000), "nested"},
		"deep YAML":         {strings.Repeat("- ", 5000) + "a", "nested"},
		"many values":       {`{"raw":[` + strings.Repeat("0,", 1<<20) + "]}", "too large"},
		"long YAML":         {strings.Repeat("- a\n", 1<<19), "limit for YAML"},
		"long input":        {strings.Repeat(" ", 4*strict.MaxBytes), "larger than the limit"},
	} {
		for reader, read := range readers {
			t.Run(name+"/"+reader, func(t *testing.T) { assertRefused(t, row.says, func() error { return read([]byte(row.text)) }) })
		}
	}
}

func TestADocumentThatWouldBeCostlyToCheckIsRefused(t *testing.T) {
	const claim = "Kubernetes: {Storage: {WorkspaceVolume: w, volumeClaimTemplates: [{metadata: {name: w, annotations: {%s}}}]}}"
	for says, text := range map[string]string{
		"the limit is 256":          "Profiles:\n" + joined(50_000, "  p#: {}\n"),
		"the templates of one task": fmt.Sprintf(claim, joined(5000, `a#: '{{printf "%500000d" 1}}', `)),
	} {
		t.Run(says, func(t *testing.T) { assertRefused(t, says, func() error { return config.ValidateFile([]byte(text)) }) })
	}
}

func executors(n int, command ...string) []tes.Executor {
	return slices.Repeat([]tes.Executor{{Image: "a", Command: append([]string{"b"}, command...)}}, n)
}

func inputs(n int, url, pattern string) (all []tes.Input) {
	for _, path := range numbered(n, pattern) {
		all = append(all, tes.Input{URL: url, Path: path})
	}
	return all
}

func planning(document storageconfig.Document, task tes.Task) func() error {
	if task.Executors == nil {
		task.Executors = executors(tes.MaxExecutors)
	}
	return func() error {
		_, err := plan.Build(plan.Request{ID: "task", Task: task, Document: document, Namespace: "home", WorkerImage: "worker", Installation: "site"})
		return err
	}
}

func inEachLayout(t *testing.T, name string, test func(*testing.T, storageconfig.Document)) {
	t.Helper()
	for _, layout := range []storageconfig.Layout{storageconfig.LayoutPod, storageconfig.LayoutJobs} {
		document := storageconfig.Default()
		document.Kubernetes.Layout = layout
		t.Run(name+"/"+string(layout), func(t *testing.T) { test(t, document) })
	}
}

func TestATaskPastALimitIsRefused(t *testing.T) {
	long := strings.Repeat("a", 1000<<10)
	for name, row := range map[string]struct {
		task tes.Task
		says string
	}{
		"size":        {tes.Task{Inputs: []tes.Input{{Path: "/a", Content: new(strings.Repeat(long, 4))}}}, "the limit is 1048576"},
		"large size":  {tes.Task{Inputs: []tes.Input{{Path: "/a", Content: new(strings.Repeat(long, 33))}}}, "the limit is 33554432"},
		"inputs":      {tes.Task{Inputs: inputs(100_000, "/a", "/#")}, "the limit is 64000"},
		"deep inputs": {tes.Task{Inputs: inputs(10_000, "/a", "/#"+strings.Repeat("/a", 1500))}, "the limit is 2000000"},
		"snapshots":   {tes.Task{Inputs: inputs(tes.MaxInputs, "snapshot://a", "/#")}, "is not allowed"},
		"executors":   {tes.Task{Executors: executors(30_000)}, "the limit is 64"},
		"argument":    {tes.Task{Executors: executors(1, long)}, "Linux allows"},
		"path":        {tes.Task{Volumes: []string{strings.Repeat("/a", 500_000)}}, "the limit is 3072"},
		"name":        {tes.Task{Name: long}, "the limit is 1024"},
		"tags":        {tes.Task{Tags: map[string]string{"a": long}}, "the limit is 32768"},
		"faults":      {tes.Task{Volumes: numbered(100_000, "#")}, "only the first 100"},
		"mounts":      {tes.Task{Volumes: numbered(100_000, "/#")}, "the limit is 256"},
		"plan":        {tes.Task{Volumes: numbered(256, "/usr/#"+strings.Repeat("a", 250))}, "pass the limit of 1843200"},
	} {
		inEachLayout(t, name, func(t *testing.T, document storageconfig.Document) {
			assertRefused(t, row.says, planning(document, row.task))
		})
	}
}

func TestATaskAtTheLimitsIsPlannedCheaply(t *testing.T) {
	for name, volumes := range map[string][]string{
		"many paths": numbered(80_000, "/a/#"),
		"deep paths": numbered(300, "/a/#"+strings.Repeat("/a", 1500)),
	} {
		inEachLayout(t, name, func(t *testing.T, document storageconfig.Document) {
			require.NoError(t, cheaply(t, planning(document, tes.Task{Volumes: volumes})))
		})
	}
}

func TestATemplateThatATaskWouldMakeRunAwayIsRefused(t *testing.T) {
	const job = "spec: {template: {spec: {containers: [{name: a, args: [%s]}]}}}"
	many, long := executors(1, numbered(100_000, "#")...), executors(1, strings.Repeat("a", 100<<10))
	for name, row := range map[string]struct {
		template  string
		executors []tes.Executor
		says      string
	}{
		"output":                {"{{range .Command}}{{.}}{{end}}", many, "output passes 524288"},
		"a silent loop":         {"{{range .Command}}" + strings.Repeat("{{if not .}}{{end}}", 10_000) + "{{end}}", many, "the templates of one task"},
		"a padded list":         {`{{printf "%999999v" .Command}}`, many, "pad every element"},
		"an argument, repeated": {fmt.Sprintf(job, strings.Repeat("{{index .Command 1}}", 20_000)), long, "the templates of one task"},
		"a doubled variable":    {`{{$a := "a"}}` + strings.Repeat("{{$a = print $a $a}}", 60), long, "output passes 524288"},
		"an alias bomb":         {bomb("[*a#, *a#]"), executors(tes.MaxExecutors), "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			document := storageconfig.Default()
			document.Kubernetes.ExecutorTemplate = row.template
			assertRefused(t, row.says, planning(document, tes.Task{Executors: row.executors}))
		})
	}
}
