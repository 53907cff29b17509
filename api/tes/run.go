package tes

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The tags that place a task in a pipeline.
const (
	TagRun  = "run"
	TagStep = "step"

	// Cromwell sends both. They differ in a sub-workflow, which belongs to its root.
	TagRootWorkflow = "root_workflow_id"
	TagWorkflow     = "workflow_id"
	// TagTaskGroup is from Sprocket. It is NAME-TIME-NUMBER, where NAME lasts for
	// the run and the rest changes whenever none of the run's tasks is under way.
	TagTaskGroup = "crankshaft-task-group"
)

var taskGroupSuffix = regexp.MustCompile(`-\d{10}-\d+$`)

// Run names the run of a pipeline that the task belongs to: its tag "run", or
// else what its engine calls the run. It returns "" for a task in no run.
func (t Task) Run() string {
	return cmp.Or(t.Tags[TagRun], t.Tags[TagRootWorkflow], t.Tags[TagWorkflow], taskGroupSuffix.ReplaceAllString(t.Tags[TagTaskGroup], ""))
}

// The forms of a task's name. The group of each is the step.
var (
	sprocketName  = regexp.MustCompile(`^(.+?)(?:-\d+)*-[A-Za-z0-9]{12}$`) // count-2-Zk3v9QpL0aXe
	snakemakeName = regexp.MustCompile(`^snakejob\.(.+)\.[-\w]+\.sh$`)     // snakejob.count.2.sh
	nextflowName  = regexp.MustCompile(`(?s)^(.+?) \(.*\)$`)               // COUNT (sample 2)
	numberedName  = regexp.MustCompile(`^(.+?)(?:[-_.:# ]+\d+|\[\d+\])+$`) // count_2
)

// Step names the step of the pipeline that the task carries out: its tag
// "step", or else its name without what tells one shard or sample from another.
func (t Task) Step() string {
	if step := t.Tags[TagStep]; step != "" {
		return step
	}
	if t.hasTag(TagRootWorkflow) {
		return t.Name // Cromwell gives every shard the name of the call.
	}
	forms := []*regexp.Regexp{snakemakeName, nextflowName, numberedName}
	if t.fromSprocket() {
		forms = []*regexp.Regexp{sprocketName}
	}
	for _, form := range forms {
		if match := form.FindStringSubmatch(t.Name); match != nil {
			return match[1]
		}
	}
	return t.Name
}

// fromSprocket goes by the name if the executors are not known, as in a list.
func (t *Task) fromSprocket() bool {
	if len(t.Executors) == 0 && sprocketName.MatchString(t.Name) && strings.ContainsFunc(t.Name[len(t.Name)-11:], unicode.IsUpper) {
		return true
	}
	return t.hasTag(TagTaskGroup) || len(t.Executors) == 1 && slices.Contains(t.Executors[0].Command, "/mnt/task/command")
}
