package tes

import (
	"path"
	"slices"
	"strings"
)

// engines send optional outputs without marking them, and check for themselves
// which were written. Each is known by what it puts in every task.
var engines = []struct {
	name string
	sent func(*Task) bool
}{
	{"Cromwell", func(t *Task) bool {
		return t.hasInput("script") && t.hasOutput("rc") || t.hasTag("workflow_id") && (t.hasTag("root_workflow_id") || t.hasTag("parent_workflow_id"))
	}},
	{"Nextflow", func(t *Task) bool { return t.hasInput(".command.run") }},
	{"Snakemake", func(t *Task) bool {
		// The script that runs the job. A workflow's own file may have any name, or not be sent.
		if t.hasInput("run_snakemake.sh") {
			return true
		}
		outsideTmp := func(out Output) bool { return !strings.HasPrefix(out.Path, "/tmp/") }
		return !slices.ContainsFunc(t.Outputs, outsideTmp) && (t.hasInput("Snakefile") || t.runs("snakemake"))
	}},
}

// Engine names the workflow engine that made the task, if it is one that checks
// the outputs itself. It returns "" for any other task.
func (t *Task) Engine() string {
	for _, engine := range engines {
		if engine.sent(t) {
			return engine.name
		}
	}
	return ""
}

func (t *Task) hasInput(name string) bool {
	return slices.ContainsFunc(t.Inputs, func(in Input) bool { return path.Base(in.Path) == name })
}

func (t *Task) hasOutput(name string) bool {
	return slices.ContainsFunc(t.Outputs, func(out Output) bool { return path.Base(out.Path) == name })
}

func (t *Task) hasTag(key string) bool {
	_, found := t.Tags[key]
	return found
}

func (t *Task) runs(program string) bool {
	return slices.ContainsFunc(t.Executors, func(e Executor) bool {
		return slices.ContainsFunc(strings.Fields(strings.Join(e.Command, " ")), func(word string) bool { return path.Base(word) == program })
	})
}
