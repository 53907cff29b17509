package strict_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
	"github.com/stowage-dev/stowage/tests/mutate"
)

type Inner struct {
	Depth int8 `json:"depth"`
}

type sample struct {
	*Inner
	Name    string            `json:"name"`
	On      bool              `json:"on"`
	Count   uint16            `json:"count"`
	Ratio   float64           `json:"ratio"`
	Note    *string           `json:"note"`
	Items   []string          `json:"items"`
	Labels  map[string]string `json:"labels"`
	Raw     json.RawMessage   `json:"raw"`
	Size    resource.Quantity `json:"size"`
	Wait    metav1.Duration   `json:"wait"`
	When    time.Time         `json:"when"`
	Volume  corev1.Volume     `json:"volume"`
	Skipped string            `json:"-"`
}

func decode(text string, opts ...strict.Option) (sample, error) {
	var into sample
	faults := strict.Decode([]byte(text), &into, opts...)
	return into, faults.Err()
}

const everyKind = `
depth: -3
on: yes
count: "0x10"
ratio: .5
note: ""
raw: {a: [1.10, 010, true, ~, "x"]}
size: 0.5
wait: 90s
when: 2030-01-31T12:00:00Z
volume: {name: v, secret: {defaultMode: 0440}}
`

func TestEveryKindOfFieldIsFilled(t *testing.T) {
	got, err := decode(everyKind)
	require.NoError(t, err)
	assert.Equal(t, &Inner{Depth: -3}, got.Inner)
	assert.True(t, got.On)
	assert.EqualValues(t, 16, got.Count)
	assert.InDelta(t, 0.5, got.Ratio, 0)
	assert.Equal(t, new(""), got.Note)
	assert.Contains(t, string(got.Raw), `[1.10,"010",true,null,"x"]`)
	assert.Equal(t, "500m", got.Size.String())
	assert.Equal(t, 90*time.Second, got.Wait.Duration)
	assert.Equal(t, 2030, got.When.Year())
	assert.EqualValues(t, 0o440, *got.Volume.Secret.DefaultMode)
}

var refusals = map[string]string{
	"":                                   "the document is empty",
	"# nothing\n---\n":                   "the document is empty",
	"// nothing\n{":                      "the JSON ends too early",
	"- a":                                "the document must be a map",
	"name: a\n---\nname: b":              "line 2: a second document starts here",
	"{\"name\": \"a\"}\n{}":              "line 2: a second document starts here",
	`{"name": "a"} x`:                    "text after the end",
	"{\"name\": \"a\nb\"}":               "not valid JSON",
	`{"items": [,]}`:                     "not valid JSON",
	`{"items": ["a"] /* open`:            "not valid JSON",
	"name: a\nname: b":                   "name: is a duplicate key; keep only one (line 2)",
	`{"labels": {"a": "1", "a": "2"}}`:   "labels.a: is a duplicate key",
	"raw: {a: [{b: 1, b: 2}]}":           "raw.a[0].b: is a duplicate key",
	"Name: a":                            `Name: is an unknown key (did you mean "name"?)`,
	"Skipped: a":                         "Skipped: is an unknown key",
	`"a\e[2J": 1`:                        `"a\x1b[2J": is an unknown key`,
	"depth: 128":                         "out of range",
	"count: -1":                          "out of range",
	"count: 1.5":                         `count: must be a whole number, not "1.5"`,
	"count: 010":                         "could be octal or decimal",
	"ratio: .nan":                        "must be a number",
	"ratio: 1,5":                         "must be a number",
	"on: 2":                              "must be true or false",
	"wait: 30":                           "wait: must be a duration with a unit",
	"size: 4GB":                          "size: must be a quantity",
	"size: 1e-999999999":                 "size: must be a quantity",
	"name: {{.TaskId}}":                  "quote a value that starts with {{",
	"size: {{.DiskGb}}Gi":                "quote a value that starts with {{",
	"labels:\n\ta: b":                    "indent with spaces",
	"on: true\nname:\u00a0a\ncount: 1\n": "no-break space",
	"```yaml\nname: a\n```":              "Markdown code fence",
	"on: true\nname: caf\xe9":            "line 2: this is not UTF-8",
	"\uFEFFon: true\nname: caf\xe9":      "line 2: this is not UTF-8",
	"o\x00n\x00:\x00":                    "line 1: this is not UTF-8",
	"{\n/* a\n*/ \"on\": true,\n\"count\": [\n]\n}": "count: must be a whole number, not a list (line 4)",
	"{\"on\": true\n\"count\": 1}":                  "line 2: this is not valid JSON",
	"name: !secret":                                 "quote a value that starts with !",
	"name: *secret":                                 "quote a value that starts with *",
	"<<: text":                                      "<< needs a map",
	"raw: &self [*self]":                            "an alias contains itself",
}

