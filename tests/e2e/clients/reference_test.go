package clients

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

var motifs = []string{"CCGCCC", "GATTACA", "TATAAA"}

// makeReference returns a reference, and the table that each engine must make of it.
func makeReference() (reference, table string) {
	random, lines := rand.New(rand.NewPCG(1, 1)), make([]string, 4096)
	for i := range lines {
		bases := make([]byte, 63)
		for j := range bases {
			bases[j] = "ACGT"[random.IntN(4)]
		}
		lines[i] = string(bases) + "\n"
	}
	var rows []string
	for _, motif := range motifs {
		rows = append(rows, fmt.Sprint(motif, " ", len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.Contains(line, motif) }))))
	}
	return strings.Join(lines, ""), strings.Join(rows, "\n")
}

func example(t *testing.T, name string) string {
	t.Helper()
	name, err := filepath.Abs("../../../examples/" + name)
	require.NoError(t, err)
	return name
}

func tableOf(t *testing.T, outputs string) string {
	t.Helper()
	var values map[string]string
	require.NoError(t, json.Unmarshal([]byte(outputs), &values), outputs)
	return values["motifs.table"]
}

// Inside the lab's network, no engine has a route out.
func runSprocket(t *testing.T, s *harness.Stowage, store, reference string, env ...string) string {
	t.Helper()
	outcome := harness.Exec(t, s.Lab.Command(harness.Context(t), "env", append(env, example(t, "sprocket/run.sh"), store, reference)...))
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	return tableOf(t, outcome.Stdout)
}

func runCromwell(t *testing.T, s *harness.Stowage, config, reference string, javaOptions ...string) string {
	t.Helper()
	dir := s.Dir(t)
	inputs := fmt.Sprintf(`{"motifs.image": %q, "motifs.reference": %q, "motifs.wanted": ["%s"]}`, s.Lab.Image, reference, strings.Join(motifs, `", "`))
	harness.WriteFiles(t, dir, map[string]string{"inputs.json": inputs})
	javaOptions = append(javaOptions, "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dconfig.file="+example(t, "cromwell/"+config))
	outcome := harness.Exec(t, s.Lab.Command(harness.Context(t), "env", "--chdir", dir, "CROMWELL_ROOT="+dir+"/executions", "JAVA_OPTS="+strings.Join(javaOptions, " "),
		"AWS_ACCESS_KEY_ID="+s.Lab.S3Key, "AWS_SECRET_ACCESS_KEY="+s.Lab.S3Secret, "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"cromwell", "run", example(t, "sprocket/motifs.wdl"), "--inputs", "inputs.json", "--metadata-output", "metadata.json"))
	require.Zero(t, outcome.ExitCode, "%s\n%s", outcome.Stdout, outcome.Stderr)
	var metadata struct{ Outputs json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(read(t, dir+"/metadata.json")), &metadata))
	return tableOf(t, string(metadata.Outputs))
}

// bucketWith returns the name of a new bucket that holds reference.fa.
func bucketWith(t *testing.T, s *harness.Stowage, reference string) string {
	t.Helper()
	s3, bucket := s.Bucket(t)
	_, err := s3.PutObject(harness.Context(t), bucket, "reference.fa", strings.NewReader(reference), int64(len(reference)), minio.PutObjectOptions{})
	require.NoError(t, err)
	return bucket
}

// assertOneDownload checks that of the three tasks of a step that read a bucket's reference, two had it from the cache.
func assertOneDownload(t *testing.T, s *harness.Stowage, step, bucket, reference string) {
	t.Helper()
	ctx := harness.Context(t)
	harness.Eventually(t, func(c *assert.CollectT) {
		var cached []int64
		for task, err := range s.Client.All(ctx, starter.Filter{NamePrefix: step, State: tes.Complete}) {
			require.NoError(c, err)
			record, err := s.Client.Get(ctx, task.ID)
			require.NoError(c, err)
			if slices.ContainsFunc(record.Task.Inputs, func(in tes.Input) bool { return strings.Contains(in.URL, bucket) }) {
				assert.Equal(c, step, record.Task.Step())
				cached = append(cached, *record.Status.CachedBytes)
			}
		}
		assert.ElementsMatch(c, []int64{0, int64(len(reference)), int64(len(reference))}, cached)
	})
}

func TestSprocketOnS3DownloadsASharedReferenceOnce(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	reference, table := makeReference()
	bucket := bucketWith(t, s, reference)
	proxy, certificate := standInForAmazon(t, s)

	assert.Equal(t, table, runSprocket(t, s, "s3://"+bucket, "s3://"+bucket+"/reference.fa", "HTTPS_PROXY="+proxy.String(), "SSL_CERT_FILE="+certificate))

	assertOneDownload(t, s, "count", bucket, reference)
}

func TestCromwellOnS3DownloadsASharedReferenceOnce(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	reference, table := makeReference()
	bucket := bucketWith(t, s, reference)
	proxy, certificate := standInForAmazon(t, s)
	trusted := certificate + ".jks"
	imported := harness.Exec(t, s.Lab.Command(harness.Context(t), "keytool", "-importcert", "-noprompt", "-file", certificate, "-keystore", trusted, "-storetype", "jks", "-storepass", "changeit"))
	require.Zero(t, imported.ExitCode, imported.Stdout)

	assert.Equal(t, table, runCromwell(t, s, "stowage-s3.conf", "s3://"+bucket+"/reference.fa",
		"-Dhttp.proxyHost="+proxy.Hostname(), "-Dhttp.proxyPort="+proxy.Port(), "-Djavax.net.ssl.trustStore="+trusted))

	assertOneDownload(t, s, "motifs.count", bucket, reference)
}

func TestEveryEngineMakesTheSameTableFromFiles(t *testing.T) {
	t.Parallel()
	reference, table := makeReference()
	project := func(t *testing.T, s *harness.Stowage, files map[string]string) string {
		t.Helper()
		dir := s.Dir(t)
		harness.WriteFiles(t, dir, map[string]string{"reference.fa": reference})
		harness.WriteFiles(t, dir, files)
		return dir
	}
	t.Run("Sprocket", func(t *testing.T) {
		t.Parallel()
		s := harness.Shared(t)
		dir := project(t, s, nil)
		assert.Equal(t, table, runSprocket(t, s, "file://"+dir, dir+"/reference.fa"))
	})
	t.Run("Cromwell", func(t *testing.T) {
		t.Parallel()
		s := harness.Shared(t)
		dir := project(t, s, nil)
		assert.Equal(t, table, runCromwell(t, s, "stowage.conf", dir+"/reference.fa"))
	})
	t.Run("Snakemake", func(t *testing.T) {
		t.Parallel()
		in, run := withSnakemake(t)
		dir := project(t, in.Stowage, map[string]string{"motifs.smk": read(t, "testdata/motifs.smk")})
		outcome := run(dir, "motifs.smk", len(motifs))
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		for _, job := range submitted.FindAllStringSubmatch(outcome.Stderr, -1) {
			in.Finish(t, api.TaskID(job[1]), tes.Complete)
		}
		assert.Equal(t, table+"\n", read(t, dir+"/table.txt"))
	})
}
