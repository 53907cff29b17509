package mounts_test

import (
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

// image returns the Taken of an image that holds these files.
func image(files ...string) mounts.Taken {
	return func(name string, input bool) bool {
		return slices.ContainsFunc(files, func(file string) bool { return paths.Within(name, file) && (!input || name != file) })
	}
}

func TestEachPathIsMountedAtItsHighestFreeAncestor(t *testing.T) {
	task := &tes.Task{
		Volumes:   []string{"/var"},
		Inputs:    []tes.Input{{Path: "/in/a/b"}, {Path: "/usr/ref/a/b"}, {Path: "/etc/conf"}, {Path: "/usr"}, {Path: "/var/new/a"}},
		Outputs:   []tes.Output{{Path: "/out/*/x"}, {Path: "/etc/result"}, {Path: "/run.log"}},
		Executors: []tes.Executor{{Stdin: "/stdin/a", Stdout: tes.DevNull, Workdir: "/"}},
	}

	points := mounts.Choose(task, image("/usr/bin/sh", "/etc/conf", "/var/log/x"))

	assert.Equal(t, []string{"/etc/conf", "/in", "/out", "/usr/ref", "/var"}, points)
	assert.True(t, mounts.Covers(points, "/in/a"))
	assert.False(t, mounts.Covers(points, "/input"))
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
		taken := image(somePath(), somePath(), somePath())

		points := mounts.Choose(task, taken)

		require.True(t, slices.IsSorted(points), "seed %d", seed)
		require.True(t, mounts.Covers(points, task.Volumes[0]), "seed %d", seed)
		for i, point := range points {
			input := slices.ContainsFunc(task.Inputs, func(in tes.Input) bool { return in.Path == point })
			require.True(t, point == task.Volumes[0] || !taken(point, input), "seed %d: %s hides the image", seed, point)
			require.False(t, mounts.Covers(points[:i], point), "seed %d: %s is nested", seed, point)
		}
		for _, use := range task.Paths() {
			require.True(t, use.Dir == "/" || taken(use.Dir, false) || mounts.Covers(points, use.Path), "seed %d: %s", seed, use.Path)
		}
		slices.Reverse(task.Inputs)
		require.Equal(t, points, mounts.Choose(task, taken), "seed %d", seed)
	}
}
