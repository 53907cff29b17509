package funnel

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"github.com/stowage-dev/stowage/internal/strict"
)

// An old template is text that becomes YAML once it is rendered, and a native
// one is YAML whose strings are rendered. To get from one to the other, the old
// one is rendered with a marker for each variable, the result is parsed, and
// the markers are turned back into variables. That is faithful only if the
// template copies its variables unchanged, so it is then tried on real values.

// sample is a value for each variable that a native template has.
type sample map[string]any

// replacer turns each value of s into what the function gives for its variable.
func (s sample) replacer(with func(name string) string) *strings.Replacer {
	var pairs []string
	for name, value := range s {
		if marker := fmt.Sprint(value); marker != "" {
			pairs = append(pairs, marker, with(name))
		}
	}
	return strings.NewReplacer(pairs...)
}

// markers leaves a variable empty if it is empty today, so that a test of it
// goes the way that it does today.
func markers(today sample) sample {
	marked := sample{
		"TaskId": "zq-task-qz", "Namespace": "zq-namespace-qz", "DiskGb": 918273.0,
		"Bucket": "zq-bucket-qz", "Region": "zq-region-qz", "KmsKeyID": "zq-key-qz",
	}
	for name, value := range today {
		if value == "" {
			marked[name] = ""
		}
	}
	return marked
}

var (
	condition = regexp.MustCompile(`\{\{-?\s*(if|with)\s`)
	// unbounded matches the actions that can loop, which no PV or claim needs.
	unbounded = regexp.MustCompile(`\{\{-?\s*(range|template|block)\s`)
)

// convert turns the old template under key into a native one.
func (m *migration) convert(key string) (*yaml.Node, error) {
	source := child(m.kubernetes, key).Text
	today := sample{
		"TaskId": "task-a", "DiskGb": 1.0, "Namespace": cmp.Or(m.text("JobsNamespace"), m.text("Namespace"), "default"),
		"Bucket": child(m.s3, "Bucket").Text, "Region": child(m.s3, "Region").Text, "KmsKeyID": child(m.s3, "KmsKeyID").Text,
	}
	marked := markers(today)
	rendered, err := m.render(key, marked)
	if err != nil {
		return nil, err
	}
	large := maps.Clone(today)
	large["TaskId"], large["DiskGb"] = "another-task-with-a-longer-id", 65537.0
	for _, trial := range []sample{today, large} {
		fill := marked.replacer(func(name string) string { return fmt.Sprint(trial[name]) })
		if want, err := m.render(key, trial); err != nil || want != fill.Replace(rendered) {
			return nil, unfaithful(key, "it compares or reshapes a variable")
		}
	}

	parsed, err := strict.Parse([]byte(rendered))
	if err != nil {
		return nil, unfaithful(key, err.Error())
	}
	var document yaml.Node
	if parsed.Kind != strict.Map || strings.Contains(rendered, "{{") ||
		yaml.Unmarshal([]byte(rendered), &document) != nil || document.Content[0].Kind != yaml.MappingNode {
		return nil, unfaithful(key, "it does not render to one plain Kubernetes object")
	}
	object := document.Content[0]
	if !restoreVariables(object, marked.replacer(func(name string) string { return "{{." + name + "}}" })) {
		return nil, unfaithful(key, "it has a variable in a key, and only values are rendered")
	}
	if condition.MatchString(source) {
		m.note("the conditions in Kubernetes.%s were settled with this file's values, and will not follow a change to them", key)
	}
	if strings.Contains(source, ".DiskGb") {
		m.note("a task that asks for no disk size now gets Kubernetes.Resources.Defaults.DiskGb")
	}
	return object, nil
}

func unfaithful(key, reason string) error {
	return cannotMigrate(key, "cannot be converted faithfully: %s; write it under Kubernetes.Storage by hand", reason)
}

// render runs an old template, whose retired variables get their fixed values.
func (m *migration) render(key string, values sample) (string, error) {
	source := child(m.kubernetes, key).Text
	if unbounded.MatchString(source) {
		return "", unfaithful(key, "it has a loop, or calls another template")
	}
	variables := maps.Clone[map[string]any](values)
	for _, retired := range modeKeys {
		variables[retired] = m.text(retired)
	}
	variables["PVCMode"], variables["PVCName"] = m.mode, fmt.Sprintf("%s-%s", values["TaskId"], workspaceName)
	if m.mode != "pvc" {
		variables["StorageClassName"] = ""
	}
	var out strings.Builder
	parsed, err := template.New(key).Option("missingkey=error").Parse(source)
	if err == nil {
		err = parsed.Execute(&out, variables)
	}
	if err != nil {
		return "", unfaithful(key, err.Error())
	}
	return out.String(), nil
}

// restoreVariables reports false if a marker is in a key.
func restoreVariables(n *yaml.Node, restore *strings.Replacer) bool {
	n.HeadComment, n.LineComment, n.FootComment = restore.Replace(n.HeadComment), restore.Replace(n.LineComment), restore.Replace(n.FootComment)
	if text := restore.Replace(n.Value); text != n.Value {
		n.Value, n.Tag, n.Style = text, "!!str", yaml.DoubleQuotedStyle
	}
	for i, inner := range n.Content {
		before := inner.Value
		if !restoreVariables(inner, restore) || (n.Kind == yaml.MappingNode && i%2 == 0 && inner.Value != before) {
			return false
		}
	}
	return true
}
