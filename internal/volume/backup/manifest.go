package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

const (
	// Version is that of the format. It changes only if an older release would misread a newer backup.
	Version = 1

	manifestFile     = "manifest.json"
	maxManifestBytes = 16 << 10
	// These bound the memory that a backup can make a restore take.
	maxChunkBytes = 16 << 20
	maxChunks     = 4 << 20
)

// Manifest describes a finished backup.
type Manifest struct {
	Version int `json:"version"`
	// ID and Record are the UID and the name of the Backup that asked for it.
	ID     types.UID `json:"id"`
	Record string    `json:"record"`
	// Time is when the snapshot was taken.
	Time   time.Time `json:"time"`
	Volume Volume    `json:"volume"`
	// GUID is the snapshot's. Many readers of JSON would round so large a number.
	GUID uint64 `json:"guid,string"`
	// Parent is the name of the backup to which this one adds. A full backup has none.
	Parent string `json:"parent,omitempty"`
	Stream Stream `json:"stream"`

	// At is where the manifest was read, or is to be written.
	At Address `json:"-"`
}

// Volume is what a backup holds.
type Volume struct {
	// ID is the dataset ID, which names the Secret with the key.
	ID        types.UID         `json:"id"`
	Protocol  v1alpha1.Protocol `json:"protocol"`
	Bytes     int64             `json:"bytes"`
	FSType    string            `json:"fsType,omitempty"`
	Raw       bool              `json:"raw,omitempty"`
	Blank     bool              `json:"blank,omitempty"`
	Encrypted bool              `json:"encrypted,omitempty"`
}

// Stream says how the output of "zfs send" is stored.
type Stream struct {
	Bytes int64 `json:"bytes"`
	// ChunkBytes is the size of each chunk but the last.
	ChunkBytes int64 `json:"chunkBytes"`
	// SumsSHA256 is the checksum of the list of the chunks' checksums.
	SumsSHA256 string `json:"sumsSHA256"`
}

func (s Stream) chunks() int { return int((s.Bytes-1)/s.ChunkBytes + 1) }

func (s Stream) sizeOf(chunk int) int64 { return min(s.ChunkBytes, s.Bytes-int64(chunk)*s.ChunkBytes) }

var validID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func parseManifest(data []byte) (m Manifest, err error) {
	// A later version may give any other field another type.
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return m, fmt.Errorf("is damaged: %w", err)
	}
	if head.Version != Version {
		return m, fmt.Errorf("has the format version %d, and this release reads only version %d", head.Version, Version)
	}
	if err = json.Unmarshal(data, &m); err == nil {
		err = m.validate()
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("is damaged: %.200w", err)
	}
	return m, nil
}

func (m Manifest) validate() error {
	switch v, s := m.Volume, m.Stream; {
	case !validID.MatchString(string(m.ID)), !validID.MatchString(string(v.ID)):
		return errors.New("id and volume.id must be UIDs")
	case len(m.Record) > 253:
		return errors.New("record is too long for a name")
	case m.GUID == 0:
		return errors.New("guid is missing")
	case m.Parent != "" && !backupName.MatchString(m.Parent):
		return errors.New("parent is not the name of a backup")
	case v.Protocol != v1alpha1.NFS && v.Protocol != v1alpha1.NVMe:
		return errors.New("volume.protocol must be nfs or nvme")
	case !slices.Contains([]string{"", "ext4", "xfs"}, v.FSType):
		return errors.New("volume.fsType must be ext4 or xfs")
	case v.Bytes <= 0:
		return errors.New("volume.bytes must be above 0")
	case s.ChunkBytes <= 0, s.ChunkBytes > maxChunkBytes:
		return fmt.Errorf("stream.chunkBytes must be from 1 to %d", maxChunkBytes)
	case s.Bytes <= 0, s.chunks() > maxChunks:
		return fmt.Errorf("stream.bytes must fill from 1 to %d chunks", maxChunks)
	}
	return nil
}

// ParentURL is empty for a full backup.
func (m Manifest) ParentURL() string {
	if m.Parent == "" {
		return ""
	}
	return m.At.Sibling(m.Parent).String()
}

// Content describes the volume as a snapshot's record would.
func (m Manifest) Content() v1alpha1.Content {
	v := m.Volume
	return v1alpha1.Content{
		Volume: m.At.Volume, VolumeUID: v.ID, Protocol: v.Protocol, Size: *resource.NewQuantity(v.Bytes, resource.BinarySI),
		FSType: v.FSType, Raw: v.Raw, Blank: v.Blank,
	}
}

func (m Manifest) describe() api.StoredBackup {
	return api.StoredBackup{
		URL: m.At.String(), Namespace: m.At.Namespace, Name: m.Record, Time: m.Time, Content: m.Content(),
		Encrypted: m.Volume.Encrypted, Parent: m.ParentURL(), StoredBytes: m.Stream.Bytes,
	}
}
