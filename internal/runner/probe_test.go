package runner

import (
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestProbeAsksForMountsThatHideNothingOfTheImage(t *testing.T) {
	f := newFixture(t)
	plant(t, f.image, files{"mnt/": "", "run/": "", "etc/app.conf": "c", "etc/link": "-> app.conf", "etc/hosts": "h", "etc/dir/": "", "opt/file": "f"})
	plant(t, f.store, files{"dir/a": "a"})
	for _, path := range []string{"/new/a/b", "/mnt/a", "/run/job/a", "/etc/app.conf", "/etc/link", "/etc/hosts", "/etc/dir", "/top"} {
		f.inline(path, "input")
	}
	f.input("/opt/file", "dir")
	f.output("/run.log", "log")
	f.mustStage()
	assignment := protocol.Assignment{Reserved: []string{"/etc/hosts", "/run/secrets"}}

	report := Probe(f.container(), assignment)

	assignment.Mounts = []string{"/etc/app.conf", "/mnt", "/new", "/run/job", "/top"}
	assert.Equal(t, protocol.Report{Remount: true, Mounts: assignment.Mounts, Unmounted: true}, report)
	assert.Zero(t, Probe(f.container(), assignment))
}

func TestProbeRemakesASourceThatAnExecutorRemoved(t *testing.T) {
	f := newFixture(t)
	f.manifest.Task.Volumes = []string{"/v"}
	f.mustStage()
	require.NoError(t, os.Remove(f.dir.files()+"/v"))

	assert.Zero(t, Probe(f.container(), protocol.Assignment{Mounts: []string{"/v"}}))
	assert.Equal(t, fs.FileMode(0o777), permissions(t, f.dir.files(), "v"))
}

func TestProbeRefusesALinkAnywhereInASource(t *testing.T) {
	for _, link := range []string{"/usr", "/usr/v"} {
		f := newFixture(t)
		plant(t, f.image, files{"usr/bin/sh": "sh"})
		f.manifest.Task.Volumes = []string{"/usr/v"}
		f.mustStage()
		require.NoError(t, os.RemoveAll(f.dir.files()+link))
		plant(t, f.dir.files(), files{link: "-> ../../other-task"})

		assert.Contains(t, Probe(f.container(), protocol.Assignment{Mounts: []string{"/usr/v"}}).Error, link+" with a symbolic link")
	}
}

func TestProbeRefusesMoreMountsThanTheLimit(t *testing.T) {
	f := newFixture(t)
	for i := range mounts.Limit + 1 {
		f.inline(fmt.Sprint("/", i), "")
	}
	f.mustStage()

	report := Probe(f.container(), protocol.Assignment{})

	assert.Contains(t, report.Error, "257 mounts")
	assert.False(t, report.Remount)
}
