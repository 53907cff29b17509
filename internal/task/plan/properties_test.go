package plan_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/tests/mutate"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomPath draws from few names, so that paths often nest and collide.
func randomPath(random *rand.Rand) string {
	var name strings.Builder
	for range 1 + random.IntN(3) {
		part := pick(random, "data", "data", "database", "in", "usr", "etc", "var", "lib", "work", "mnt", taskID, "a b", "$(X)")
		if random.IntN(25) == 0 {
			part = pick(random, "..", ".", "", ".stowage", "proc")
		}
		name.WriteString("/" + part)
	}
	return name.String()
}

func randomRequest(t *testing.T, seed uint64) plan.Request {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	task := tes.Task{Name: pick(random, awkwardTexts...), Resources: tes.Resources{DiskGb: random.Float64() * 5}}
	for range 1 + random.IntN(3) {
		task.Executors = append(task.Executors, tes.Executor{
			Image: "busybox", Command: []string{"echo", pick(random, awkwardTexts...)},
			Workdir: pick(random, "", randomPath(random)), Stdout: pick(random, "", randomPath(random)),
		})
	}
	for range random.IntN(3) {
		task.Volumes = append(task.Volumes, randomPath(random))
		task.Inputs = append(task.Inputs, tes.Input{Path: randomPath(random), URL: "file:///files/in"})
		task.Outputs = append(task.Outputs, tes.Output{Path: randomPath(random), URL: "file:///files/out"})
	}
	r := request(t, pick(random, "", existingClaim, classClaim, boundPair, legacyPair), task)
	r.Document.Kubernetes.Layout = pick(random, layouts...)
	r.Document.Worker.WorkDir = randomPath(random)
	r.Document.LocalStorage.AllowedDirs = []string{"/files"}
	if storage := r.Document.Kubernetes.Storage; storage != nil {
		for range random.IntN(4) {
			storage.VolumeMounts = append(storage.VolumeMounts, corev1.VolumeMount{Name: "workspace", MountPath: randomPath(random), SubPath: randomPath(random)[1:]})
		}
	}
	return r
}

// assertSound checks what holds for every accepted plan, whatever its templates.
func assertSound(t *testing.T, r plan.Request, built payload.Plan) {
	t.Helper()
	again := mustBuild(t, r)
	require.Equal(t, built, again, "a plan must be deterministic")

	recovered, err := plan.Recover(&built.Jobs[0].Object)
	require.NoError(t, err)
	want, err := json.Marshal(built.Cleanup)
	require.NoError(t, err)
	got, err := json.Marshal(recovered)
	require.NoError(t, err)
	require.JSONEq(t, string(want), string(got))

	assert.Equal(t, string(r.ID), built.Jobs[0].Object.Name)
	for _, job := range built.Jobs {
		assert.Empty(t, validation.IsDNS1123Label(plan.Attempt(job.Object, 99).Name))
		for _, value := range job.Object.Labels {
			assert.Empty(t, validation.IsValidLabelValue(value))
		}
	}
}

func assertMountsApart(t *testing.T, container corev1.Container) {
	t.Helper()
	for i, mount := range container.VolumeMounts {
		assert.True(t, path.IsAbs(mount.MountPath) && !path.IsAbs(mount.SubPath), mount)
		assert.NotContains(t, strings.Split(mount.MountPath+"/"+mount.SubPath, "/"), "..")
		for _, other := range container.VolumeMounts[:i] {
			assert.False(t, paths.Overlap(mount.MountPath, other.MountPath), "%s: %s and %s", container.Name, mount.MountPath, other.MountPath)
		}
	}
}

func TestAnAcceptedPlanHasNoOverlappingMountAndNoEscapingPath(t *testing.T) {
	const seeds = 400
	accepted := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := randomRequest(t, seed)
			built, err := plan.Build(r)
			if err != nil {
				_, again := plan.Build(r)
				assert.Equal(t, err, again, "faults must be deterministic")
				return
			}
			accepted++
			assertSound(t, r, built)
			for _, job := range built.Jobs {
				for _, container := range containersOf(&job.Object) {
					assertMountsApart(t, container)
				}
			}
			_, executor := stepOf(t, built, payload.StepExecutor)
			for _, mount := range executor.VolumeMounts {
				if mount.Name == built.Storage.Workspace {
					assert.True(t, paths.Within("/"+taskID, "/"+mount.SubPath), mount)
				}
			}
		})
	}
	assert.Greater(t, accepted, seeds/4, "too few plans were accepted to show anything")
}

func TestTheLargestTaskFitsInAPlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	noise := make([]byte, tes.MaxTaskBytes-16<<10)
	for i := range noise {
		noise[i] = byte('a' + random.IntN(26))
	}
	task := tes.Task{Inputs: []tes.Input{{Path: "/in/noise", Content: new(string(noise))}}}
	for range tes.MaxExecutors {
		task.Executors = append(task.Executors, simpleTask().Executors[0])
	}
	inEachLayout(t, boundPair, task, func(t *testing.T, built payload.Plan) {
		encoded, err := json.Marshal(built)
		require.NoError(t, err)
		assert.Less(t, len(encoded), 2<<20)
	})
}

func FuzzBuildGivesASoundPlanOrFaults(f *testing.F) {
	documents := []string{"", existingClaim + libraryMounts, classClaim, boundPair, legacyPair + funnelStyle, twoWriters("maps", "sets")}
	random := rand.New(rand.NewPCG(0, 0))
	for document := range mutate.Corpus(600, documents...) {
		f.Add(document, pick(random, awkwardTexts...), "/data/in", 0.5)
	}
	for name := range mutate.Corpus(100, "/data/in", "/usr/lib/x") {
		f.Add(pick(random, documents...), name, name, random.ExpFloat64())
	}
	f.Fuzz(func(t *testing.T, text, word, name string, diskGb float64) {
		document, err := storageconfig.Parse([]byte(text))
		if err != nil {
			return
		}
		r := plan.Request{ID: taskID, Document: document, Namespace: "home", WorkerImage: "worker", Installation: "site", Task: tes.Task{
			Name: word, Volumes: []string{name}, Resources: tes.Resources{DiskGb: diskGb},
			Executors: []tes.Executor{{Image: "busybox", Command: []string{"echo", word}, Env: map[string]string{"WORD": word}}},
		}}
		built, err := plan.Build(r)
		if err != nil {
			_, listed := errors.AsType[fault.List](err)
			require.True(t, listed, err)
			return
		}
		assertSound(t, r, built)
	})
}
