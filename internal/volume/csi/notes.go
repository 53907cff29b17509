package csi

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// A note keeps a fact about a volume for later calls. It need not survive a
// power cut, as no connection or mount does.
type note string

// subsystemNote names the subsystem of a staged block volume, for the calls that give only the volume's ID.
func (p *Plugin) subsystemNote(id string) note { return p.note("subsystems", id) }

// targetNote names the path at which a volume for a single Pod was published last.
func (p *Plugin) targetNote(id string) note { return p.note("targets", id) }

func (p *Plugin) note(kind, id string) note {
	return note(filepath.Join(p.dir(), kind, fmt.Sprintf("%x", sha256.Sum256([]byte(id)))))
}

func (n note) write(text string) error {
	dir := filepath.Dir(string(n))
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return renameio.WriteFile(string(n), []byte(text), 0o600, renameio.WithTempDir(dir))
}

// read returns "" if there is no such note.
func (n note) read() (string, error) {
	text, err := os.ReadFile(string(n))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

func (n note) remove() error { return remove(string(n)) }

// notedSubsystem returns "" for a volume that is not staged over NVMe.
func (p *Plugin) notedSubsystem(id string) (subsystem, error) {
	nqn, err := p.subsystemNote(id).read()
	return subsystem(nqn), err
}
