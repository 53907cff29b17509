package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestPlanPrintsTheSameObjectsInEveryFormat(t *testing.T) {
	isolate(t)
	args := []string{"plan", "-", "--id", "t1", "--config", writeFile(t, "Kubernetes: {JobsNamespace: batch}")}

	stdout, _ := stowage(t, exitOK, hello, append(args, "-o", "json")...)
	var list metav1.PartialObjectMetadataList
	require.NoError(t, json.Unmarshal([]byte(stdout), &list))
	assert.Equal(t, metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, list.TypeMeta)
	require.NotEmpty(t, list.Items)
	assert.Equal(t, "Job batch/t1", list.Items[0].Kind+" "+list.Items[0].Namespace+"/"+list.Items[0].Name)

	stream, _ := stowage(t, exitOK, hello, append(args, "-o", "yaml")...)
	table, _ := stowage(t, exitOK, hello, args...)
	documents := strings.Split(stream, "\n---\n")
	require.Len(t, documents, len(list.Items))
	for i, want := range list.Items {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(documents[i]), &object))
		assert.Equal(t, want, object)
		assert.Regexp(t, want.Kind+" +batch +"+want.Name, table)
	}
}

func TestPlanListsTheFaultsOfTheTaskAndOfTheDocumentTogether(t *testing.T) {
	isolate(t)
	stdout, stderr := stowage(t, exitFailure, "executor: []", "plan", "-", "--config", writeFile(t, "Workers: {}"))
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, `did you mean "executors"`)
	assert.Contains(t, stderr, `did you mean "Worker"`)
}

func TestValidateAnswersByExitCodeAndAsData(t *testing.T) {
	isolate(t)
	stdout, _ := stowage(t, exitOK, "Worker: {LeaveWorkDir: true}", "config", "validate", "-")
	assert.Equal(t, "standard input is valid\n", stdout)

	stdout, stderr := stowage(t, exitFailure, "Worker: {LogTailSize: -1}", "config", "validate", "-", "-o", "json")
	assert.JSONEq(t, `{"valid": false, "faults": [{"field": "Worker.LogTailSize", "message": "must not be negative"}]}`, stdout)
	assert.Contains(t, stderr, "Worker.LogTailSize: must not be negative")
}

func TestMigrateTouchesTheFileOnlyWhenAskedAndKeepsItsMode(t *testing.T) {
	isolate(t)
	const old = "Database: boltdb\nKubernetes: {PVCMode: shared}\n"
	name := writeFile(t, old)
	before, err := os.Stat(name)
	require.NoError(t, err)
	content := func() string {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		return string(data)
	}

	printed, stderr := stowage(t, exitOK, "", "config", "migrate", name)
	assert.Contains(t, printed, "claimName: funnel-pvc")
	assert.Contains(t, stderr, "still to mend: Database:")
	assert.Equal(t, old, content())

	stdout, _ := stowage(t, exitOK, "", "config", "migrate", name, "-w")
	assert.Empty(t, stdout)
	assert.Equal(t, printed, content())
	after, err := os.Stat(name)
	require.NoError(t, err)
	assert.Equal(t, before.Mode(), after.Mode())
}

func TestAMistakeInTheCommandLineHasItsOwnExitCode(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		"task lsit":                  `did you mean "list"`,
		"task get":                   "the form is: stowage task get ID",
		"version -o xml":             "must be table, json or yaml",
		"plan - --id Upper":          "--id:",
		"plan - --config -":          "only one of",
		"config migrate - -w":        "needs a file",
		"run - --config stowed.yaml": "--config has no effect here",
	} {
		stdout, stderr := stowage(t, exitUsage, hello, strings.Fields(line)...)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
}

func TestVersionAndCompletionNeedNothing(t *testing.T) {
	stdout, _ := stowage(t, exitOK, "", "version")
	assert.Contains(t, stdout, "stowage dev")
	stdout, _ = stowage(t, exitOK, "", "completion", "bash")
	assert.Contains(t, stdout, "bash completion")
}
