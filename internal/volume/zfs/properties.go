package zfs

import "context"

const (
	propertyFormat       = "dev.stowage:format"
	propertyBlank        = "dev.stowage:blank"
	propertyAutoSnapshot = "com.sun:auto-snapshot"
)

// FormatRaw is the format of a zvol that Pods use as a device.
const FormatRaw = "raw"

// Contents says what a zvol holds. It is kept in ZFS user properties, so that a lost record can be rebuilt.
type Contents struct {
	// Format is a filesystem type, or FormatRaw. It is empty if that is not known.
	Format string
	// Blank is set until the zvol may have been written to.
	Blank bool
}

// changesTo returns the settings that turn c into wanted. A format is never forgotten.
func (c Contents) changesTo(wanted Contents) (settings []string) {
	if wanted.Format != "" && wanted.Format != c.Format {
		settings = append(settings, propertyFormat+"="+wanted.Format)
	}
	if wanted.Blank && !c.Blank {
		settings = append(settings, propertyBlank+"=on")
	} else if c.Blank && !wanted.Blank {
		settings = append(settings, propertyBlank+"=off")
	}
	return settings
}

// missingProtection returns the settings that a volume lacks, of those that keep
// its files from acting on the host, and zfs-auto-snapshot from filling the pool.
func (d Dataset) missingProtection() (settings []string) {
	if d.Kind != Snapshot && !d.autoSnapshotSet {
		settings = append(settings, propertyAutoSnapshot+"=false")
	}
	if d.Kind == Filesystem && (!d.noSetuid || !d.noDevices) {
		settings = append(settings, "setuid=off", "devices=off")
	}
	return settings
}

// Describe gives a dataset, as it was just read, its record's name and its contents, and any protection
// of the host that it lacks. It may take a dataset's task away, but never gives it one, which would let
// a sweep destroy it. It runs no command if nothing would change.
func (p *Pool) Describe(ctx context.Context, dataset Dataset, ownership Ownership, contents Contents) error {
	settings := dataset.Contents.changesTo(contents)
	if ownership.Record != dataset.Ownership.Record {
		settings = append(settings, propertyRecord+"="+ownership.Record)
	}
	if ownership.Task == "" && dataset.Ownership.Task != "" {
		settings = append(settings, propertyTask+"=")
	}
	// These come last: "zfs set" remounts a filesystem only if its last setting is a mount option.
	if settings = append(settings, dataset.missingProtection()...); len(settings) == 0 {
		return nil
	}
	ref, _ := dataset.Ref()
	if err := ref.validate(); err != nil {
		return err
	}
	return setAll(ctx, p.path(ref), settings)
}
