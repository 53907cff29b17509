package storageconfig

import "github.com/stowage-dev/stowage/internal/strict"

const (
	runMigrate = `; "stowage config migrate" rewrites it`
	noMeaning  = "is a Funnel key that has no meaning in Stowage; remove it: "
	useVolume  = "is retired; select the mount with Volume, and with SubPath if that volume is mounted more than once"
)

// retiredKeys are those that something else has replaced.
func retiredKeys() []strict.Option {
	return []strict.Option{
		strict.Retired[Kubernetes]("is retired; under Kubernetes.Storage, use persistentVolumeTemplates with volumeClaimTemplates "+
			"for full, volumeClaimTemplates for pvc, or volumes with a persistentVolumeClaim.claimName for shared"+runMigrate, "PVCMode"),
		strict.Retired[Kubernetes]("is retired; use spec.storageClassName in Kubernetes.Storage.volumeClaimTemplates"+runMigrate,
			"StorageClassName"),
		strict.Retired[Kubernetes]("is retired; use persistentVolumeClaim.claimName in Kubernetes.Storage.volumes"+runMigrate,
			"SharedPVCName"),
		strict.Retired[Kubernetes]("is retired; put the ID in the CSI source of Kubernetes.Storage.persistentVolumeTemplates"+runMigrate,
			"S3FilesFilesystemId"),
		strict.Retired[Storage]("is retired; use volumes, volumeClaimTemplates and volumeMounts", "Bindings"),
		strict.Retired[Storage]("is retired; use volumeMounts, and MountedRead in a GenericS3 entry", "MountedInputs"),
		strict.Retired[MountedRead](useVolume, "WorkerMount"),
		strict.Retired[MountedWrite](useVolume, "WorkerMount"),
		strict.Unused[GenericS3]("is retired; keep the credentials in a Kubernetes Secret, and name it in CredentialsSecret", "Key", "Secret"),
		strict.Retired[Policy]("cannot be set in a profile; move it to the top of the document", "Server", "Profiles"),
	}
}

// foreignSections are Funnel's top-level keys, for the document and for a profile.
func foreignSections[T any]() []strict.Option {
	return []strict.Option{
		strict.Retired[T]("is retired; define Profiles, which a task selects with backend_parameters.storage_profile", "Plugins"),
		strict.Retired[T]("is retired; use Kubernetes.Storage.volumeMounts, and MountedRead in a GenericS3 entry", "MountedInputs"),
		strict.Unused[T](noMeaning+"Temporal keeps the record of every task",
			"Database", "EventWriters", "EventFile", "BoltDB", "Badger", "DynamoDB", "Datastore", "Elastic", "MongoDB", "Postgres", "Kafka", "PubSub"),
		strict.Unused[T](noMeaning+"tasks always run on Kubernetes",
			"Compute", "Scheduler", "Node", "HTCondor", "Slurm", "PBS", "GridEngine", "AWSBatch", "GCPBatch"),
		strict.Unused[T](noMeaning+"task Pods never call the server", "RPCClient"),
		strict.Unused[T](noMeaning+"use the settings log.level and log.format", "Logger"),
		strict.Unused[T](noMeaning+"use a GenericS3 entry", "AmazonS3"),
		strict.Unused[T](noMeaning+"use a GCS entry", "GoogleStorage"),
		strict.Unused[T](noMeaning+"ftp:// inputs need no setting, and a login goes in an FTP entry", "FTPStorage"),
		strict.Unused[T](noMeaning+"reach Swift through its S3 API, with a GenericS3 entry", "Swift"),
	}
}

// foreignKeys are Funnel's keys inside the sections that Stowage shares with it.
func foreignKeys() []strict.Option {
	return []strict.Option{
		strict.Unused[Kubernetes](noMeaning+"executors always run as Kubernetes containers", "Executor"),
		strict.Unused[Kubernetes](noMeaning+"a worker gets all that it needs in its Job", "ConfigMapTemplate"),
		strict.Unused[Kubernetes](noMeaning+"name an existing account in ServiceAccount, which needs no Kubernetes rights",
			"ServiceAccountTemplate", "RoleTemplate", "RoleBindingTemplate"),
		strict.Unused[Kubernetes](noMeaning+"each task cleans up after itself, and the setting sweep.interval governs the backstop",
			"DisableReconciler", "ReconcileRate", "DisableJobCleanup"),
		strict.Unused[Kubernetes](noMeaning+"use the setting service.volumeBindTimeout and its neighbors", "Timeout"),
		strict.Unused[Worker](noMeaning+"the workflow watches the task's Pods", "PollingRate", "LogUpdateRate"),
		strict.Unused[Worker](noMeaning+"executors always run as Kubernetes containers", "Container", "DriverCommand", "ScratchPath"),
		strict.Unused[GenericS3](noMeaning+"write the account into the PV template that needs it", "AccountID"),
		strict.Unused[Server](noMeaning+"use the setting server.listen", "HostName", "HTTPPort", "RPCPort"),
		strict.Unused[Server](noMeaning+"responses are not tunable", "DisableHTTPCache", "MaxResponseBytes"),
		strict.Unused[OidcAuth](noMeaning+"the server verifies bearer tokens, and has no login page", "ClientId", "ClientSecret", "RedirectURL"),
	}
}
