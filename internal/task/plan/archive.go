package plan

import (
	"cmp"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

const archiveVolume = "stowage-archive"

// Archive is the installation's, with what a worker needs to reach it.
type Archive struct {
	api.Archive
	// CredentialsSecret serves for a bucket, and Claim for a folder. Both are in the Jobs' namespace.
	CredentialsSecret, Claim string
	MaxLogBytes              int64
}

// grantArchive lets the worker of a large task read its inputs, and says how. It returns nil for any other task.
func (p *planner) grantArchive(d *draft, verb protocol.Verb) *protocol.Archived {
	if p.Archived == nil {
		return nil
	}
	archived := &protocol.Archived{Key: p.Archived.Key, Count: p.Archived.Count, Bytes: p.Archived.Bytes}
	name := protocol.ArchivedName(archived.Key)
	t := transfers{Transfers: protocol.Transfers{RetryWindow: p.policy.Worker.TransferRetryWindow.Duration}}
	switch root, err := tes.ParseLocation(p.Archive.URL); {
	case verb == protocol.VerbUpload: // It has what it needs from staging.
	case err != nil:
		p.faults.Add("inputs", "make the task too large as JSON: the limit is %d bytes without an archive; set archive.url", tes.MaxTaskBytes)
	case root.Scheme == tes.SchemeS3:
		t.Endpoints = p.archiveBucket().Endpoints
		p.archiveBucket().grantEndpoint(d, 0, true)
		archived.URL = strings.TrimSuffix(p.Archive.URL, "/") + "/" + name
	default:
		d.mountArchive(root.Path, p.Archive.Claim, true)
		archived.URL, t.AllowedDirs = path.Join(protocol.ArchiveMount, name), []string{protocol.ArchiveMount}
	}
	archived.Transfers = t.Transfers
	return archived
}

func (p *planner) archiveBucket() (t transfers) {
	t.add(protocol.Endpoint{URL: cmp.Or(p.Archive.Endpoint, protocol.AmazonS3), Region: p.Archive.Region, OfArchive: true},
		storageconfig.Buckets{CredentialsSecret: p.Archive.CredentialsSecret})
	return t
}

// mountArchive mounts a claim, or without one the node's folder.
func (d *draft) mountArchive(folder, claim string, readOnly bool) {
	source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder, Type: new(corev1.HostPathDirectory)}}
	if claim != "" {
		source = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim, ReadOnly: readOnly}}
	}
	d.pod().Volumes = append(d.pod().Volumes, corev1.Volume{Name: archiveVolume, VolumeSource: source})
	d.container().VolumeMounts = append(d.container().VolumeMounts, corev1.VolumeMount{Name: archiveVolume, MountPath: protocol.ArchiveMount, ReadOnly: readOnly})
}

// archivePlace returns nil for a folder on a claim, whose path is one of Stowage's own Pods.
func (p *planner) archivePlace() *protocol.ArchivePlace {
	if p.Archive.URL == "" || p.Archive.Claim != "" {
		return nil
	}
	return &protocol.ArchivePlace{URL: p.Archive.URL, Endpoint: p.Archive.Endpoint}
}

// ArchivedOf returns nil unless a manifest is that of a large task.
func ArchivedOf(manifest protocol.Manifest) *api.ArchivedInputs {
	if a := manifest.Archived; a != nil {
		return &api.ArchivedInputs{Key: a.Key, Count: a.Count, Bytes: a.Bytes}
	}
	return nil
}
