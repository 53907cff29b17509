package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cgroup reads the counters of our container, under cgroup v1 or v2.
type cgroup struct {
	root string
	// groups holds our cgroup's path by controller. That of v2 has the name "".
	groups map[string]string
}

func ownCgroup(root string) cgroup {
	c := cgroup{root: root, groups: map[string]string{}}
	groups, _ := os.ReadFile(filepath.Join(root, "/proc/self/cgroup"))
	for line := range strings.Lines(string(groups)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				c.groups[controller] = fields[2]
			}
		}
	}
	return c
}

// oomKills returns the number of processes that the kernel has killed for want of memory, and whether that is known.
func (c cgroup) oomKills() (int64, bool) {
	if count, found := c.read("memory", "memory.oom_control", "oom_kill"); found {
		return count, true
	}
	return c.read("", "memory.events", "oom_kill")
}

// memory returns the bytes that the kernel could not take back, so not its cache of files.
func (c cgroup) memory() int64 {
	if bytes, found := c.read("memory", "memory.stat", "total_rss", "total_shmem"); found {
		return bytes
	}
	bytes, _ := c.read("", "memory.stat", "anon", "shmem")
	return bytes
}

func (c cgroup) cpu() time.Duration {
	if nanoseconds, found := c.read("cpuacct", "cpuacct.usage"); found {
		return time.Duration(nanoseconds)
	}
	microseconds, _ := c.read("", "cpu.stat", "usage_usec")
	return time.Duration(microseconds) * time.Microsecond
}

// read adds up the counters with some keys, or returns a file's only number.
// A container sees either the host's whole hierarchy, or its own cgroup at the top.
func (c cgroup) read(controller, file string, keys ...string) (sum int64, found bool) {
	for _, group := range []string{c.groups[controller], "/"} {
		text, err := os.ReadFile(filepath.Join(c.root, "/sys/fs/cgroup", controller, group, file))
		if err != nil {
			continue
		}
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) == 1 || len(fields) == 2 && slices.Contains(keys, fields[0]) {
				value, err := strconv.ParseInt(fields[len(fields)-1], 10, 64)
				sum, found = sum+value, found || err == nil
			}
		}
		return sum, found
	}
	return 0, false
}
