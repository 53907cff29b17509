package export

import (
	"cmp"
	"strings"

	"github.com/google/uuid"
)

// A node connects to a target under a host NQN that holds a secret, and that lasts for one
// attachment. So nothing else can take the volume. And a connection from an earlier attachment
// is never admitted again, nor are the writes that were queued on it.

// keyHostNQN is the entry of a VolumeAttachment's metadata that holds its host NQN.
const keyHostNQN = "hostNQN"

const attachmentPrefix = NQNPrefix + "attachment:"

// HostNQN is the name under which a node connects to a target. It ends in a UUID.
type HostNQN string

// NewMetadata returns the metadata for a new attachment, with a new host NQN.
func NewMetadata(attachment string) map[string]string {
	return map[string]string{keyHostNQN: attachmentPrefix + attachment + ":" + uuid.NewString()}
}

// HostNQNOf reads an attachment's metadata. Version 1 wrote none, and its
// attachments go on under an NQN that follows from their node's name.
func HostNQNOf(node string, metadata map[string]string) HostNQN {
	return HostNQN(cmp.Or(metadata[keyHostNQN], NQNPrefix+"host:"+derive("host", node).String()))
}

// ID returns the NVMe host identifier. The kernel allows each to go with only one NQN.
func (h HostNQN) ID() string { return string(h[strings.LastIndex(string(h), ":")+1:]) }

// Attachment returns the name of the VolumeAttachment that h was made for, if it was made for one.
func (h HostNQN) Attachment() (string, bool) {
	rest, ours := strings.CutPrefix(string(h), attachmentPrefix)
	name, _, _ := strings.Cut(rest, ":")
	return name, ours
}
