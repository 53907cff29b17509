package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

// A Job template is rendered as one text and then parsed, so a task's text
// could add YAML to it. Templates therefore see a stand-in for each piece of
// that text, and the real one takes its place after parsing.
type standIns struct {
	texts []string
	work  *work
}

var (
	standIn = regexp.MustCompile(`stowagetext(\d+)x`)
	// Kubernetes expands $(NAME) and $$ in these fields.
	expandedField = regexp.MustCompile(`\.((command|args)\[\d+\]|env\[\d+\]\.value)$`)
	notInLabel    = regexp.MustCompile(`[^A-Za-z0-9._-]`)
)

func (s *standIns) hide(text string) string {
	if text == "" {
		return ""
	}
	s.texts = append(s.texts, text)
	return fmt.Sprintf("stowagetext%dx", len(s.texts)-1)
}

// reveal puts the task's text into one string value of the parsed Job.
func (s *standIns) reveal(at fault.Path, value string) string {
	revealed := standIn.ReplaceAllStringFunc(value, func(match string) string {
		i, err := strconv.Atoi(standIn.FindStringSubmatch(match)[1])
		if err != nil || i >= len(s.texts) || s.work.add(len(s.texts[i])) != nil {
			return match
		}
		if expandedField.MatchString(string(at)) {
			return literal(s.texts[i])
		}
		return s.texts[i]
	})
	if revealed != value && strings.Contains(string(at), "metadata.labels.") {
		return labelValue(revealed)
	}
	return revealed
}

// literal escapes text for a field that Kubernetes expands.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func labelValue(text string) string {
	text = notInLabel.ReplaceAllString(text, "-")
	return strings.Trim(text[:min(len(text), validation.LabelValueMaxLength)], "._-")
}

// renderJob renders a Job template, and reports whether that went without fault.
// executor is nil for the worker's.
func (p *planner) renderJob(at fault.Path, text string, executor *int, into *batchv1.Job) bool {
	hidden := standIns{work: &p.work}
	vars := p.jobVariables(&hidden)
	if executor != nil {
		maps.Copy(vars, p.executorVariables(&hidden, *executor))
	}
	var parsed batchv1.Job
	if !renderDocument(p, at, text, vars, &parsed) {
		return false
	}
	raw, err := json.Marshal(parsed)
	if err == nil {
		raw, err = mapStrings(at, raw, hidden.reveal)
	}
	if err == nil {
		err = p.work.add(len(raw))
	}
	if err == nil {
		err = json.Unmarshal(raw, into)
	}
	if err != nil {
		p.faults.Add(at, "%v", err)
	}
	return err == nil
}

// jobVariables are Funnel's, with Funnel's types, so that its templates work.
func (p *planner) jobVariables(hidden *standIns) variables {
	k := p.policy.Kubernetes
	return variables{
		"TaskId":             string(p.ID),
		"TaskName":           hidden.hide(p.Task.Name),
		"TaskNameLabel":      hidden.hide(labelValue(p.Task.Name)),
		"Namespace":          p.Namespace,
		"JobsNamespace":      p.JobsNamespace,
		"Image":              p.WorkerImage,
		"ServiceAccountName": k.ServiceAccount,
		"Cpus":               p.amounts.cpu.Value(),
		"RamGb":              inGigabytes(p.amounts.memory),
		"DiskGb":             inGigabytes(p.amounts.disk),
		"CpusLimit":          k.Resources.Limits.Cpus.Value(),
		"RamGbLimit":         inGigabytes(k.Resources.Limits.RAMGb),
		"DiskGbLimit":        inGigabytes(k.Resources.Limits.DiskGb),
		"BackoffLimit":       0,
		"NeedsPVC":           p.legacy() && p.Operation == nil,
		"NodeSelector":       k.NodeSelector,
		"Tolerations":        k.Tolerations,
		// Funnel's own templates test these two, and Funnel never sets them.
		"ExtraLabels":     map[string]string(nil),
		"securityContext": (*corev1.PodSecurityContext)(nil),
	}
}

type templateVolume struct {
	ContainerPath string
	Readonly      bool
}

func (p *planner) executorVariables(hidden *standIns, index int) variables {
	executor := p.Task.Executors[index]
	var command []string
	for _, argument := range executor.Command {
		command = append(command, cmp.Or(hidden.hide(argument), `""`))
	}
	// The step sets every variable itself; a Pod spec can hold only plain names.
	env := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(executor.Env)) {
		if len(validation.IsEnvVarName(name)) == 0 && !reservedEnv(name) {
			env[hidden.hide(name)] = hidden.hide(executor.Env[name])
		}
	}
	var volumes []templateVolume
	for _, point := range p.usualMounts {
		volumes = append(volumes, templateVolume{ContainerPath: "/" + hidden.hide(point[1:])})
	}
	return variables{
		"JobId":              index,
		"Image":              hidden.hide(executor.Image),
		"Command":            command,
		"UseShell":           isScript(executor),
		"Workdir":            hidden.hide(executor.Workdir),
		"Env":                env,
		"Volumes":            volumes,
		"ServiceAccountName": p.policy.Kubernetes.ExecutorServiceAccount,
	}
}

func isScript(executor tes.Executor) bool {
	return len(executor.Command) == 1 && strings.ContainsAny(executor.Command[0], " \t\n")
}
