package zfs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	gozfs "github.com/mistifyio/go-zfs/v3"
)

// Kind is the type of a dataset.
type Kind string

// The kinds of dataset.
const (
	Filesystem Kind = gozfs.DatasetFilesystem
	Zvol       Kind = gozfs.DatasetVolume
	Snapshot   Kind = gozfs.DatasetSnapshot
)

// Dataset is a filesystem, zvol or snapshot as it was read. Sizes are exact bytes.
type Dataset struct {
	// Path is the full ZFS name, such as "tank/csi/data@monday".
	Path string
	Kind Kind
	// Ownership holds only what was set on this very dataset. A property that was
	// inherited, or received in a stream, proves nothing.
	Ownership Ownership
	Contents  Contents
	// Deleted is set on what has been destroyed, but lingers for its dependants.
	Deleted bool
	// Origin is the Path of the snapshot that this is a clone of.
	Origin  string
	Created time.Time

	// Size is a filesystem's refquota or a zvol's volsize. Zero means no limit.
	Size int64
	// WriteLimit is a filesystem's quota, which bounds Used. Zero means no limit.
	WriteLimit int64
	// Used is what destroying the dataset and its snapshots would free.
	Used int64
	// Referenced is the data that it holds, shared or not.
	Referenced int64
	// Written is the part of a snapshot's data that the snapshot before it, or its volume's origin, does not hold.
	Written int64
	// Available is what may still be written to it.
	Available int64

	Compression string
	// Mountpoint is a filesystem's folder, or else "none" or "legacy".
	Mountpoint string
	Mounted    bool
	Encrypted  bool
	// Locked is set while an encrypted dataset's key is not loaded.
	Locked bool

	encryptionRoot      string
	noSetuid, noDevices bool
	// autoSnapshotSet says that the dataset has a value of its own, which may be an administrator's.
	autoSnapshotSet bool
	// receivedFor is the UID of the volume or the move for which the dataset was received, if it came from a stream.
	receivedFor string
	// resumeToken is set while part of a stream has been received.
	resumeToken string
	guid        uint64
	blockSize   int64
	createdTxg  int64
}

// Ref returns the name and proof with which to change d. It fails unless d is
// marked, and lies where Stowage puts its volumes.
func (d Dataset) Ref() (Ref, bool) {
	ref, ok := locate(d.Path)
	ref.UID = d.Ownership.UID
	return ref, ok && ref.UID != ""
}

// Managed reports whether d lies in <pool>/csi or carries Stowage's ownership properties, and
// so may not be imported.
func (d Dataset) Managed() bool {
	dataset, _, _ := strings.Cut(d.Path, "@")
	elements := strings.Split(dataset, "/")
	return d.Ownership.UID != "" || len(elements) > 1 && elements[1] == container
}

// TemporaryFor returns the UID of the restore or the move whose unfinished work d is, or "".
func (d Dataset) TemporaryFor() string {
	switch ref, _ := locate(d.Path); {
	case strings.HasPrefix(ref.Snapshot, passPrefix):
		return d.Ownership.UID
	case d.Ownership.UID == "":
		return d.receivedFor
	}
	return ""
}

// Device returns a zvol's block device, and is empty for any other kind.
func (d Dataset) Device() string {
	if d.Kind != Zvol {
		return ""
	}
	return "/dev/zvol/" + d.Path
}

// markingGrace bounds how long ZFS shows a new volume before it sets the
// properties that it was created with, which it does in a later transaction.
const markingGrace = 20 * time.Second

// mayYetBeMarked reports whether d could be the work of an attempt that is
// still running, perhaps on behalf of an agent that has since been killed.
func (d Dataset) mayYetBeMarked() bool {
	return d.Ownership.UID == "" && d.Kind != Snapshot && time.Since(d.Created).Abs() < markingGrace
}

// HasOwnKey tells a key that Stowage was given from one that protects the whole pool.
func (d Dataset) HasOwnKey() bool {
	_, inContainer := locate(d.encryptionRoot)
	return inContainer
}

