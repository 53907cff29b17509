package zfs

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
)

// BlockSize is the block size of a new zvol, whose size is a multiple of it.
const BlockSize = 16 << 10

// MinSize leaves a filesystem room for its own metadata.
const MinSize = 1 << 20

// maxSize leaves room for rounding up.
const maxSize = math.MaxInt64 / 2

// VolumeSpec describes a volume to create or clone.
type VolumeSpec struct {
	// Name is the last element of <pool>/csi/<Name>.
	Name      string
	Ownership Ownership
	Contents  Contents
	// Kind is Filesystem or Zvol.
	Kind Kind
	// Size is in bytes. A zvol's is rounded up to whole blocks.
	Size int64
	// WriteLimit bounds what a filesystem and its snapshots hold beyond the blocks
	// that they share with their origin. Zero leaves that to Size.
	WriteLimit int64
	// Compression is an algorithm such as "lz4". When empty, the pool's is used.
	Compression string
	// Root is who may use a filesystem's top folder. When nil, anyone may write
	// to a new filesystem, and a clone stays as its source was.
	Root *Access
	// Key encrypts a new volume. ZFS makes a clone share its source's key, so a
	// clone needs that one, and only if its source has one.
	Key Key
}

// Access is the owner and mode of a folder. It is set on the server because a
// Pod's fsGroup does not apply to NFS.
type Access struct {
	UID, GID int
	// Mode is as for chmod, such as 0o2770.
	Mode uint32
}

// Ref returns the name and proof of the volume that s describes.
func (s VolumeSpec) Ref() Ref { return Ref{Volume: s.Name, UID: s.Ownership.UID} }

func (s VolumeSpec) validate() error {
	switch {
	case s.Kind != Filesystem && s.Kind != Zvol:
		return fmt.Errorf("%w: a volume's kind is %q or %q, not %q", ErrInvalid, Filesystem, Zvol, s.Kind)
	case s.Root != nil && s.Kind != Filesystem:
		return fmt.Errorf("%w: only a filesystem has an owner and a mode", ErrInvalid)
	case s.Root != nil && (s.Root.UID < 0 || s.Root.GID < 0 || s.Root.Mode > 0o7777):
		return fmt.Errorf("%w: %d:%d with mode %#o is not an owner and a mode", ErrInvalid, s.Root.UID, s.Root.GID, s.Root.Mode)
	}
	if s.Compression != "" {
		if err := ValidateCompression(s.Compression); err != nil {
			return err
		}
	}
	return cmp.Or(validateName(s.Name), s.Ownership.validate(), validateSize(s.Size), s.Key.validate())
}

// options returns the arguments that "zfs create" and "zfs clone" share.
func (s VolumeSpec) options() []string {
	args := asOptions(slices.Concat(s.Ownership.settings(), Contents{}.changesTo(s.Contents), Dataset{Kind: s.Kind}.missingProtection()))
	if s.Compression != "" {
		args = append(args, "-o", "compression="+s.Compression)
	}
	if s.Kind == Filesystem {
		// Under a plain quota, snapshots would eat into the volume's room. An
		// inherited sharenfs would open it to networks that were never allowed.
		args = append(args, "-o", fmt.Sprint("refquota=", s.Size), "-o", "sharenfs=off")
		if s.WriteLimit > 0 {
			args = append(args, "-o", fmt.Sprint("quota=", s.WriteLimit))
		}
	}
	return args
}

func validateSize(size int64) error {
	if size < MinSize || size > maxSize {
		return fmt.Errorf("%w: a size of %d bytes is not between 1 MiB and 4 EiB", ErrInvalid, size)
	}
	return nil
}

func roundUp(size, block int64) int64 { return (size + block - 1) / block * block }

var validCompression = regexp.MustCompile(
	`^(on|off|lz4|lzjb|zle|gzip(-[1-9])?|zstd(-[1-9]|-1[0-9]|-fast(-([1-9]|[1-9]0|100|500|1000))?)?)$`)

// ValidateCompression returns ErrInvalid unless ZFS knows the algorithm.
func ValidateCompression(algorithm string) error {
	if !validCompression.MatchString(algorithm) {
		return fmt.Errorf("%w: the compression %q is not one of on, off, lz4, lzjb, zle, gzip[-N], zstd[-N] or zstd-fast[-N]",
			ErrInvalid, algorithm)
	}
	return nil
}

// KeySize is the length of a Key in bytes.
const KeySize = 32

// Key is a raw encryption key. It reaches zfs only on standard input, and hides
// its bytes when it is printed, logged or encoded.
type Key []byte

const redacted = "[redacted]"

// NewKey returns a random Key.
func NewKey() Key {
	key := make(Key, KeySize)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// Format implements fmt.Formatter.
func (Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText implements encoding.TextMarshaler.
func (Key) MarshalText() ([]byte, error) { return []byte(redacted), nil }

func (k Key) validate() error {
	if len(k) != 0 && len(k) != KeySize {
		return fmt.Errorf("%w: it has %d bytes, not %d", ErrKey, len(k), KeySize)
	}
	return nil
}
