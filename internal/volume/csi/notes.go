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

// A note names the subsystem of a staged block volume, for the calls that give
// only the volume's ID. It need not survive a power cut, as no connection does.

func (p *Plugin) notePath(id string) string {
	return filepath.Join(p.dir(), "subsystems", fmt.Sprintf("%x", sha256.Sum256([]byte(id))))
}

func (p *Plugin) noteSubsystem(id string, nqn subsystem) error {
	path := p.notePath(id)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(nqn), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// notedSubsystem returns "" for a volume that is not staged over NVMe.
func (p *Plugin) notedSubsystem(id string) (subsystem, error) {
	nqn, err := os.ReadFile(p.notePath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return subsystem(nqn), err
}
