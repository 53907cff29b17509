package api

import (
	"time"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// The workflows of backups. A restore is a WorkflowCreateVolume whose spec names a backup.
const (
	// WorkflowBackup is the driver of a Backup, as WorkflowVolume is of a Volume.
	WorkflowBackup = "Backup"
	// WorkflowCreateBackup takes a BackupRequest and returns the Backup.
	WorkflowCreateBackup = "CreateBackup"
	// WorkflowDeleteBackup takes the Ref of a Backup, and removes it together with its data.
	WorkflowDeleteBackup = "DeleteBackup"
	// WorkflowListBackups takes a BackupQuery and returns a StoredBackupList.
	WorkflowListBackups = "ListBackups"
)

// BackupDriverID returns the ID of a backup's WorkflowBackup.
func BackupDriverID(backup v1alpha1.Ref) string { return "backup/" + backup.String() }

// BackupWorkflowID returns the ID of a request about a backup.
func BackupWorkflowID(backup v1alpha1.Ref, operation string) string {
	return BackupDriverID(backup) + "/" + operation
}

// BackupRequest asks for a backup. Its fields are like a VolumeRequest's.
type BackupRequest struct {
	Ref    v1alpha1.Ref        `json:"ref"`
	Spec   v1alpha1.BackupSpec `json:"spec,omitzero"`
	Labels map[string]string   `json:"labels,omitempty"`
	Maker  string              `json:"maker,omitempty"`
}

// BackupQuery asks for a page of the backups at or below a URL.
type BackupQuery struct {
	URL string `json:"url"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
}

// StoredBackup is a finished backup, as its bucket describes it.
type StoredBackup struct {
	URL       string `json:"url"`
	Namespace string `json:"namespace"`
	// Problem says why its manifest cannot be used. The fields below are then empty.
	Problem string `json:"problem,omitempty"`

	// Name is that of its record, which may be gone.
	Name      string           `json:"name,omitempty"`
	Time      time.Time        `json:"time,omitzero"`
	Content   v1alpha1.Content `json:"content,omitzero"`
	Encrypted bool             `json:"encrypted,omitempty"`
	// Parent is the URL of the backup to which it adds. A full backup has none.
	Parent      string `json:"parent,omitempty"`
	StoredBytes int64  `json:"storedBytes,omitempty"`
}

// StoredBackupList holds backups by namespace and volume, and those of one volume oldest first.
type StoredBackupList struct {
	Items []StoredBackup `json:"items"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}