func TestAFaultNamesItsCause(t *testing.T) {
	for text, want := range refusals {
		_, err := decode(text)
		if assert.ErrorContains(t, err, want, text) {
			assert.NotContains(t, err.Error(), "secret", "a value that is no YAML may be a password")
		}
	}
}

func TestWhatIsValidIsFilledBesideAFault(t *testing.T) {
	got, err := decode("count: x\nitems: [a, [], c]\nname: kept", strict.At("Outer"))
	require.ErrorContains(t, err, "Outer.items[1]: must be text")
	assert.Equal(t, sample{Name: "kept", Items: []string{"a", "", "c"}}, got)
}

func TestOwnKeysWinOverMergedOnesAndEarlierSourcesOverLater(t *testing.T) {
	got, err := decode("raw: [&a {x: a, y: a}, &b {y: b, z: b}]\nlabels: {<<: [*a, *b], x: own}")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"x": "own", "y": "a", "z": "b"}, got.Labels)
}

func TestDecodingOverACopyLeavesTheOriginalAlone(t *testing.T) {
	const original = "{depth: 1, note: old, items: [a, b], labels: {k: old, kept: x}, raw: [1, 2], name: same}"
	base, _ := decode(original)
	overlay := base
	require.Empty(t, strict.Decode([]byte("{depth: 2, note: new, items: [c], labels: {k: new}, raw: [3], name: null}"), &overlay))

	untouched, _ := decode(original)
	merged, _ := decode("{depth: 2, note: new, items: [c], labels: {k: new, kept: x}, raw: [3], name: same}")
	assert.Equal(t, untouched, base)
	assert.Equal(t, merged, overlay)
}

func TestAnyCaseStopsAtAnExactTypeAndCountsSpellingsAsOneKey(t *testing.T) {
	_, err := decode("{NAME: a, name: b, Volume: {Name: v}, ON: true}", strict.AnyCase(), strict.ExactCase[corev1.Volume]())
	require.EqualError(t, err, "name: is a duplicate key; keep only one\n"+`volume.Name: is an unknown key (did you mean "name"?)`)
}

func TestOnlyAnUnusedKeyMayStayWhileItIsBlank(t *testing.T) {
	opts := []strict.Option{strict.Retired[sample]("is gone", "old"), strict.Unused[sample]("is idle", "a", "b")}
	_, err := decode(`{old: "", a: {x: "", y: [], z: false}, b: hunter2}`, opts...)
	require.EqualError(t, err, "old: is gone\nb: is idle")
}

func TestOnlyACloseNameIsSuggested(t *testing.T) {
	known := []string{"url", "path", "executors", "cpu_cores", "log.level"}
	for name, want := range map[string]string{
		"ulr": "url", "excutors": "executors", "CpuCore": "cpu_cores", "cpu": "cpu_cores", "level": "log.level",
	} {
		assert.Equal(t, fmt.Sprintf(" (did you mean %q?)", want), strict.Suggest(name, known))
	}
	for _, name := range []string{"", "x", "remarks"} {
		assert.Empty(t, strict.Suggest(name, known), name)
	}
}

func TestCombineDropsOnlyWhatAnUnreadFieldExplains(t *testing.T) {
	at := func(paths ...fault.Path) (faults fault.List) {
		for _, path := range paths {
			faults.Add(path, "wrong")
		}
		return faults
	}
	assert.Equal(t, at("a[1].b", "a[1].bc", "a[10]", "a", ""), strict.Combine(at("a[1].b"), at("a[1].b.c", "a[1]", "a[1].bc", "a[10]", "a", "")))
}

func FuzzAnyInputDecodesToValidJSONOrToFaults(f *testing.F) {
	for text := range mutate.Corpus(2000, append(slices.Collect(maps.Keys(refusals)), everyKind)...) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decode(string(data), strict.AnyCase())
		var raw json.RawMessage
		if len(strict.Decode(data, &raw)) == 0 {
			require.True(t, json.Valid(raw), "%s", raw)
		}
	})
}
