package export

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// ignore returns nil in place of an error of the given kind.
func ignore(kind, err error) error {
	if errors.Is(err, kind) {
		return nil
	}
	return err
}

// writeAtomically leaves path with its old content or its new, even after a power cut.
func writeAtomically(path, content string) error {
	if current, err := os.ReadFile(path); err == nil && string(current) == content {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, []byte(content), 0o644, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// node is a folder in configfs, where making one makes a kernel object, and
// its files are that object's attributes.
type node string

func (n node) child(names ...string) node {
	return node(filepath.Join(append([]string{string(n)}, names...)...))
}

func (n node) name() string { return filepath.Base(string(n)) }

func (n node) exists() bool {
	_, err := os.Lstat(string(n))
	return err == nil
}

func (n node) children() ([]node, error) {
	entries, err := os.ReadDir(string(n))
	children := make([]node, len(entries))
	for i, entry := range entries {
		children[i] = n.child(entry.Name())
	}
	return children, ignore(fs.ErrNotExist, err)
}

func (n node) create() error { return ignore(fs.ErrExist, os.Mkdir(string(n), 0o755)) }

// remove takes away one object or link. configfs refuses os.RemoveAll, which
// would start with the attributes.
func (n node) remove() error { return ignore(fs.ErrNotExist, os.Remove(string(n))) }

// link puts a link to target in n, under target's name.
func (n node) link(target node) error {
	return ignore(fs.ErrExist, os.Symlink(string(target), string(n.child(target.name()))))
}

// get returns an attribute, which is empty if it is unset or unreadable.
func (n node) get(attribute string) string {
	value, _ := os.ReadFile(string(n.child(attribute)))
	if text := strings.TrimSpace(string(value)); text != "(null)" {
		return text
	}
	return ""
}

func (n node) write(attribute, value string) error {
	return os.WriteFile(string(n.child(attribute)), []byte(value), 0o644)
}

// setting is the value that an attribute should have.
type setting struct{ attribute, value string }

// set writes, in order, only the settings that differ: the kernel refuses even
// an unchanged value for an object that is in use.
func (n node) set(settings ...setting) error {
	for _, s := range settings {
		if n.get(s.attribute) == s.value {
			continue
		}
		if err := n.write(s.attribute, s.value); err != nil {
			return err
		}
	}
	return nil
}
