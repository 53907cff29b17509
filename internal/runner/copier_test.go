package runner

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestADirectoryInputMergesWithTheImageAndReplacesALinkRatherThanItsTarget(t *testing.T) {
	f := newFixture(t)
	plant(t, f.store, files{"top/bin/tool": "#!new", "top/bin/vi": "new"})
	plant(t, f.image, files{"bin": "-> usr/bin", "usr/bin/busybox": "old", "usr/bin/vi": "-> busybox"})
	f.input("/", "top")
	f.executor("true")

	assert.Empty(t, f.run().Error)

	assert.Equal(t, files{"bin": "-> usr/bin", "usr/bin/busybox": "old", "usr/bin/vi": "new", "usr/bin/tool": "#!new"}, survey(t, f.image))
	assert.Equal(t, fs.FileMode(0o777), permissions(t, f.image, "usr/bin/tool"))
}

func TestUncoveredOutputsPassFromOneExecutorToTheNextEvenAfterAFailure(t *testing.T) {
	f := newFixture(t)
	f.output("/kept", "kept")
	f.output("/deleted", "deleted")
	f.output("/etc/d", "d").Type = tes.Directory
	f.output("/*.txt", "txt").PathPrefix = "/"
	f.script(`cd $ROOT; echo 1 | tee kept deleted etc/d/a etc/d/b a.txt b.txt undeclared; ln -s /kept etc/d/link; exit 1`).Stdout = "/first.log"
	f.script(`cd $ROOT; cat first.log >>kept; rm deleted etc/d/b b.txt; test ! -e undeclared`)
	assert.EqualValues(t, 1, f.run().ExitCode)

	f.image = t.TempDir()
	report := f.exec(1)

	assert.Zero(t, report.ExitCode, report.Stderr.Text())
	assert.Equal(t, files{
		"kept": "1\n1\n", "etc/d/a": "1\n", "etc/d/link": "-> /kept", "a.txt": "1\n", "first.log": "1\n",
	}, survey(t, f.dir.files()))
}

func TestMountedAndReservedPathsInsideAnOutputAreNotCarried(t *testing.T) {
	f := newFixture(t)
	f.inline("/etc/mounted", "input")
	f.output("/etc", "etc").Type = tes.Directory
	f.executor("true")
	plant(t, f.image, files{"etc/own": "own", "etc/token/t": "secret"})
	f.mustStage()

	assignment := protocol.Assignment{Mounts: []string{"/etc/mounted"}, Reserved: []string{"/etc/token"}}
	assert.Empty(t, Exec(t.Context(), f.container(), assignment, protocol.NewLogWriter(t.Output())).Error)

	assert.Equal(t, files{"etc/mounted": "input", "etc/own": "own"}, survey(t, f.dir.files()))
	assert.NoFileExists(t, f.image+"/etc/mounted")
}

func TestWhatAnExecutorWroteIsOpenedToLaterUsers(t *testing.T) {
	f := newFixture(t)
	f.script("cd " + f.dir.files() + "; umask 077; mkdir d; touch d/private d/tool d/locked; chmod 700 d/tool; chmod 0 d/locked; chmod 500 d")

	f.run()

	for name, want := range map[string]fs.FileMode{"d": 0o777, "d/private": 0o666, "d/tool": 0o777, "d/locked": 0o444} {
		assert.Equal(t, want, permissions(t, f.dir.files(), name), name)
	}
}

func TestAnOutputThatCannotBeCopiedOutFailsTheUploadOfOnlyItself(t *testing.T) {
	f := newFixture(t)
	f.output("/locked", "locked")
	f.output("/open", "open")
	f.script("cd $ROOT; echo 1 | tee locked open; chmod 0 locked")
	f.mustStage()
	require.NoError(t, os.Chmod(f.image, 0o777))

	assert.Contains(t, f.execAs(f.unprivileged(), 0).Uncopied, "/locked")

	assert.Contains(t, f.worker().Upload(t.Context(), f.manifest).Error, "copy /locked out")
	assert.Equal(t, files{"open": "1\n"}, survey(t, f.store))
}

func TestALinkStoresWhatTheCommandMadeInItsContainerAndNothingOfTheImage(t *testing.T) {
	f := newFixture(t)
	plant(t, f.image, files{"etc/passwd": "image"})
	for planted := fileClock(); !fileClock().After(planted.Add(20 * time.Millisecond)); {
		runtime.Gosched()
	}
	f.output("/out", "out").Type = tes.Directory
	f.script(`cd $ROOT; mkdir -p tmp/d; echo 1 >tmp/f; echo 2 >tmp/d/g; ln -s /tmp/f tmp/hop; ln -s . tmp/d/loop; ln -s /etc/passwd tmp/d/theirs
		ln -s /tmp/hop out/file; ln -s ../tmp/d out/dir; ln -s /etc/passwd out/image`)
	assert.Empty(t, f.run().Uncopied)

	report := f.worker().Upload(t.Context(), f.manifest)

	assert.Equal(t, files{"out/file": "1\n", "out/dir/g": "2\n"}, survey(t, f.store))
	assert.Contains(t, notes(report), "/out/image")
}

func TestOnlyALinkThatAWildcardMatchesIsCopied(t *testing.T) {
	f := newFixture(t)
	f.output("/work/*.txt", "out").PathPrefix = "/work"
	f.script(`cd $ROOT; mkdir -p tmp work; echo 1 >tmp/f; ln -s /tmp/f work/a.txt`)
	f.mustStage()
	plant(t, f.dir.files(), files{"work/cache": "-> /tmp"})
	plant(t, f.image, files{"work/cache": "-> /tmp"})

	assert.Empty(t, f.exec(0).Uncopied)

	assert.Equal(t, files{"work/a.txt": "1\n", "work/cache": "-> /tmp"}, survey(t, f.dir.files()))
}

func TestTheOutputsOfAnExecutorThatDiesWithItsStepAreSalvaged(t *testing.T) {
	f := newFixture(t)
	f.output("/report.txt", "report")
	f.executor("true")
	dies := func() {
		g := gates(f.dir.shared())
		done, err := g.hold(gateDone(0))
		g.await(t.Context(), gateTurn(0))
		assert.NoError(t, errors.Join(err, sendRoot(f.container(), rootMessage{}), os.WriteFile(f.image+"/report.txt", []byte("why"), 0o600), done.file.Close()))
	}

	f.pod(t.Context(), map[int]func(){0: dies})

	assert.Equal(t, files{"report": "why"}, survey(t, f.store))
}
