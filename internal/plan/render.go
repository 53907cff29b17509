package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

const maxRenderedBytes = 512 << 10

// variables are what a template can name. The values differ in type, as in
// any data for text/template.
type variables map[string]any

var missingKey = regexp.MustCompile(`map has no entry for key "(\w+)"`)

// render runs one Go template, in bounded time and memory.
func render(text string, vars variables) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	parsed, err := template.New("").Option("missingkey=error").Funcs(boundedFuncs()).Parse(text)
	if err != nil {
		return "", templateError(err)
	}
	if err := checkBounded(parsed.Root, false); err != nil {
		return "", err
	}
	var out boundedBuffer
	if err := parsed.Execute(&out, vars); err != nil {
		if match := missingKey.FindStringSubmatch(err.Error()); match != nil {
			known := slices.Sorted(maps.Keys(vars))
			return "", fmt.Errorf("has no variable .%s%s; the variables are %s",
				match[1], strict.Suggest(match[1], known), strings.Join(known, ", "))
		}
		return "", templateError(err)
	}
	return out.String(), nil
}

func templateError(err error) error {
	return fmt.Errorf("is not a valid template: %s", strings.Replace(err.Error(), "template: :", "line ", 1))
}

// checkBounded refuses the constructs that could loop for long with no output:
// calls to templates, nested ranges, and ranges over anything but a variable.
func checkBounded(node parse.Node, inRange bool) error {
	var branch *parse.BranchNode
	switch node := node.(type) {
	case *parse.ListNode:
		if node == nil {
			return nil
		}
		for _, child := range node.Nodes {
			if err := checkBounded(child, inRange); err != nil {
				return err
			}
		}
		return nil
	case *parse.TemplateNode:
		return errors.New("must not call another template")
	case *parse.IfNode:
		branch = &node.BranchNode
	case *parse.WithNode:
		branch = &node.BranchNode
	case *parse.RangeNode:
		subject := strings.TrimPrefix(node.Pipe.Cmds[0].String(), "$")
		if inRange || len(node.Pipe.Cmds) > 1 || !slices.Contains(rangeable, subject) {
			return fmt.Errorf("may range, one level deep, only over %s", strings.Join(rangeable, ", "))
		}
		branch, inRange = &node.BranchNode, true
	default:
		return nil
	}
	if err := checkBounded(branch.List, inRange); err != nil {
		return err
	}
	return checkBounded(branch.ElseList, inRange)
}

var rangeable = []string{".Command", ".Env", ".ExtraLabels", ".NodeSelector", ".Tolerations", ".Volumes"}

// boundedFuncs replaces the built-in functions that make text. A template could
// otherwise double a variable until memory ran out, and never write a byte.
func boundedFuncs() template.FuncMap {
	const maxOperands = 32
	var made boundedBuffer
	bounded := func(makeText func(...any) string) func(...any) (string, error) {
		return func(operands ...any) (string, error) {
			if len(operands) > maxOperands {
				return "", fmt.Errorf("it takes at most %d values", maxOperands)
			}
			text := makeText(operands...)
			_, err := made.Write([]byte(text))
			return text, err
		}
	}
	return template.FuncMap{
		"print": bounded(fmt.Sprint), "println": bounded(fmt.Sprintln),
		"html": bounded(template.HTMLEscaper), "js": bounded(template.JSEscaper), "urlquery": bounded(template.URLQueryEscaper),
		"printf": func(format string, operands ...any) (string, error) {
			if strings.Count(format, "%") > maxOperands {
				return "", fmt.Errorf("it takes at most %d verbs", maxOperands)
			}
			return bounded(func(operands ...any) string { return fmt.Sprintf(format, operands...) })(operands...)
		},
	}
}

type boundedBuffer struct{ text strings.Builder }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxRenderedBytes {
		return 0, fmt.Errorf("its output passes %d bytes", maxRenderedBytes)
	}
	return b.text.Write(p)
}

func (b *boundedBuffer) String() string { return b.text.String() }

// renderDocument renders a template of a whole YAML document into an object,
// and reports whether that went without fault.
func renderDocument[T any](p *planner, at fault.Path, text string, vars variables, into *T) bool {
	rendered, err := render(text, vars)
	if err != nil {
		p.faults.Add(at, "%v", err)
		return false
	}
	faults := strict.Decode([]byte(rendered), into, strict.At(at))
	p.faults.Merge(faults)
	return len(faults) == 0
}

// renderValues renders each string value of a JSON object on its own, so that
// no variable can change the object's shape, and then decodes the object.
func renderValues[T any](p *planner, at fault.Path, raw json.RawMessage, vars variables, into *T) bool {
	var faults fault.List
	rendered, err := mapStrings(at, raw, func(at fault.Path, text string) string {
		out, err := render(text, vars)
		if err != nil {
			faults.Add(at, "%q %v", text, err)
		}
		return out
	})
	if err != nil {
		faults.Add(at, "%v", err)
	}
	if len(faults) == 0 {
		faults = strict.Decode(rendered, into, strict.At(at))
	}
	p.faults.Merge(faults)
	return len(faults) == 0
}

// mapStrings replaces each string value in a JSON document.
func mapStrings(at fault.Path, raw json.RawMessage, change func(fault.Path, string) string) (json.RawMessage, error) {
	var err error
	switch raw = bytes.TrimSpace(raw); {
	case bytes.HasPrefix(raw, []byte(`"`)):
		var text string
		if err := json.Unmarshal(raw, &text); err != nil {
			return nil, err
		}
		return json.Marshal(change(at, text))
	case bytes.HasPrefix(raw, []byte("[")):
		var items []json.RawMessage
		err = json.Unmarshal(raw, &items)
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = mapStrings(at.Index(i), items[i], change)
		}
		if err == nil {
			return json.Marshal(items)
		}
	case bytes.HasPrefix(raw, []byte("{")):
		var fields map[string]json.RawMessage
		err = json.Unmarshal(raw, &fields)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if err == nil {
				fields[key], err = mapStrings(at.Field(key), fields[key], change)
			}
		}
		if err == nil {
			return json.Marshal(fields)
		}
	}
	return raw, err
}
