package config

import "github.com/stowage-dev/stowage/api"

// The keys that the loader itself looks at.
const (
	keyPolicyGroup = "service.policyGroup"
	keyTemporalTLS = "temporal.tls.enabled"

	defaultPolicyGroup = "storage"
)

// key defines one setting, bound to its field in one Settings.
type key struct {
	name     string
	field    binding
	standard string
	help     string
	// restart is set when a running process cannot take up a new value.
	restart bool
	// secret keeps the value out of reports and out of ConfigMaps.
	secret bool
	// env lists the variables that set the key; the first one found wins.
	env []string
}

// keys is the one definition of every setting: loading, validation, reports
// and docs/settings.md all follow it.
func keys(s *Settings) []key {
	return []key{
		{name: "log.level", field: level(&s.Log.Level), standard: "info",
			help: "The least severe messages to log: debug, info, warn or error. The numbers -1, 0, 1 and 2 mean the same."},
		{name: "log.format", field: choice(&s.Log.Format, "text", "json"), standard: "text", restart: true,
			help: "The form of each log line."},
		{name: "kubernetes.qps", field: rate(&s.Kubernetes.QPS), standard: "500", restart: true,
			help: "Calls per second that one process may make to the API server."},
		{name: "kubernetes.burst", field: count(&s.Kubernetes.Burst, 1), standard: "1000", restart: true,
			help: "Calls that one process may make at once before that rate applies."},
		{name: "health.checkInterval", field: interval(&s.Health.CheckInterval), standard: "30s",
			help: "How often a process checks the services that it depends on."},
		{name: "health.listen", field: optional(address(&s.Health.Listen)), restart: true,
			help: "Where to serve probes and metrics. Empty turns them off."},

		{name: keyPolicyGroup, field: groupName(&s.Service.PolicyGroup), standard: defaultPolicyGroup,
			help: "Selects the storage document: the ConfigMap key with this name and the suffix .yaml."},
		{name: "service.enableConfigHotRefresh", field: boolean(&s.Service.EnableConfigHotRefresh), standard: "true",
			help: "Applies changes to the ConfigMaps at once. While it is false, every other change waits for a restart."},
		{name: "service.volumeBindTimeout", field: duration(&s.Service.VolumeBindTimeout), standard: "10m",
			help: "How long a task waits for a claim to bind. 0 means no limit."},
		{name: "service.scheduleTimeout", field: duration(&s.Service.ScheduleTimeout), standard: "24h",
			help: "How long a Pod waits for a node. 0 means no limit."},
		{name: "service.imagePullTimeout", field: duration(&s.Service.ImagePullTimeout), standard: "10m",
			help: "How long a Pod waits for an image that fails to pull. 0 means no limit."},
		{name: "service.mountTimeout", field: duration(&s.Service.MountTimeout), standard: "10m",
			help: "How long a Pod waits for its volumes to mount, or for a missing Secret or ServiceAccount. 0 means no limit."},
		{name: "service.quotaTimeout", field: duration(&s.Service.QuotaTimeout), standard: "0",
			help: "How long a task waits for room in a ResourceQuota. 0 means no limit."},
		{name: "service.stopTimeout", field: duration(&s.Service.StopTimeout), standard: "2m",
			help: "How long after its grace period a deleted Pod is given up, as when its node is dead. Also how long a canceled task then waits for its release. 0 means no limit."},
		{name: "service.maxRetries", field: count(&s.Service.MaxRetries, 0), standard: "3",
			help: "How many lost Pods a task may replace, as after evictions."},
		{name: "service.allowedNetworks", field: networks(&s.Service.AllowedNetworks),
			env:  []string{"STOWAGE_ALLOWED_NETWORKS"},
			help: "The private addresses from which tasks may fetch HTTP inputs. Each is a range, an address, or an address with a port."},
		{name: "service.deniedNetworks", field: networks(&s.Service.DeniedNetworks),
			env:  []string{"STOWAGE_DENIED_NETWORKS"},
			help: "The addresses from which they may not, even if those are public or allowed."},
		{name: "service.excludedNodes", field: selectors(&s.Service.ExcludedNodes),
			env:  []string{"STOWAGE_EXCLUDED_NODES"},
			help: "The nodes on which no task may run, such as the storage hosts. Each group of nodes is given by the labels that they all have."},
		{name: "service.jobsNamespace", field: optional(namespace(&s.Service.JobsNamespace)),
			help: "The namespace in which tasks run, unless the storage document names one. Empty means the installation's own. With the chart, use tasks.namespace instead."},
		{name: "service.otherJobsNamespaces", field: namespaces(&s.Service.OtherJobsNamespaces),
			help: "The namespaces in which tasks may still have storage, though the storage document no longer names them. With the chart, use rbac.jobsNamespaces instead."},
		{name: "cache.claim", field: optional(objectName(&s.Cache.Claim)),
			env:  []string{"STOWAGE_CACHE_CLAIM"},
			help: "The claim that holds the input cache in each namespace of tasks, unless the storage document names a cache."},
		{name: "cache.storageClass", field: optional(objectName(&s.Cache.StorageClass)),
			env:  []string{"STOWAGE_CACHE_STORAGE_CLASS"},
			help: "The class from which that claim is made if it is missing. With neither, there is no cache. With the chart, use its values under cache instead."},
		{name: "cache.maxSize", field: size(&s.Cache.MaxSize), standard: "100Gi",
			env:  []string{"STOWAGE_CACHE_MAX_SIZE"},
			help: "The most that the files in that cache may add up to."},
		{name: "archive.url", field: optional(archiveURL(&s.Archive.URL)), restart: true,
			env:  []string{api.EnvArchiveURL},
			help: "The bucket or folder that holds whole logs, the records of ended tasks, and the inputs of large tasks. With the chart, use its values under archive instead."},
		{name: "archive.endpoint", field: optional(webURL(&s.Archive.Endpoint)), restart: true,
			env:  []string{api.EnvArchiveEndpoint},
			help: "The S3 server of that bucket. Empty means Amazon's."},
		{name: "archive.region", field: text(&s.Archive.Region), restart: true,
			env:  []string{api.EnvArchiveRegion},
			help: "The bucket's region. If it is empty, the server is asked."},
		{name: "archive.credentialsSecret", field: optional(objectName(&s.Archive.CredentialsSecret)), restart: true,
			env:  []string{api.EnvArchivePrefix + "CREDENTIALS_SECRET"},
			help: "A Secret in each namespace of tasks, with keys that can read inputs/ in the bucket and write below logs/NAMESPACE/. Empty means the worker Pod's own identity."},
		{name: "archive.claim", field: optional(objectName(&s.Archive.Claim)), restart: true,
			env:  []string{api.EnvArchivePrefix + "CLAIM"},
			help: "A claim in each namespace of tasks, whose root is the archive's folder. Empty means that every node has the folder."},
		{name: "archive.maxLogSize", field: size(&s.Archive.MaxLogSize), standard: "256Mi",
			env:  []string{api.EnvArchivePrefix + "MAX_LOG_SIZE"},
			help: "The most that the archive keeps of one task's stdout and stderr together."},
		{name: "archive.expiry", field: interval(&s.Archive.Expiry), standard: "2160h",
			env:  []string{api.EnvArchivePrefix + "EXPIRY"},
			help: "How long after a task's end the archive keeps its record and its logs."},
		{name: "sweep.interval", field: interval(&s.Sweep.Interval), standard: "5m",
			help: "How often to search for what ended tasks left behind."},
		{name: "sweep.grace", field: duration(&s.Sweep.Grace), standard: "1m",
			help: "How old an object must be before a sweep may take it for an orphan."},

		{name: "volumes.enabled", field: boolean(&s.Volumes.Enabled), standard: "false", restart: true,
			help: "Serves ZFS volumes, which needs their CRDs and cluster-wide rights. Only one installation in a cluster may."},
		{name: "volumes.inventoryInterval", field: interval(&s.Volumes.InventoryInterval), standard: "15s",
			help: "How often a storage agent reports its pools while nothing changes."},
		{name: "volumes.offlineAfter", field: interval(&s.Volumes.OfflineAfter), standard: "1m",
			help: "How long an agent may be silent before nothing more is placed on its pools. Allow several intervals."},
		{name: "volumes.keyNamespace", field: text(&s.Volumes.KeyNamespace), restart: true,
			help: "The namespace of the Secrets that hold encryption keys. Empty means the installation's own. The chart's default is that name with the suffix -keys."},
		{name: "volumes.formerKeyNamespaces", field: text(&s.Volumes.FormerKeyNamespaces), restart: true,
			help: "The namespaces that held the keys before, with commas between them. Each sweep moves any key that is still there."},

		{name: "volumeSets.enabled", field: boolean(&s.VolumeSets.Enabled), standard: "false", restart: true,
			help: "Manages the VolumeSets of every namespace. Turn it on in only one installation of a cluster."},

		{name: "server.listen", field: address(&s.Server.Listen), standard: "127.0.0.1:8000", restart: true,
			help: "Where to serve the TES API."},
		{name: "server.tlsCertFile", field: text(&s.Server.TLSCertFile), restart: true,
			help: "A PEM certificate chain. With server.tlsKeyFile, it turns on HTTPS."},
		{name: "server.tlsKeyFile", field: text(&s.Server.TLSKeyFile), restart: true,
			help: "The PEM key of server.tlsCertFile."},
		{name: "server.allowUnauthenticated", field: boolean(&s.Server.AllowUnauthenticated), standard: "false", restart: true,
			help: "Serves beyond the loopback interface even when the storage document sets up no authentication."},
		{name: "server.maxBodyBytes", field: size(&s.Server.MaxBodyBytes), standard: "32Mi", restart: true,
			help: "The largest request body. A replica holds at most eight times this in bodies, and past 64Mi only twice this. One user gets half of that."},
		{name: "server.requestsPerSecond", field: rate(&s.Server.RequestsPerSecond), standard: "1000", restart: true,
			help: "How many requests one user may send to one replica each second."},
		{name: "server.requestTimeout", field: interval(&s.Server.RequestTimeout), standard: "30s", restart: true,
			help: "How long one request may take."},

		{name: "temporal.address", field: target(&s.Temporal.Address), standard: "127.0.0.1:7233", restart: true,
			env:  []string{"TEMPORAL_ADDRESS"},
			help: "Temporal's frontend."},
		{name: "temporal.namespace", field: requiredText(&s.Temporal.Namespace), standard: "default", restart: true,
			env:  []string{"TEMPORAL_NAMESPACE"},
			help: "The Temporal namespace that runs the tasks and keeps their records."},
		{name: "temporal.uiURL", field: optional(webURL(&s.Temporal.UIURL)),
			help: "Temporal's web UI, for links to tasks."},
		{name: keyTemporalTLS, field: orAuto(boolean(&s.Temporal.TLS.Enabled)), standard: auto, restart: true,
			env:  []string{"TEMPORAL_TLS"},
			help: "Connects by TLS. With auto, any other TLS setting or an API key turns it on."},
		{name: "temporal.tls.caFile", field: text(&s.Temporal.TLS.CAFile), restart: true,
			env:  []string{"TEMPORAL_TLS_SERVER_CA_CERT_PATH", "TEMPORAL_TLS_CA"},
			help: "PEM certificates to trust in place of the system's. Read again for each connection."},
		{name: "temporal.tls.certFile", field: text(&s.Temporal.TLS.CertFile), restart: true,
			env:  []string{"TEMPORAL_TLS_CLIENT_CERT_PATH", "TEMPORAL_TLS_CERT"},
			help: "A PEM client certificate, for mutual TLS. Read again for each connection."},
		{name: "temporal.tls.keyFile", field: text(&s.Temporal.TLS.KeyFile), restart: true,
			env:  []string{"TEMPORAL_TLS_CLIENT_KEY_PATH", "TEMPORAL_TLS_KEY"},
			help: "The PEM key of temporal.tls.certFile."},
		{name: "temporal.tls.serverName", field: text(&s.Temporal.TLS.ServerName), restart: true,
			env:  []string{"TEMPORAL_TLS_SERVER_NAME"},
			help: "The name in Temporal's certificate, if it is not the host of temporal.address."},
		{name: "temporal.apiKeyFile", field: text(&s.Temporal.APIKeyFile), restart: true,
			env:  []string{"STOWAGE_TEMPORAL_API_KEY_FILE"},
			help: "A file that holds an API key. Read again for each call."},
		{name: "temporal.payloadKeysDir", field: text(&s.Temporal.PayloadKeysDir), restart: true,
			env:  []string{api.EnvPayloadKeysDir},
			help: "A folder of keys, which turns on the encryption of all that is stored in Temporal's histories, and of the archive's records. Read again for each call."},
		{name: "temporal.apiKey", field: text(&s.Temporal.apiKey), restart: true, secret: true,
			env:  []string{"TEMPORAL_API_KEY"},
			help: "An API key, which wins over temporal.apiKeyFile."},

		{name: "admissionController.webHook.listen", field: address(&s.AdmissionController.Listen), standard: ":9443", restart: true,
			help: "Where to serve the admission webhook."},
		{name: "admissionController.webHook.certDir", field: requiredText(&s.AdmissionController.CertDir), standard: "/etc/stowage/webhook", restart: true,
			help: "The directory that holds the webhook's tls.crt and tls.key."},
		{name: "admissionController.filtering.processNamespaces", field: patterns(&s.AdmissionController.ProcessNamespaces),
			help: "The namespaces that the webhook guards. Empty means all."},
		{name: "admissionController.filtering.bypassNamespaces", field: patterns(&s.AdmissionController.BypassNamespaces), standard: "^kube-system$",
			help: "The namespaces that the webhook leaves alone, even if processNamespaces matches them."},
		{name: "admissionController.accessControl.bypassAuth", field: boolean(&s.AdmissionController.BypassAuth), standard: "false",
			help: "Lets anyone set Stowage's ownership labels and plan annotations."},
		{name: "admissionController.accessControl.trustControllers", field: boolean(&s.AdmissionController.TrustControllers), standard: "true",
			help: "Lets systemUsers set those labels and annotations, as Kubernetes' controllers do when they copy a template."},
		{name: "admissionController.accessControl.systemUsers", field: patterns(&s.AdmissionController.SystemUsers), standard: "^system:serviceaccount:kube-system:",
			help: "The users that count as Kubernetes' controllers."},
		{name: "admissionController.accessControl.externalUsers", field: patterns(&s.AdmissionController.ExternalUsers),
			help: "Other users who may set them."},
		{name: "admissionController.accessControl.externalGroups", field: patterns(&s.AdmissionController.ExternalGroups),
			help: "Groups whose members may set them."},
	}
}

// definitions returns the keys bound to a throwaway Settings, for a caller that
// only reads the table or tries a value.
func definitions() []key { return keys(new(Settings)) }
