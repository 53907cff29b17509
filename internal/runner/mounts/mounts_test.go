package mounts_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
)

// image returns one that holds these files, and whose user may write everywhere or nowhere.
func image(writable bool, files ...string) mounts.Image {
	dirs := map[string]mounts.Dir{"/": {Writable: writable}}
	for _, file := range files {
		for _, dir := range paths.Descent(path.Dir(file)) {
			dirs[dir] = mounts.Dir{Filled: true, Writable: writable}
		}
	}
	for _, file := range slices.Sorted(slices.Values(files)) {
		dir := dirs[path.Dir(file)]
		dir.Files = append(dir.Files, path.Base(file))
		dirs[path.Dir(file)] = dir
	}
	return mounts.Image{Dirs: dirs}
}

func choose(t *testing.T, task *tes.Task, in mounts.Image, reserved ...string) []string {
	t.Helper()
	points, err := mounts.Choose(task, in, reserved)
	require.NoError(t, err)
	return points
}

func TestEachPathIsMountedAtItsHighestFreeAncestor(t *testing.T) {
	task := &tes.Task{
		Volumes:   []string{"/var"},
		Inputs:    []tes.Input{{Path: "/in/a/b"}, {Path: "/usr/ref/a/b"}, {Path: "/etc/conf"}, {Path: "/usr"}, {Path: "/var/new/a"}},
		Outputs:   []tes.Output{{Path: "/out/*/x"}, {Path: "/etc/result"}, {Path: "/run.log"}},
		Executors: []tes.Executor{{Stdin: "/stdin/a", Stdout: tes.DevNull, Workdir: "/"}},
	}

	points := choose(t, task, image(false, "/usr/bin/sh", "/etc/conf", "/var/log/x"))

	assert.Equal(t, []string{"/etc/conf", "/in", "/out", "/usr/ref", "/var"}, points)
	assert.True(t, mounts.Covers(points, "/in/a"))
	assert.False(t, mounts.Covers(points, "/input"))
}

func TestAnInputIsCopiedOnlyIfItIsASmallFileThatTheUserMayWrite(t *testing.T) {
	task := mounts.Inputs{Large: mounts.SetOf(1), Mistyped: mounts.SetOf(2, 4)}.Correct(tes.Task{Inputs: []tes.Input{
		{Path: "/small"}, {Path: "/large"}, {Path: "/untyped"}, {Path: "/dir", Type: tes.Directory}, {Path: "/file", Type: tes.Directory},
		{Path: "/streamed", Streamable: true}, {Path: "/shared/a"}, {Path: "/etc/hosts"},
	}})

	assert.Equal(t, []string{"/dir", "/large", "/shared/a", "/streamed", "/untyped"}, choose(t, task, image(true), "/shared", "/etc/hosts"))
}

func TestTheLimitCountsMountsAndNotCopies(t *testing.T) {
	var task tes.Task
	for i := range mounts.Limit + 1 {
		task.Inputs = append(task.Inputs, tes.Input{Path: fmt.Sprint("/", i)})
	}

	assert.Empty(t, choose(t, &task, image(true)))
	_, err := mounts.Choose(&task, image(false), nil)
	assert.ErrorContains(t, err, "257 separate mounts")
}

func TestRandomTasksGetSortedUnnestedMountsThatHideOnlyWhatTheyMust(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		somePath := func() string {
			var name string
			for range 1 + random.IntN(3) {
				name = path.Join(name, []string{"/a", "/a-b", "/b"}[random.IntN(3)])
			}
			return name
		}
		task := &tes.Task{Volumes: []string{somePath()}}
		for range 3 {
			task.Inputs = append(task.Inputs, tes.Input{Path: somePath()})
			task.Outputs = append(task.Outputs, tes.Output{Path: somePath()})
		}
		held := []string{somePath() + "/f", somePath() + "/f", somePath() + "/f"}
		filled := func(name string) bool {
			return slices.ContainsFunc(held, func(file string) bool { return paths.Within(name, file) })
		}
		in := image(seed%2 == 0, held...)

		points := choose(t, task, in)

		require.True(t, slices.IsSorted(points), "seed %d", seed)
		require.True(t, mounts.Covers(points, task.Volumes[0]), "seed %d", seed)
		for i, point := range points {
			require.True(t, point == task.Volumes[0] || !filled(point), "seed %d: %s hides the image", seed, point)
			require.False(t, mounts.Covers(points[:i], point), "seed %d: %s is nested", seed, point)
		}
		for _, use := range task.Paths() {
			require.True(t, use.Dir == "/" || filled(use.Dir) || mounts.Covers(points, use.Path), "seed %d: %s", seed, use.Path)
		}
		slices.Reverse(task.Inputs)
		require.Equal(t, points, choose(t, task, in), "seed %d", seed)
	}
}

func TestTheLargestInputsAreMountedUntilTheRestAreFewEnoughBytesToCopy(t *testing.T) {
	sizes := map[int]int64{0: mounts.MaxCopyBytes + 1, 1: 0}
	assert.Equal(t, mounts.SetOf(0), mounts.Large(sizes))
	for i := range 9 {
		sizes[2+i] = mounts.MaxCopyBytes - int64(i)
	}
	assert.Equal(t, mounts.SetOf(0, 2), mounts.Large(sizes))
}