// properties lists what is read of each dataset, and where it goes.
var properties = map[string]func(d *Dataset, value string){
	"type":           func(d *Dataset, v string) { d.Kind = Kind(v) },
	"origin":         func(d *Dataset, v string) { d.Origin = v },
	"creation":       func(d *Dataset, v string) { d.Created = time.Unix(number(v), 0).UTC() },
	"createtxg":      func(d *Dataset, v string) { d.createdTxg = number(v) },
	"defer_destroy":  func(d *Dataset, v string) { d.Deleted = d.Deleted || v == "on" },
	"refquota":       func(d *Dataset, v string) { d.Size = number(v) },
	"quota":          func(d *Dataset, v string) { d.WriteLimit = number(v) },
	"volsize":        func(d *Dataset, v string) { d.Size = number(v) },
	"volblocksize":   func(d *Dataset, v string) { d.blockSize = number(v) },
	"used":           func(d *Dataset, v string) { d.Used = number(v) },
	"referenced":     func(d *Dataset, v string) { d.Referenced = number(v) },
	"written":        func(d *Dataset, v string) { d.Written = number(v) },
	"available":      func(d *Dataset, v string) { d.Available = number(v) },
	"compression":    func(d *Dataset, v string) { d.Compression = v },
	"mountpoint":     func(d *Dataset, v string) { d.Mountpoint = v },
	"mounted":        func(d *Dataset, v string) { d.Mounted = v == "yes" },
	"encryption":     func(d *Dataset, v string) { d.Encrypted = v != "off" },
	"encryptionroot": func(d *Dataset, v string) { d.encryptionRoot = v },
	"keystatus":      func(d *Dataset, v string) { d.Locked = v == "unavailable" },
	"setuid":         func(d *Dataset, v string) { d.noSetuid = v == "off" },
	"devices":        func(d *Dataset, v string) { d.noDevices = v == "off" },

	"guid":                 func(d *Dataset, v string) { d.guid, _ = strconv.ParseUint(v, 10, 64) },
	"receive_resume_token": func(d *Dataset, v string) { d.resumeToken = v },

	propertyAutoSnapshot: func(d *Dataset, _ string) { d.autoSnapshotSet = true },
	propertyFormat:       func(d *Dataset, v string) { d.Contents.Format = v },
	propertyBlank:        func(d *Dataset, v string) { d.Contents.Blank = v == "on" },
	propertyUID:          func(d *Dataset, v string) { d.Ownership.UID = v },
	propertyRecord:       func(d *Dataset, v string) { d.Ownership.Record = v },
	propertyInstallation: func(d *Dataset, v string) { d.Ownership.Installation = v },
	propertyTask:         func(d *Dataset, v string) { d.Ownership.Task = v },
	propertyReceivedFor:  func(d *Dataset, v string) { d.receivedFor = v },
	propertyDeleted:      func(d *Dataset, v string) { d.Deleted = d.Deleted || v == "on" },
}

var propertyList = strings.Join(slices.Sorted(maps.Keys(properties)), ",")

// number reads a figure that -p has left exact. "none" counts as zero.
func number(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}

// datasets are the results of one read, by Path.
type datasets map[string]Dataset

// parseDatasets reads the columns name, property, source and value.
func parseDatasets(output string) datasets {
	found := datasets{}
	for row := range rows(output, 4) {
		path, property, source, value := row[0], row[1], row[2], row[3]
		store, wanted := properties[property]
		isUserProperty := strings.Contains(property, ":")
		if !wanted || value == "-" || isUserProperty && source != "local" {
			continue
		}
		dataset := found[path]
		dataset.Path = path
		store(&dataset, value)
		found[path] = dataset
	}
	return found
}

// oldestFirst puts an origin before its clones, and a volume before its snapshots.
func (all datasets) oldestFirst() []Dataset {
	return slices.SortedFunc(maps.Values(all), func(a, b Dataset) int {
		return cmp.Or(cmp.Compare(a.createdTxg, b.createdTxg), cmp.Compare(a.Path, b.Path))
	})
}

// dependants returns the snapshots and children of the dataset at path, oldest first.
func (all datasets) dependants(path string) []Dataset {
	return slices.DeleteFunc(all.oldestFirst(), func(d Dataset) bool {
		return !strings.HasPrefix(d.Path, path+"@") && !strings.HasPrefix(d.Path, path+"/")
	})
}
