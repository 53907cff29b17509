package image_test

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/deploy/image"
)

func TestTheArchiveHoldsStowageAndNothingElse(t *testing.T) {
	archive := write(t, stowageSpec(t, inputs(t)))
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }

	manifest, err := tarball.LoadManifest(open)
	require.NoError(t, err)
	assert.Equal(t, []string{"stowage:test"}, manifest[0].RepoTags)

	img, err := tarball.Image(open, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"etc 755 0", "etc/ssl 755 0", "etc/ssl/certs 755 0",
		"etc/ssl/certs/ca-certificates.crt 644 0",
		"tmp 1777 0",
		"usr 755 0", "usr/local 755 0", "usr/local/bin 755 0",
		"usr/local/bin/stowage 755 0",
		"usr/local/bin/stowage-cloud 755 0",
		"usr/local/bin/stowage-step 755 0",
	}, listing(t, img))

	config, err := img.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, []string{"/usr/local/bin/stowage"}, config.Config.Entrypoint)
	assert.Empty(t, config.Config.User)
}

func TestTheArchiveDependsOnlyOnWhatTheFilesHold(t *testing.T) {
	first, second := inputs(t), inputs(t)
	require.NoError(t, os.Chtimes(filepath.Join(second, "stowage"), time.Time{}, time.Unix(1e9, 0)))
	require.NoError(t, os.Chmod(filepath.Join(second, "stowage-step"), 0o400))
	reordered := stowageSpec(t, second)
	slices.Reverse(reordered.Entries)

	assert.Equal(t, write(t, stowageSpec(t, first)), write(t, reordered))
}

func TestAGivenDirectoryKeepsItsOwnerAndMode(t *testing.T) {
	owned := image.Dir("/app", 0o750)
	owned.Header.Uid, owned.Header.Gid = 1000, 1000
	img, err := image.Spec{Entries: []image.Entry{
		image.File("/app/data", 0o600, nil),
		owned,
	}}.Build()
	require.NoError(t, err)

	assert.Equal(t, []string{"app 750 1000", "app/data 600 0"}, listing(t, img))
}

func TestBadEntriesAreRefused(t *testing.T) {
	for name, want := range map[string]string{
		"relative": "must be a clean absolute path",
		"/a/../b":  "must be a clean absolute path",
		"/":        "must be a clean absolute path",
		"/tmp":     "is given twice",
	} {
		_, err := image.Spec{Entries: []image.Entry{image.Dir("/tmp", 0o755), image.Dir(name, 0o755)}}.Build()
		assert.ErrorContains(t, err, want, name)
	}
}

func TestAProgramThatCouldNotRunIsRefused(t *testing.T) {
	for want, content := range map[string][]byte{
		"is dynamically linked":     executable(t, elf.PT_INTERP),
		"is not a Linux executable": []byte("#!/bin/sh\n"),
	} {
		dir := inputs(t)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "stowage-step"), content, 0o755))

		_, err := image.Stowage(dir, filepath.Join(dir, "roots.pem"))
		assert.ErrorContains(t, err, "stowage-step "+want)
	}
}

// inputs returns a folder with stand-ins for the binaries and the CA bundle.
func inputs(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"stowage", "stowage-step", "stowage-cloud"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), executable(t, elf.PT_LOAD), 0o755))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "roots.pem"), []byte("roots"), 0o644))
	return dir
}

// executable returns the smallest ELF file that has a segment of the given type.
func executable(t *testing.T, segment elf.ProgType) []byte {
	t.Helper()
	var file struct {
		Header  elf.Header64
		Segment elf.Prog64
	}
	file.Header = elf.Header64{
		Ident:     [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Version:   uint32(elf.EV_CURRENT),
		Phoff:     uint64(binary.Size(file.Header)),
		Phentsize: uint16(binary.Size(file.Segment)),
		Phnum:     1,
	}
	file.Segment.Type = uint32(segment)
	content, err := binary.Append(nil, binary.LittleEndian, file)
	require.NoError(t, err)
	return content
}

func stowageSpec(t *testing.T, dir string) image.Spec {
	t.Helper()
	spec, err := image.Stowage(dir, filepath.Join(dir, "roots.pem"))
	require.NoError(t, err)
	return spec
}

func write(t *testing.T, spec image.Spec) []byte {
	t.Helper()
	var archive bytes.Buffer
	require.NoError(t, spec.Write(&archive, "stowage:test"))
	return archive.Bytes()
}

// listing returns the name, mode and owner of each entry.
func listing(t *testing.T, img v1.Image) []string {
	t.Helper()
	files := mutate.Extract(img)
	defer files.Close()
	var lines []string
	for reader := tar.NewReader(files); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("%s %o %d", header.Name, header.Mode, header.Uid))
	}
}
