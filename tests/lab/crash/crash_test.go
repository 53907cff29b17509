//go:build livelab

// Package crash checks that a killed lab leaves the machine as it found it.
// It starts labs of its own with bin/lab, so none may be running.
package crash

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
)

func TestUpRecoversFromACrashAndDownLeavesNothing(t *testing.T) {
	program, err := filepath.Abs("../../../bin/lab")
	require.NoError(t, err)
	// Each command runs in a new checkout, and the one before it is deleted.
	var checkout string
	run := func(args ...string) {
		require.NoError(t, os.RemoveAll(checkout))
		checkout = t.TempDir()
		t.Chdir(checkout)
		output, err := exec.Command(program, args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	_, err = sandbox.PID()
	require.ErrorIs(t, err, sandbox.ErrDown, "stop the running lab first, with `make lab-down`")
	run("down")
	before := observeHost(t)
	t.Cleanup(func() { assert.NoError(t, exec.Command(program, "down").Run()) })

	run("up", "--bare")
	first := startBusyLab(t)
	require.NoError(t, syscall.Kill(first.supervisor, syscall.SIGKILL))
	awaitExit(t, first.processes)

	run("up", "--bare")
	second := startBusyLab(t)
	require.NoError(t, syscall.Kill(second.init, syscall.SIGKILL))
	run("down")

	awaitExit(t, second.processes)
	assert.Equal(t, before, observeHost(t))
}

type busyLab struct {
	init, supervisor int
	// processes are all those in the lab, by their host IDs.
	processes []int
}

// startBusyLab gives the lab something of each kind that could leak: a running
// container with its cgroups, mounts and interface, and a FUSE mount.
func startBusyLab(t *testing.T) busyLab {
	t.Helper()
	env, err := lab.Attach()
	require.NoError(t, err)
	for _, args := range [][]string{
		{"run", "busy", "--image", env.Image},
		{"wait", "pod/busy", "--for=condition=Ready", "--timeout=1m"},
	} {
		output, err := env.Command(t.Context(), "kubectl", args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	// The empty name mounts the list of buckets, which needs none to exist.
	_, _, err = env.MountBucket(t.Context(), "", 0)
	require.NoError(t, err)

	var busy busyLab
	busy.init, err = sandbox.PID()
	require.NoError(t, err)
	// Containers have PID namespaces of their own, but descend from init all the same.
	busy.processes = descendants(busy.init)
	for _, pid := range busy.processes {
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); string(command) == "lab\x00supervise\x00" {
			busy.supervisor = pid
		}
	}
	require.NotZero(t, busy.supervisor)
	return busy
}

// descendants returns pid and all processes below it, but for any that exit meanwhile.
func descendants(pid int) []int {
	tree := []int{pid}
	for _, candidate := range allProcesses() {
		if _, parent := status(candidate); parent == pid {
			tree = append(tree, descendants(candidate)...)
		}
	}
	return tree
}

func allProcesses() []int {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	pids := make([]int, len(dirs))
	for i, dir := range dirs {
		pids[i], _ = strconv.Atoi(filepath.Base(dir))
	}
	return pids
}

// status reports whether pid is running, which a zombie is not, and its parent.
func status(pid int) (running bool, parent int) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return false, 0
	}
	// The fields follow the command's name, which may itself hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	parent, _ = strconv.Atoi(fields[1])
	return fields[0] != "Z", parent
}

// awaitExit allows for a killed process that has left its cgroup and dropped
// its locks, but that the kernel has yet to finish with.
func awaitExit(t *testing.T, pids []int) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		for _, pid := range pids {
			running, _ := status(pid)
			assert.False(c, running, "process %d still runs", pid)
		}
	}, time.Minute, 50*time.Millisecond)
}

// observeHost records everything on the host that a cluster is apt to change.
func observeHost(t *testing.T) map[string]any {
	t.Helper()
	host := map[string]any{}
	for _, pattern := range []string{
		layout.Root, "/var/lib/kubelet", "/var/lib/cni", "/var/lib/containerd", "/var/log/pods", "/var/log/containers",
		"/run/containerd", "/run/netns/*", "/opt/containerd", "/etc/cni", "/usr/libexec/kubernetes",
		"/tmp/seaweedfs-*-8888.sock", "/sys/class/net/*",
		"/sys/fs/cgroup" + layout.Cgroup, "/sys/fs/cgroup/*" + layout.Cgroup, "/sys/fs/cgroup/kubepods", "/sys/fs/cgroup/*/kubepods",
	} {
		matches, err := filepath.Glob(pattern)
		require.NoError(t, err)
		host[pattern] = matches
	}
	for _, file := range []string{
		"/proc/self/mounts",
		"/proc/sys/kernel/panic", "/proc/sys/kernel/panic_on_oops",
		"/proc/sys/vm/overcommit_memory", "/proc/sys/vm/panic_on_oom",
		"/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv4/ip_local_reserved_ports",
	} {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		host[file] = string(content)
	}
	return host
}
