package lifecycle

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/stowage-dev/stowage/tests/lab/internal/supervisor"
)

var requiredPrograms = []string{
	"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet",
	"containerd", "ctr", "runc", supervisor.CNIPlugins + "/bridge", "busybox",
	"ip", "iptables", "mount", "unshare",
	"temporal", "weed",
}

// toolsDir is the folder into which `make setup` links what it installs.
func toolsDir() (string, error) {
	cache := os.Getenv("STOWAGE_CACHE")
	if cache == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(home, ".cache", "stowage")
	}
	return filepath.Abs(filepath.Join(cache, "bin"))
}

// missing returns the programs that searchPath does not provide.
func missing(programs []string, searchPath string) []string {
	return slices.DeleteFunc(slices.Clone(programs), func(program string) bool {
		if filepath.IsAbs(program) {
			return executable(program)
		}
		return slices.ContainsFunc(filepath.SplitList(searchPath), func(dir string) bool {
			return executable(filepath.Join(dir, program))
		})
	})
}

func executable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}
