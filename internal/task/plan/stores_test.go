package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const everyStore = classClaim + `
GenericS3: [{Bucket: b, CredentialsSecret: s3}]
GCS: [{Bucket: b, Prefixes: [ours], CredentialsSecret: gcs}]
AzureBlob: [{Account: account, CredentialsSecret: azure}]
DRS: [{Host: drs.example.org, CredentialsSecret: drs}]
FTP: [{Host: ftp.example.org, Prefixes: [ours], CredentialsSecret: ftp}]
`

func reading(url string) tes.Task {
	task := simpleTask()
	task.Inputs = []tes.Input{{Path: "/in/a", URL: url}}
	return task
}

func TestAWorkerGetsTheProgramAndTheSecretsThatItsURLsNeedAndNoOthers(t *testing.T) {
	for url, want := range map[string]string{
		"s3://b/a": "stowage-step s3", "gs://b/ours/a": "stowage-cloud gcs", "https://account.blob.core.windows.net/c/a": "stowage-cloud azure",
		"ftp://ftp.example.org/ours/a": "stowage-step ftp", "ftp://ftp.example.org/theirs/a": "stowage-step", "ftp://ftp.example.org.evil/ours/a": "stowage-step",
		"https://storage.googleapis.com/b/theirs/a": "stowage-step", "https://other.blob.core.windows.net/c/a": "stowage-step",
		"drs://drs.example.org/a": "stowage-cloud s3 gcs azure drs ftp",
	} {
		_, worker := workerOf(t, build(t, everyStore, reading(url)))
		got := worker.Command[:1:1]
		for _, env := range worker.Env {
			if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef.Name != got[len(got)-1] {
				got = append(got, env.ValueFrom.SecretKeyRef.Name)
			}
		}
		assert.Equal(t, want, strings.Join(got, " "), url)
	}
	for url, section := range map[string]string{"gs://b/theirs/a": "GCS", "az://other/c/a": "AzureBlob"} {
		_, err := plan.Build(request(t, everyStore, reading(url)))
		assertFault(t, err, "inputs[0].url", "no entry of "+section)
	}
}

func TestALargeTaskNeedsAnArchiveAndLeavesItsInputsThere(t *testing.T) {
	task := simpleTask()
	for i := range 5000 {
		task.Inputs = append(task.Inputs, tes.Input{Path: fmt.Sprintf("/in/%0200d", i), URL: "s3://b/a"})
	}
	r := request(t, everyStore, task)
	_, err := plan.Build(r)
	assertFault(t, err, "inputs", "set archive.url")

	r.Archive = plan.Archive{Archive: api.Archive{URL: "s3://archive/tasks"}, CredentialsSecret: "archive"}
	r.Archived = &api.ArchivedInputs{Key: []byte("key")}
	job, _ := workerOf(t, mustBuild(t, r))
	manifest, err := plan.ManifestOf(job)

	require.NoError(t, err)
	assert.Empty(t, manifest.Task.Inputs)
	assert.Equal(t, "s3://archive/tasks/"+protocol.ArchivedName([]byte("key")), manifest.Archived.URL)
	assert.Len(t, manifest.Transfers.Endpoints, 5, "the archive is not among the task's own")
}

func TestAnOperationHasOneJobAndNoStorageOfItsOwn(t *testing.T) {
	r := request(t, everyStore+withCache, tes.Task{})
	r.Operation = &api.Operation{Kind: api.WarmCache, URLs: []string{"gs://b/ours"}}
	built := mustBuild(t, r)

	require.Len(t, built.Jobs, 1)
	assert.Empty(t, built.Storage.Holdings().Names())
	assert.Equal(t, []string{"cache"}, claimsOf(&built.Jobs[0].Object))
	recovered, err := plan.Recover(&built.Jobs[0].Object)
	require.NoError(t, err)
	assert.Equal(t, built.Cleanup, recovered)

	for at, operation := range map[fault.Path]api.Operation{
		"urls": {Kind: api.DropCache}, "inputs[0].url": {Kind: api.WarmCache, URLs: []string{"gs://b/theirs"}},
		"namespace": {Kind: api.FillVolume, URLs: []string{"s3://b/a"}, Namespace: "another", Claim: "volume"},
	} {
		r.Operation = &operation
		_, err := plan.Build(r)
		assertFault(t, err, at, "")
	}
}
