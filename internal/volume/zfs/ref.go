package zfs

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// container is the one dataset of a pool below which anything is changed.
const container = "csi"

// A name has no separator in it, so it cannot lead out of the container.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$`)

// Ref names a volume or a snapshot in a pool, and says whose it must be.
type Ref struct {
	// Volume is the last element of <pool>/csi/<Volume>.
	Volume string
	// Snapshot is what follows the "@". It is empty for the volume itself.
	Snapshot string
	// UID must equal the dataset's Ownership.UID. A snapshot has a UID of its own,
	// and outlives its volume.
	UID string
}

// Ownership says who a dataset was made for. It is kept in ZFS user properties.
type Ownership struct {
	// UID is the proof of ownership: the UID of the record that asked for it.
	UID string
	// Record is the "namespace/name" of that record, or of a later one that may adopt the dataset.
	Record string
	// Installation tells apart the installations that have used a pool.
	Installation string
	// Task is the ID of the task whose workspace this is, if any.
	Task string
}

const (
	propertyUID          = "dev.stowage:uid"
	propertyRecord       = "dev.stowage:record"
	propertyInstallation = "dev.stowage:installation"
	propertyTask         = "dev.stowage:task"
	// propertyDeleted is on a volume that remains only to carry its snapshots.
	propertyDeleted = "dev.stowage:deleted"
)

// options returns the arguments that put the ownership properties on a new dataset.
func (m Ownership) options() []string { return asOptions(m.settings()) }

func asOptions(settings []string) (args []string) {
	for _, setting := range settings {
		args = append(args, "-o", setting)
	}
	return args
}

func (m Ownership) settings() (settings []string) {
	for _, property := range [][2]string{
		{propertyUID, m.UID}, {propertyRecord, m.Record}, {propertyInstallation, m.Installation}, {propertyTask, m.Task},
	} {
		if property[1] != "" {
			settings = append(settings, property[0]+"="+property[1])
		}
	}
	return settings
}

func (m Ownership) validate() error {
	if m.UID == "" {
		return fmt.Errorf("%w: a UID is needed, as proof of ownership", ErrInvalid)
	}
	if strings.ContainsFunc(m.UID+m.Record+m.Installation+m.Task, unicode.IsControl) {
		return fmt.Errorf("%w: the ownership properties %q hold a control character", ErrInvalid, m)
	}
	return nil
}

func (r Ref) validateVolume() error {
	if r.Snapshot != "" {
		return fmt.Errorf("%w: %s@%s is a snapshot, not a volume", ErrInvalid, r.Volume, r.Snapshot)
	}
	return r.validate()
}

func (r Ref) validateSnapshot() error { return cmp.Or(validateName(r.Snapshot), r.validate()) }

func (r Ref) validate() error {
	if err := validateName(r.Volume); err != nil {
		return err
	}
	if r.Snapshot != "" {
		if err := validateName(r.Snapshot); err != nil {
			return err
		}
	}
	return Ownership{UID: r.UID}.validate()
}

func validateName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: the name %q must be 1 to 100 letters, digits, '_', '.' or '-', and start with a letter or digit",
			ErrInvalid, name)
	}
	return nil
}

func (p *Pool) containerPath() string { return p.name + "/" + container }

// path returns the full ZFS name of a volume or snapshot.
func (p *Pool) path(r Ref) string {
	path := p.containerPath() + "/" + r.Volume
	if r.Snapshot != "" {
		path += "@" + r.Snapshot
	}
	return path
}

// locate is the reverse of path. It fails for what is not directly in a container.
func locate(path string) (Ref, bool) {
	dataset, snapshot, _ := strings.Cut(path, "@")
	elements := strings.Split(dataset, "/")
	if len(elements) != 3 || elements[1] != container {
		return Ref{}, false
	}
	return Ref{Volume: elements[2], Snapshot: snapshot}, true
}
