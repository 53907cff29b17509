// Package host_test checks the packages zfs, export, csi and
// podhost against real OpenZFS, nfsd and nvmet. The test binary copies
// itself to the lab's storage host and runs there, on pools of its own.
package host_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

func TestMain(m *testing.M) {
	run := runOnStorageHost
	if storagehost.Inside() {
		run = func() error { return runWithSharedPool(m) }
	}
	if os.Getenv(secretVariable) != "" {
		run = reportFromHost
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnStorageHost() error {
	ctx := context.Background()
	host, err := storagehost.Attach(ctx)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	env, err := lab.Attach()
	if err != nil {
		return err
	}
	// The host sees this folder too.
	staged := filepath.Join(env.Files, unique("csi-sanity"))
	defer os.Remove(staged)
	if output, err := env.Command(ctx, "sh", "-ec", `cp "$(command -v csi-sanity)" "$0"`, staged).CombinedOutput(); err != nil {
		return fmt.Errorf("find csi-sanity, which `make setup STORAGE=1` builds: %w: %s", err, output)
	}
	if _, err := host.Run(ctx, "cp", staged, sanityProgram); err != nil {
		return err
	}
	// This flag names a file that exists only on this side.
	args := slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	return host.RunProgram(ctx, os.Stdout, self, args...)
}

// shared is the pool of every test that does nothing to the pool itself.
var shared *testPool

func runWithSharedPool(m *testing.M) (err error) {
	if shared, err = createPool(unique("shared")); err != nil {
		return err
	}
	if code := m.Run(); code != 0 {
		err = fmt.Errorf("the tests exited with %d", code)
	}
	if cleanupErr := shared.destroy(); err == nil {
		err = cleanupErr
	}
	return err
}
