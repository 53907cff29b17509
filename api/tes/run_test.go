package tes

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATaskIsInTheRunAndTheStepThatItsEngineMeans(t *testing.T) {
	type tags = map[string]string
	sprocket := []Executor{{Command: []string{"bash", "-C", "/mnt/task/command"}}}
	for name, c := range map[string]struct {
		task      Task
		run, step string
	}{
		"nothing":              {Task{}, "", ""},
		"its own tags":         {Task{Name: "x-1", Tags: tags{"run": "r", "step": "s-1", "root_workflow_id": "root"}}, "r", "s-1"},
		"empty tags":           {Task{Name: "x", Tags: tags{"run": "", "step": "", "workflow_id": "w"}}, "w", "x"},
		"Cromwell":             {Task{Name: "wf.pass_2", Tags: tags{"workflow_id": "sub", "parent_workflow_id": "mid", "root_workflow_id": "root"}}, "root", "wf.pass_2"},
		"Sprocket":             {Task{Name: "count-2-11-Zk3v9QpL0aXe", Tags: tags{"crankshaft-task-group": "pQ7rT2mB9xLc-1767225600-14"}}, "pQ7rT2mB9xLc", "count"},
		"Sprocket with no tag": {Task{Name: "pass_2-0-Zk3v9QpL0aXe", Executors: sprocket}, "", "pass_2"},
		"Sprocket in a list":   {Task{Name: "count-0-Zk3v9QpL0aXe"}, "", "count"},
		"Nextflow":             {Task{Name: "RNA:STAR_2 (liver (left))"}, "", "RNA:STAR_2"},
		"Snakemake":            {Task{Name: "snakejob.bwa_2.17.sh"}, "", "bwa_2"},
		"cwl-tes":              {Task{Name: "sort_12", Tags: tags{"CWLDocumentId": "file:///sort.cwl"}}, "", "sort"},
		"shards":               {Task{Name: "align-3.1[2]"}, "", "align"},
		"a digit in a word":    {Task{Name: "bowtie2"}, "", "bowtie2"},
		"a word of twelve":     {Task{Name: "mark-duplications"}, "", "mark-duplications"},
		"only a number":        {Task{Name: "42"}, "", "42"},
	} {
		assert.Equal(t, c.run, c.task.Run(), name)
		assert.Equal(t, c.step, c.task.Step(), name)
	}
}
