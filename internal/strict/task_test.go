package strict_test

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/strict"
	"github.com/stowage-dev/stowage/tests/mutate"
)

const (
	cleanYAML = "name: größe 😀\nresources:\n  cpu_cores: 4\nexecutors:\n  - image: a/b\n    command:\n      - sh\n      - |\n        x // y\n"
	cleanJSON = `{"name": "größe 😀", "resources": {"cpu_cores": 4},
"executors": [{"image": "a/b", "command": ["sh", "x // y\n"]}]}`
)

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

var spellings = map[string]string{
	"YAML":                  cleanYAML,
	"JSON":                  cleanJSON,
	"YAML with CRLF":        strings.ReplaceAll(cleanYAML, "\n", "\r\n"),
	"JSON with a BOM":       "\uFEFF" + cleanJSON,
	"UTF-16LE":              utf16(unicode.LittleEndian, unicode.UseBOM, cleanYAML),
	"UTF-16BE":              utf16(unicode.BigEndian, unicode.UseBOM, cleanJSON),
	"document markers":      "# a task\n---\n" + cleanYAML + "---\n",
	"camelCase":             strings.Replace(cleanYAML, "cpu_cores", "cpuCores", 1),
	"a quoted number":       strings.Replace(cleanJSON, "4", `"4"`, 1),
	"a whole fraction":      strings.Replace(cleanJSON, "4", "4.0", 1),
	"JSON escapes and tabs": strings.NewReplacer("😀", `\ud83d\ude00`, "a/b", `a\/b`, "\n", "\n\t").Replace(cleanJSON),
	"JSON with comments":    "// one\n# two\n" + strings.Replace(cleanJSON, "\n", " /* \"three\n */", 1) + "// four",
	"JSON with # comments":  "# \"one\"\n" + strings.Replace(cleanJSON, "\n", " # \"two /*\n", 1),
	"trailing commas":       strings.Replace(cleanJSON, "]}]}", ",],},/**/],}", 1),
	"read-only fields":      cleanYAML + "id: ''\nstate: COMPLETE\ncreationTime: ''\nlogs: [{}]\n",
	"nulls":                 cleanYAML + "inputs:\ntags: null\n",
	"flow YAML":             `{name: größe 😀, resources: {cpu_cores: 4}, executors: [{image: a/b, command: [sh, "x // y\n"]}]}`,
}

func TestEverySpellingOfATaskReadsTheSame(t *testing.T) {
	want := tes.Task{
		Name:      "größe 😀",
		Resources: tes.Resources{CPUCores: 4},
		Executors: []tes.Executor{{Image: "a/b", Command: []string{"sh", "x // y\n"}}},
	}
	for name, text := range spellings {
		t.Run(name, func(t *testing.T) {
			got, err := strict.Task([]byte(text))
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func TestWhatLooksLikeACommentInAJSONStringIsKept(t *testing.T) {
	task, err := strict.Task([]byte(`{"executors": [{"image": "a", "command": ["#!", "a # \" /* b */ ,]", "\\"]}]} # end`))
	require.NoError(t, err)
	assert.Equal(t, []string{"#!", `a # " /* b */ ,]`, `\`}, task.Executors[0].Command)
}

func TestAScalarKeepsItsSourceTextInATextField(t *testing.T) {
	task, err := strict.Task([]byte(`
tags: {empty: null, Mixed_Case: 2030-01-01}
executors: [{image: a, command: [sleep, 1.10, 1e3, true, 0x1F], env: {A: 010, 7: no}}]`))
	require.NoError(t, err)
	assert.Equal(t, []string{"sleep", "1.10", "1e3", "true", "0x1F"}, task.Executors[0].Command)
	assert.Equal(t, map[string]string{"A": "010", "7": "no"}, task.Executors[0].Env)
	assert.Equal(t, map[string]string{"empty": "", "Mixed_Case": "2030-01-01"}, task.Tags)
}

func TestAllFaultsOfATaskAreListedOnce(t *testing.T) {
	_, err := strict.Task([]byte(`resources: {cpuCores: many, ram_gb: -1}
executors:
  - imgae: a
    command: echo hello
  - image: b
    command: [null]
    workdir: here
inputs: [{path: /in, url: [x]}]
`))
	require.EqualError(t, err, `resources.cpu_cores: must be a number such as 2 or 0.5, with no unit, not "many" (line 1)
executors[0].imgae: is an unknown key (did you mean "image"?) (line 3)
executors[0].command: must be a list such as [a, b], not text (line 4)
executors[1].command[0]: is null; remove it, or quote it if it is meant as text (line 6)
inputs[0].url: must be text, not a list; quote text that holds ": " or starts with a bracket or brace (line 8)
resources.ram_gb: -1 must be a number of gigabytes from 0 to 1073741824
executors[0].image: is required
executors[1].workdir: "here" must be an absolute path`)
}

func TestAnUnreadableTaskHasOneFault(t *testing.T) {
	for _, text := range []string{"", "a: [", "[1]", "words"} {
		_, err := strict.Task([]byte(text))
		faults, _ := errors.AsType[fault.List](err)
		assert.Len(t, faults, 1, text)
	}
}

const everyPart = `inputs: [{path: /in/a, content: x}, {path: /in/b, url: "s3://b/k", type: DIRECTORY}]
outputs: [{path: "/out/*.txt", path_prefix: /out, url: "file:///files/"}]
volumes: [/scratch]
tags: {a: b}
resources: {ram_gb: 0.5, zones: [east], backend_parameters: {gpu_count: 1}}
executors: [{image: a, command: [b], workdir: /w, stdin: /in/a, stdout: /out/log, env: {A: b}, ignore_error: true}]
`

func FuzzAnAcceptedTaskSurvivesARoundTrip(f *testing.F) {
	for text := range mutate.Corpus(2000, append(slices.Collect(maps.Values(spellings)), everyPart)...) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		task, err := strict.Task(data)
		if err != nil {
			require.ErrorAs(t, err, new(fault.List))
			return
		}
		first, err := json.Marshal(task)
		require.NoError(t, err)
		again, err := strict.Task(first)
		require.NoError(t, err)
		second, err := json.Marshal(again)
		require.NoError(t, err)
		require.JSONEq(t, string(first), string(second))
	})
}
