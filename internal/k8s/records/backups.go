package records

import (
	"k8s.io/client-go/gentype"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Backups returns the client of a namespace's Backups; "" is every namespace.
func (c *Client) Backups(namespace string) *gentype.ClientWithList[*v1alpha1.Backup, *v1alpha1.BackupList] {
	return typed[v1alpha1.Backup, v1alpha1.BackupList](c, "backups", namespace)
}

// BackupStores returns the client of BackupStores.
func (c *Client) BackupStores() *gentype.ClientWithList[*v1alpha1.BackupStore, *v1alpha1.BackupStoreList] {
	return typed[v1alpha1.BackupStore, v1alpha1.BackupStoreList](c, "backupstores", "")
}

// VolumeSchedules returns the client of a namespace's VolumeSchedules; "" is every namespace.
func (c *Client) VolumeSchedules(namespace string) *gentype.ClientWithList[*v1alpha1.VolumeSchedule, *v1alpha1.VolumeScheduleList] {
	return typed[v1alpha1.VolumeSchedule, v1alpha1.VolumeScheduleList](c, "volumeschedules", namespace)
}
