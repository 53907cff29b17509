package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

const (
	maxRenderedBytes = 512 << 10
	maxWorkBytes     = 16 << 20
)

// work counts what all the templates of one plan have done: the text that they
// read and made, and that of each loop once for each of its turns.
type work int

func (w *work) add(bytes int) error {
	if *w += work(bytes); *w > maxWorkBytes {
		return fmt.Errorf("the templates of one task may read, repeat and make at most %d bytes", maxWorkBytes)
	}
	return nil
}

// variables are what a template can name. The values differ in type, as in
// any data for text/template.
type variables map[string]any

var missingKey = regexp.MustCompile(`map has no entry for key "(\w+)"`)

// render runs one Go template, in bounded time and memory.
func (w *work) render(text string, vars variables) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if err := w.add(len(text)); err != nil {
		return "", err
	}
	parsed, err := template.New("").Option("missingkey=error").Funcs(w.boundedFuncs()).Parse(text)
	if err != nil {
		return "", templateError(err)
	}
	if err := w.checkBounded(parsed.Root, vars, false); err != nil {
		return "", err
	}
	out := boundedBuffer{work: w}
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
func (w *work) checkBounded(node parse.Node, vars variables, inRange bool) error {
	var branch *parse.BranchNode
	switch node := node.(type) {
	case *parse.ListNode:
		if node == nil {
			return nil
		}
		for _, child := range node.Nodes {
			if err := w.checkBounded(child, vars, inRange); err != nil {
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
		if turns := reflect.ValueOf(vars[subject[1:]]); turns.IsValid() {
			if err := w.add(turns.Len() * len(node.List.String())); err != nil {
				return err
			}
		}
		branch, inRange = &node.BranchNode, true
	default:
		return nil
	}
	if err := w.checkBounded(branch.List, vars, inRange); err != nil {
		return err
	}
	return w.checkBounded(branch.ElseList, vars, inRange)
}

var rangeable = []string{".Command", ".Env", ".ExtraLabels", ".NodeSelector", ".Tolerations", ".Volumes"}

// boundedFuncs replaces the built-in functions that make text. A template could
// otherwise double a variable until memory ran out, and never write a byte.
func (w *work) boundedFuncs() template.FuncMap {
	const maxOperands = 32
	made := boundedBuffer{work: w}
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
			if padding.MatchString(format) && slices.ContainsFunc(operands, isCollection) {
				return "", errors.New("a width would pad every element of a list or a map; range over it")
			}
			return bounded(func(operands ...any) string { return fmt.Sprintf(format, operands...) })(operands...)
		},
	}
}

var padding = regexp.MustCompile(`%[^a-zA-Z%]*[\d*]`)

func isCollection(operand any) bool {
	kind := reflect.ValueOf(operand).Kind()
	return kind == reflect.Slice || kind == reflect.Map
}

type boundedBuffer struct {
	text strings.Builder
	work *work
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if err := b.work.add(len(p)); err != nil {
		return 0, err
	}
	if b.text.Len()+len(p) > maxRenderedBytes {
		return 0, fmt.Errorf("its output passes %d bytes", maxRenderedBytes)
	}
	return b.text.Write(p)
}

func (b *boundedBuffer) String() string { return b.text.String() }

// renderDocument renders a template of a whole YAML document into an object,
// and reports whether that went without fault.
func renderDocument[T any](p *planner, at fault.Path, text string, vars variables, into *T) bool {
	rendered, err := p.work.render(text, vars)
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
		out, err := p.work.render(text, vars)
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
	if len(raw) == 0 {
		return raw, nil // The document had null there.
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber() // A float64 would round large integers.
	var document any
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	return json.Marshal(changeStrings(at, document, change))
}

func changeStrings(at fault.Path, value any, change func(fault.Path, string) string) any {
	switch value := value.(type) {
	case string:
		return change(at, value)
	case []any:
		for i, item := range value {
			value[i] = changeStrings(at.Index(i), item, change)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			value[key] = changeStrings(at.Field(key), value[key], change)
		}
	}
	return value
}
