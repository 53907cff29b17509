package bench

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/seaweed"
)

// BenchmarkS3 needs no lab. Each program uploads a directory to a new bucket
// and downloads it again, so that each has its own checksums to verify.
func BenchmarkS3(b *testing.B) {
	server, err := seaweed.Start()
	require.NoError(b, err)
	b.Cleanup(server.Stop)
	program := filepath.Join(b.TempDir(), protocol.Program)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../../cmd/stowage-step")
	output, err := build.CombinedOutput()
	require.NoError(b, err, "%s", output)

	for _, load := range []s3Load{{name: "OneOf2GiB", files: 1, bytes: 2 << 30}, {name: "5000Of4KiB", files: 5000, bytes: 4 << 10}} {
		b.Run(load.name, func(b *testing.B) {
			r := s3Race{B: b, s3Load: load, server: server, program: program, parallel: storageconfig.Default().Worker.MaxParallelTransfers, task: b.TempDir()}
			r.compare(3)
		})
	}
}

type s3Load struct {
	name         string
	files, bytes int
}

type s3Race struct {
	*testing.B
	s3Load
	server   *seaweed.Server
	program  string
	parallel int
	// task is the directory of the task whose output both programs upload.
	task string
}

// s3Runs holds the runs of one program in one direction.
type s3Runs struct {
	times   []time.Duration
	peakKiB int
}

type s3Trips struct{ up, down s3Runs }

func (r s3Race) compare(rounds int) {
	want := r.plant()
	var step, rclone s3Trips
	turns := []func(bucket, dir string) string{
		func(bucket, dir string) string { return r.stepTrip(&step, bucket, dir) },
		func(bucket, dir string) string { return r.rcloneTrip(&rclone, bucket, dir) },
	}
	for round := range rounds {
		for i, trip := range turns {
			bucket, dir := fmt.Sprintf("trip-%d-%d-%d", r.files, round, i), r.TempDir()
			require.NoError(r, r.server.Admin.MakeBucket(r.Context(), bucket, minio.MakeBucketOptions{}))
			// The server allots a bucket's volumes at its first write.
			_, err := r.server.Admin.PutObject(r.Context(), bucket, "first", bytes.NewReader(make([]byte, 1<<20)), 1<<20, minio.PutObjectOptions{})
			require.NoError(r, err)
			require.Equal(r, want, r.sums(trip(bucket, dir)))
			require.NoError(r, os.RemoveAll(dir))
			require.NoError(r, r.server.Admin.RemoveBucketWithOptions(r.Context(), bucket, minio.RemoveBucketOptions{ForceDelete: true}))
		}
		slices.Reverse(turns)
	}
	r.ReportMetric(0, "ns/op")
	r.report("up", step.up, rclone.up)
	r.report("down", step.down, rclone.down)
}

func (r s3Race) report(direction string, step, rclone s3Runs) {
	r.Logf("%s: step %s in %d MiB; rclone %s in %d MiB", direction, spread(step.times), step.peakKiB>>10, spread(rclone.times), rclone.peakKiB>>10)
	r.ReportMetric(median(step.times).Seconds()/median(rclone.times).Seconds(), direction+"/rclone")
	r.ReportMetric(float64(step.peakKiB>>10), direction+"-MiB")
}

func dataOf(task string) string { return filepath.Join(task, protocol.DirFiles, "data") }

// plant writes bytes that the server cannot compress.
func (r s3Race) plant() map[string]uint32 {
	require.NoError(r, os.MkdirAll(dataOf(r.task), 0o755))
	noise := rand.NewChaCha8([32]byte{})
	for i := range r.files {
		file, err := os.Create(filepath.Join(dataOf(r.task), fmt.Sprint(i)))
		require.NoError(r, err)
		_, err = io.CopyN(file, noise, int64(r.bytes))
		require.NoError(r, err)
		require.NoError(r, file.Close())
	}
	syscall.Sync()
	return r.sums(dataOf(r.task))
}

