package tes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
)

func TestEnginesAreKnownByWhatTheyPutInATask(t *testing.T) {
	in := func(path string) []tes.Input { return []tes.Input{{Path: path}} }
	out := func(path string) []tes.Output { return []tes.Output{{Path: path}} }
	for _, c := range []struct {
		engine string
		task   tes.Task
	}{
		{"Cromwell", tes.Task{Inputs: in("/cx/script"), Outputs: out("/cx/rc")}},
		{"Cromwell", tes.Task{Tags: map[string]string{"workflow_id": "1", "root_workflow_id": "1"}}},
		{"Nextflow", tes.Task{Inputs: in("/work/.command.run")}},
		{"Snakemake", tes.Task{Inputs: in("/tmp/run_snakemake.sh")}},
		{"", tes.Task{Inputs: in("/in/script"), Outputs: out("/tmp/a"), Tags: map[string]string{"workflow_id": "1"}}},
		{"", tes.Task{Inputs: in("/tmp/Snakefile"), Outputs: out("/tmp/a")}},
	} {
		assert.Equal(t, c.engine, c.task.Engine(), "%+v", c.task)
	}
}

func TestAnOutputsURLIsDecodedOnlyWhereItsPathShowsTheEncoding(t *testing.T) {
	for out, want := range map[tes.Output]string{
		{Path: "/out/a b", URL: "file:///d%231/a%20b"}:  "file:///d#1/a b",
		{Path: "/out/a b/c", URL: "file:///d/a%20b/c"}:  "file:///d/a b/c",
		{Path: "/out/a%20b", URL: "file:///d/a%20b"}:    "file:///d/a%20b",
		{Path: "/out/other", URL: "file:///d/a%20b"}:    "file:///d/a%20b",
		{Path: "/out/a b", URL: "/d/a%20b"}:             "/d/a%20b",
		{Path: "/out/a b", URL: "s3://d/a%20b"}:         "s3://d/a%20b",
		{Path: "/out/a b", URL: "file:///100%/a%20b"}:   "file:///100%/a%20b",
		{Path: "/out/a b", URL: "file:///nul%00/a%20b"}: "file:///nul%00/a%20b",
	} {
		assert.Equal(t, want, out.Destination())
	}
}

func TestTwoFilesForOneURLAreRefusedAndTwoDirectoriesAreNot(t *testing.T) {
	task := tes.Task{
		Executors: []tes.Executor{{Image: "image", Command: []string{"true"}}},
		Outputs:   []tes.Output{{Path: "/a", URL: "/d/r"}, {Path: "/a", URL: "/d/r"}, {Path: "/b", URL: "file:///d//r"}},
	}
	assert.Regexp(t, `^outputs\[2\].url: .* also the URL of outputs\[0\], so /a and /b [^\n]*$`, task.Validate())

	task.Outputs[2].Type = tes.Directory
	assert.NoError(t, task.Validate())
}
