package results

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	activities "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/deploy/image"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// shellImage holds a shell and these files, and is unlike that of any other test.
func shellImage(t *testing.T, files map[string]string) image.Spec {
	t.Helper()
	source, err := exec.LookPath("busybox")
	require.NoError(t, err)
	busybox, err := image.Program("/bin/busybox", source)
	require.NoError(t, err)
	spec := image.Spec{Entries: []image.Entry{busybox, {Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "/bin/sh", Mode: 0o777, Linkname: "busybox"}}}}
	spec.Cmd = []string{harness.Name("unused")}
	for path, content := range files {
		spec.Entries = append(spec.Entries, image.File(path, 0o644, []byte(content)))
	}
	return spec
}

// putOnNode gives the lab's node an image that no registry has.
func putOnNode(t *testing.T, in *harness.Installation, tag string, spec image.Spec) {
	t.Helper()
	var archive bytes.Buffer
	require.NoError(t, spec.Write(&archive, tag))
	load := in.Lab.Command(harness.Context(t), "ctr", "--namespace=k8s.io", "images", "import", "-")
	load.Stdin = &archive
	outcome := harness.Exec(t, load)
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
}

// privateRegistry returns a tag in one that the node reaches, with a way to move it, and makes the Secret "pull" for it.
func privateRegistry(t *testing.T, in *harness.Installation) (tag string, push func(image.Spec)) {
	t.Helper()
	listener, err := in.Lab.ListenOnLoopback(t.Context())
	require.NoError(t, err)
	address := listener.Addr().String()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "lab" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }() // It ends when the server is closed.
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	_, err = in.Kube.CoreV1().Secrets(in.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "pull"}, Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"username": "lab", "password": "secret"}}}`, address)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return address + "/tool:latest", func(spec image.Spec) {
		built, err := spec.Build()
		require.NoError(t, err)
		send := func(method, path string, kind types.MediaType, read func() ([]byte, error)) {
			body, err := read()
			require.NoError(t, err)
			request := httptest.NewRequest(method, fmt.Sprintf("/v2/tool/%s?digest=sha256:%x", path, sha256.Sum256(body)), bytes.NewReader(body))
			request.Header.Set("Content-Type", string(kind))
			reply := httptest.NewRecorder()
			images.ServeHTTP(reply, request)
			require.Equal(t, http.StatusCreated, reply.Code, reply.Body.String())
		}
		layers, err := built.Layers()
		require.NoError(t, err)
		layer, err := layers[0].Compressed()
		require.NoError(t, err)
		defer layer.Close()
		kind, err := built.MediaType()
		require.NoError(t, err)
		send(http.MethodPost, "blobs/uploads/", "", func() ([]byte, error) { return io.ReadAll(layer) })
		send(http.MethodPost, "blobs/uploads/", "", built.RawConfigFile)
		send(http.MethodPut, "manifests/latest", kind, built.RawManifest)
	}
}

// jobLog holds every Job that is made in a namespace.
type jobLog struct {
	mu   sync.Mutex
	jobs []*batchv1.Job
}

func logJobs(t *testing.T, in *harness.Installation) *jobLog {
	t.Helper()
	events, err := in.Kube.BatchV1().Jobs(in.Namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	l := &jobLog{}
	go func() {
		for event := range events.ResultChan() {
			if job, ok := event.Object.(*batchv1.Job); ok && event.Type == watch.Added {
				l.mu.Lock()
				l.jobs = append(l.jobs, job)
				l.mu.Unlock()
			}
		}
	}()
	return l
}

func (l *jobLog) has(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.jobs, func(job *batchv1.Job) bool { return job.Name == name })
}

// pods returns the Pods of the Jobs that run a task's executors or, for "inspection", that inspect images.
func (l *jobLog) pods(id api.TaskID) (pods []corev1.PodSpec) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, job := range l.jobs {
		if pod := job.Spec.Template.Spec; job.Labels[api.LabelTaskID] == string(id) && (id == "inspection" || len(plan.Executors(&pod)) > 0) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func TestAnImageIsInspectedOnceForAllTasksAndWorkers(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		made := logJobs(t, in)
		task := in.Script(`cat /app/shipped.txt /app/given /in/a`)
		task.Executors[0].Image, task.Inputs = in.Lab.UserImage, []tes.Input{inline("/app/given", "given\n"), inline("/in/a", "a\n")}

		ids := []api.TaskID{in.Submit(t, task), in.Submit(t, task), in.Submit(t, task)}
		for _, id := range ids {
			in.Finish(t, id, tes.Complete)
		}
		in.Kill(t)
		in.Start(t)
		ids = append(ids, in.Submit(t, task))

		for _, id := range ids {
			record := in.Finish(t, id, tes.Complete)
			assert.Equal(t, "shipped\ngiven\na\n", harness.Streams(record.Status)[0].Stdout)
			assert.Regexp(t, "^sha256:[0-9a-f]{64}$", record.TES().Logs[0].Metadata["image_digest:0"])
			pods := made.pods(id)
			require.Len(t, pods, 1, "no Job is made twice")
			assert.Empty(t, pods[0].InitContainers)
			assert.Len(t, pods[0].Containers, map[storageconfig.Layout]int{storageconfig.LayoutPod: 2, storageconfig.LayoutJobs: 1}[layout])
		}
		assert.Len(t, made.pods("inspection"), 1)
		assert.Empty(t, in.Objects(t, "inspection"))
	})
}

func TestATaskRunsWhatItsTagNamesNowWithMountsThatHideNothingOfIt(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		for _, source := range []string{"the node", "a private registry"} {
			t.Run(source, func(t *testing.T) {
				in := install(t, layout, "Kubernetes: {ImagePullSecrets: [pull]}")
				made, dir := logJobs(t, in), in.Dir(t)
				tag, publish := privateRegistry(t, in)
				if source == "the node" {
					tag, publish = "lab.invalid/"+in.Namespace+":1", func(spec image.Spec) { putOnNode(t, in, tag, spec) }
				}
				task := tes.Task{
					Inputs:    []tes.Input{inline("/data/given", "given")},
					Outputs:   []tes.Output{{Path: "/out/seen", URL: dir + "/seen"}},
					Executors: []tes.Executor{{Image: tag, Command: []string{"sh", "-ec", "cat /version /data/* >/out/seen"}}},
				}
				// run returns the task's digest, its log, and the image of each Job that ran its executor.
				run := func(want string) (digest, log string, images []string) {
					record := in.Run(t, task, tes.Complete)
					assert.Equal(t, want, harness.ReadFiles(t, dir)["seen"], harness.Log(record.Status))
					for _, pod := range made.pods(record.ID) {
						images = append(images, plan.Executors(&pod)[0].Image)
					}
					return record.Status.Executors[0].ImageDigest, harness.Log(record.Status), images
				}

				publish(shellImage(t, map[string]string{"/version": "1 "}))
				first, _, images := run("1 given")
				require.Len(t, images, 1)
				assert.Equal(t, first, plan.DigestOf(images[0]), "the digest that was inspected is pinned")

				publish(shellImage(t, map[string]string{"/version": "2 "}))
				second, log, images := run("2 given")
				assert.NotEqual(t, first, second)
				assert.Contains(t, log, "has moved from "+first)
				assert.Len(t, images, 1, "the same mounts suit it")

				// The Pod that hides the new file must store nothing, though its command succeeds.
				publish(shellImage(t, map[string]string{"/version": "broken ", "/data/shipped": ""}))
				failing := task
				failing.Outputs = []tes.Output{{Path: "/out/hidden", URL: dir + "/hidden"}}
				failing.Executors = []tes.Executor{{Image: tag, Command: []string{"sh", "-ec", "test ! -e /data/shipped; cat /version >/out/hidden"}}}
				in.Run(t, failing, tes.ExecutorError)
				assert.Equal(t, map[string]string{"seen": "2 given"}, harness.ReadFiles(t, dir))

				publish(shellImage(t, map[string]string{"/version": "3 ", "/data/shipped": " shipped", "/out/shipped": ""}))
				third, _, images := run("3 given shipped")
				require.Len(t, images, 2)
				assert.Equal(t, third, plan.DigestOf(images[1]))

				_, log, images = run("3 given shipped")
				assert.NotContains(t, log, "has moved")
				assert.Len(t, images, 1)
				assert.Len(t, made.pods("inspection"), 4, "one for each digest")
			})
		}
	})
}

// readsAll returns a task that stores what its image and its input put in /data, and the folder where it does.
func readsAll(t *testing.T, in *harness.Installation) (task tes.Task, dir string) {
	t.Helper()
	dir = in.Dir(t)
	return tes.Task{
		Inputs:    []tes.Input{inline("/data/given", "given")},
		Outputs:   []tes.Output{{Path: "/out/seen", URL: dir + "/seen"}},
		Executors: []tes.Executor{{Image: "lab.invalid/" + in.Namespace + ":1", Command: []string{"sh", "-ec", "cat /data/* >/out/seen"}}},
	}, dir
}

func TestAPodThatIsDeletedUnseenCountsOnlyIfItsTagHadNotMoved(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		task, dir := readsAll(t, in)
		tag, first := task.Executors[0].Image, shellImage(t, nil)
		putOnNode(t, in, tag+"-kept", first)
		putOnNode(t, in, tag, first)
		in.Run(t, task, tes.Complete)

		// runUnseen takes the tag away, so that kubelet cannot start the executor until the pools are down.
		runUnseen := func(next image.Spec) (log string) {
			require.NoError(t, os.Remove(dir+"/seen"))
			require.Zero(t, harness.Exec(t, in.Lab.Command(harness.Context(t), "ctr", "--namespace=k8s.io", "images", "rm", tag)).ExitCode)
			id := in.Submit(t, task)
			in.Await(t, id, harness.Says("cannot be pulled"))
			in.Kill(t)
			putOnNode(t, in, tag, next)
			harness.Eventually(t, func(c *assert.CollectT) {
				jobs, err := in.Kube.BatchV1().Jobs(in.Namespace).List(t.Context(), metav1.ListOptions{})
				require.NoError(c, err)
				for _, job := range jobs.Items {
					assert.NotZero(c, job.Status.Succeeded+job.Status.Failed, job.Name)
				}
			})
			require.NoError(t, in.Kube.CoreV1().Pods(in.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			harness.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, in.Pods(t, id)) })
			if next.Cmd[0] != first.Cmd[0] {
				assert.NoFileExists(t, dir+"/seen")
			}
			in.Start(t)
			return harness.Log(in.Finish(t, id, tes.Complete).Status)
		}

		assert.NotRegexp(t, "does not count|retrying", runUnseen(first))
		assert.Equal(t, "given", harness.ReadFiles(t, dir)["seen"])

		assert.Contains(t, runUnseen(shellImage(t, map[string]string{"/data/shipped": " shipped"})), "executor 0 does not count")
		assert.Equal(t, "given shipped", harness.ReadFiles(t, dir)["seen"])
	})
}

// editAnswer has a task's image inspected, and changes the answer into one that another node could have given.
func editAnswer(t *testing.T, in *harness.Installation, made *jobLog, task tes.Task, edit func(*mounts.Image)) {
	t.Helper()
	in.Run(t, task, tes.Complete)
	pod := made.pods(in.Run(t, task, tes.Complete).ID)[0]
	assignment, err := plan.AssignmentOf(&plan.Executors(&pod)[0])
	require.NoError(t, err)
	in.Kill(t)
	answers := activities.NewInspections(in.Temporal)
	inspection := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace}}
	inspection.Spec.Template.Spec = made.pods("inspection")[0]
	for _, key := range []string{assignment.Expected.Key, plan.InspectionKey(inspection, assignment.Expected.Digest)} {
		found, err := answers.Load(t.Context(), key)
		require.NoError(t, err)
		edit(&found.Image)
		require.NoError(t, answers.Save(t.Context(), key, found))
	}
	in.Start(t)
}

func TestOnlyTheFirstPodOnAnotherNodeLeavesItsUploadToASecondJob(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "")
	made := logJobs(t, in)
	task, dir := readsAll(t, in)
	putOnNode(t, in, task.Executors[0].Image, shellImage(t, nil))
	editAnswer(t, in, made, task, func(image *mounts.Image) { image.Layers = strings.Repeat("0", len(image.Layers)) })

	for _, second := range []bool{true, false} {
		require.NoError(t, os.Remove(dir+"/seen"))
		id := in.Run(t, task, tes.Complete).ID
		assert.Equal(t, "given", harness.ReadFiles(t, dir)["seen"])
		assert.Equal(t, second, made.has(string(id)+"-upload"))
	}
}

func TestAnImageIsInspectedAgainForAnotherArchitecture(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		made := logJobs(t, in)
		task, dir := readsAll(t, in)
		putOnNode(t, in, task.Executors[0].Image, shellImage(t, map[string]string{"/data/shipped": " shipped"}))
		editAnswer(t, in, made, task, func(image *mounts.Image) { image.Architecture, image.Dirs["/data"] = "another", mounts.Dir{} })
		require.NoError(t, os.Remove(dir+"/seen"))

		pods := made.pods(in.Run(t, task, tes.Complete).ID)

		assert.Equal(t, "given shipped", harness.ReadFiles(t, dir)["seen"])
		assert.Equal(t, runtime.GOARCH, pods[len(pods)-1].NodeSelector[corev1.LabelArchStable])
		assert.Len(t, made.pods("inspection"), 2)
	})
}

func TestATaskThatWaitsForAnInspectionOutlastsTheOneThatBeganIt(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "Kubernetes: {NodeSelector: {kubernetes.io/hostname: lab}}")
	task := in.Script("cat /in/a")
	task.Executors[0].Image, task.Inputs = "lab.invalid/"+in.Namespace+":1", []tes.Input{inline("/in/a", "a")}
	first := in.Submit(t, task)
	in.Await(t, first, harness.Says("cannot be pulled"))
	in.Cancel(t, first)
	harness.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, in.Objects(t, "inspection")) })

	first = in.Submit(t, task)
	in.Await(t, first, harness.Says("cannot be pulled"))
	second := in.Submit(t, task)
	in.Await(t, second, harness.Says("cannot be pulled"))
	putOnNode(t, in, task.Executors[0].Image, shellImage(t, nil))
	_ = in.Client.Cancel(context.WithoutCancel(t.Context()), first) // It may have ended by now.

	assert.Equal(t, "a", harness.Streams(in.Finish(t, second, tes.Complete).Status)[0].Stdout)
}

func TestInputsInAFilledDirectoryAreOrdinaryFiles(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		made := logJobs(t, in)
		task := in.Script(`sed -i s/old/new/ /app/edited; mv /app/moved /out/moved; cat /app/many-* | wc -l; cat /etc/mounted`,
			`test ! -e /app/moved; cat /app/edited /out/moved /etc/mounted`)
		task.Volumes = []string{"/out"}
		task.Inputs = []tes.Input{inline("/app/edited", "old\n"), inline("/app/moved", "moved\n"), inline("/etc/mounted", "mounted\n")}
		for i := range 300 {
			task.Inputs = append(task.Inputs, inline(fmt.Sprint("/app/many-", i), "\n"))
		}
		task.Executors[0].Image = in.Lab.UserImage

		record := in.Run(t, task, tes.Complete)

		assert.Equal(t, []harness.Outcome{{Stdout: "300\nmounted\n"}, {Stdout: "new\nmoved\nmounted\n"}}, harness.Streams(record.Status))
		assert.Len(t, made.pods(record.ID), map[storageconfig.Layout]int{storageconfig.LayoutPod: 1, storageconfig.LayoutJobs: 2}[layout])
	})
}

func TestALargeInputAndADirectoryStayOffTheNodesDisk(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		source := in.Dir(t)
		harness.WriteFiles(t, source, map[string]string{"large": "", "dir/a": "a\n"})
		require.NoError(t, os.Truncate(source+"/large", mounts.MaxCopyBytes+1))
		for _, image := range []string{in.Lab.Image, in.Lab.UserImage} {
			task := in.Script(`cut -d' ' -f5 /proc/self/mountinfo | grep '^/input' | sort; wc -c </input.large; cat /input.dir/a /input.file`)
			task.Executors[0].Image = image
			task.Inputs = []tes.Input{
				{Path: "/input.large", URL: source + "/large"}, {Path: "/input.dir", URL: source + "/dir"},
				{Path: "/input.file", URL: source + "/dir/a", Streamable: true},
			}

			record := in.Run(t, task, tes.Complete)

			assert.Equal(t, []string{"/input.dir", "/input.file", "/input.large", fmt.Sprint(mounts.MaxCopyBytes + 1), "a", "a"},
				strings.Fields(harness.Streams(record.Status)[0].Stdout), image)
		}
	})
}