func (r s3Race) sums(dir string) map[string]uint32 {
	entries, err := os.ReadDir(dir)
	require.NoError(r, err)
	sums := map[string]uint32{}
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		require.NoError(r, err)
		sum := crc32.NewIEEE()
		_, err = io.Copy(sum, file)
		require.NoError(r, err)
		require.NoError(r, file.Close())
		sums[entry.Name()] = sum.Sum32()
	}
	return sums
}

// stepTrip returns the directory that it downloaded to, as does rcloneTrip.
func (r s3Race) stepTrip(trips *s3Trips, bucket, dir string) string {
	url := "s3://" + bucket + "/data"
	producer := tes.Task{ID: bucket, Outputs: []tes.Output{{Path: "/data", URL: url, Type: tes.Directory}}}
	r.time(new(s3Runs), r.step(protocol.VerbStage, r.task, producer))
	r.time(&trips.up, r.step(protocol.VerbUpload, r.task, producer))
	r.time(&trips.down, r.step(protocol.VerbStage, dir, tes.Task{ID: bucket, Inputs: []tes.Input{{Path: "/data", URL: url, Type: tes.Directory}}}))
	return dataOf(dir)
}

func (r s3Race) step(verb protocol.Verb, dir string, task tes.Task) *exec.Cmd {
	variables, err := protocol.Encode(protocol.EnvManifest, protocol.Manifest{Version: protocol.Version, Task: task, RequireOutputs: true, Transfers: protocol.Transfers{
		Parallel: r.parallel, Endpoints: []protocol.Endpoint{{URL: r.server.URL, Region: seaweed.Region, Identity: protocol.IdentitySecret}},
	}})
	require.NoError(r, err)
	cmd := exec.CommandContext(r.Context(), r.program, string(verb), dir)
	cmd.Env = []string{protocol.Endpoint{}.Variable(0, protocol.AccessKeyID) + "=" + seaweed.AccessKey, protocol.Endpoint{}.Variable(0, protocol.SecretAccessKey) + "=" + seaweed.SecretKey}
	for _, variable := range variables {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	return cmd
}

func (r s3Race) rcloneTrip(trips *s3Trips, bucket, dir string) string {
	remote := ":s3:" + bucket + "/data"
	r.time(&trips.up, r.rclone(dataOf(r.task), remote))
	r.time(&trips.down, r.rclone(remote, dir))
	return dir
}

// rclone gets the step's parallelism and part size, keeps its checksums, and is
// spared each request that the step does not make.
func (r s3Race) rclone(from, to string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), "rclone", "copy", from, to, "--config=", fmt.Sprint("--transfers=", r.parallel),
		"--s3-upload-cutoff=16M", "--s3-chunk-size=16M", "--s3-upload-concurrency=8",
		"--multi-thread-cutoff=16M", "--multi-thread-chunk-size=16M", "--multi-thread-streams=8",
		"--no-check-dest", "--s3-no-check-bucket", "--s3-no-head", "--use-server-modtime", "--inplace")
	cmd.Args, cmd.Env = append(cmd.Args, r.server.RcloneFlags()...), []string{"AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

func (r s3Race) time(runs *s3Runs, cmd *exec.Cmd) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	start, ended := time.Now(), make(chan error)
	require.NoError(r, cmd.Start())
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			runs.times = append(runs.times, time.Since(start))
			require.NoError(r, err, "%s", &output)
			return
		case <-time.After(50 * time.Millisecond):
			runs.peakKiB = max(runs.peakKiB, highWaterKiB(cmd.Process.Pid))
		}
	}
}

// highWaterKiB reads a live process, because the peak in its rusage starts at its parent's.
func highWaterKiB(pid int) (kiB int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // It may just have ended.
	_, rest, _ := bytes.Cut(status, []byte("VmHWM:"))
	_, _ = fmt.Sscan(string(rest), &kiB)
	return kiB
}
