package tes

import (
	"path"
	"slices"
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
	{"Snakemake", func(t *Task) bool { return t.hasInput("run_snakemake.sh") }},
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
