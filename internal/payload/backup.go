package payload

// The steps that make and delete a backup.
const (
	RecordBackup        VolumeStep = "record the backup"
	ConfirmBackup       VolumeStep = "hand the backup to its driver"
	PinBackup           VolumeStep = "find the volume's pool and the store"
	SendBackup          VolumeStep = "send a snapshot to the bucket"
	AwaitBackup         VolumeStep = "wait for the backup's driver"
	CheckBackupDeletion VolumeStep = "check that no backup needs this one"
	MarkBackup          VolumeStep = "mark the backup for deletion"
	ReleaseBackup       VolumeStep = "stop sending, and destroy the snapshot"
	ForgetBackup        VolumeStep = "remove what the backup does not keep"
)

// The steps that a restore adds to those of a volume.
const (
	FindBackup      VolumeStep = "find the backup"
	GrantRestore    VolumeStep = "let the volume read its backup"
	CheckRestore    VolumeStep = "check that the volume may read its backup"
	ReceiveVolume   VolumeStep = "receive the backup from the bucket"
	DiscardReceived VolumeStep = "stop receiving, and destroy what is unfinished"
)

// SubjectBackup is the kind of a Backup.
const SubjectBackup SubjectKind = "Backup"
