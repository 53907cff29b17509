package image

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path"
	"path/filepath"
)

// CABundle is where Go programs look for trusted roots first: in the image,
// and on the Debian-like hosts that it is copied from.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

const binDir = "/usr/local/bin"

// Programs are those in the product's image.
var Programs = []string{"stowage", "stowage-step", "stowage-cloud"}

// Stowage describes the product's image, given the folder that holds its
// Programs and a file of trusted roots. It sets no user, because the same image
// serves unprivileged pools and steps that must write to a root-owned volume.
func Stowage(binaries, caBundle string) (Spec, error) {
	roots, err := os.ReadFile(caBundle)
	if err != nil {
		return Spec{}, fmt.Errorf("read the CA certificates: %w", err)
	}
	entries := []Entry{File(CABundle, 0o644, roots), Dir("/tmp", 0o1777)}
	for _, name := range Programs {
		program, err := Program(path.Join(binDir, name), filepath.Join(binaries, name))
		if err != nil {
			return Spec{}, err
		}
		entries = append(entries, program)
	}
	return Spec{Entries: entries, Entrypoint: []string{path.Join(binDir, "stowage")}}, nil
}

// Program is an executable copied from source. It must be static: these images
// have no loader, and the kernel would report that as a missing program.
func Program(name, source string) (Entry, error) {
	content, err := os.ReadFile(source)
	if err != nil {
		return Entry{}, err
	}
	binary, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return Entry{}, fmt.Errorf("%s is not a Linux executable: %w", source, err)
	}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			return Entry{}, fmt.Errorf("%s is dynamically linked, but the image has no C library; use a static build", source)
		}
	}
	return File(name, 0o755, content), nil
}
