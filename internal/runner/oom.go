package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// oomKills returns the number of processes that the kernel has killed in our
// cgroup for want of memory, and whether that is known.
func oomKills(root string) (count int, known bool) {
	for _, name := range oomFiles(root) {
		text, err := os.ReadFile(name)
		if err != nil {
			continue
		}
		for line := range strings.Lines(string(text)) {
			if value, found := strings.CutPrefix(line, "oom_kill "); found {
				count, err := strconv.Atoi(strings.TrimSpace(value))
				return count, err == nil
			}
		}
	}
	return 0, false
}

// oomFiles lists where the count may be, for cgroups v1 and v2. A container
// sees either the host's whole hierarchy, or its own cgroup at the top.
func oomFiles(root string) []string {
	v1 := func(group string) string {
		return filepath.Join(root, "/sys/fs/cgroup/memory", group, "memory.oom_control")
	}
	v2 := func(group string) string { return filepath.Join(root, "/sys/fs/cgroup", group, "memory.events") }

	var names []string
	groups, _ := os.ReadFile(filepath.Join(root, "/proc/self/cgroup"))
	for line := range strings.Lines(string(groups)) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			names = append(names, v2(fields[2]))
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			names = append(names, v1(fields[2]))
		}
	}
	return append(names, v1("/"), v2("/"))
}
