package storageconfig_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/mutate"
)

func parse(t *testing.T, text string) storageconfig.Document {
	t.Helper()
	document, err := storageconfig.Parse([]byte(text))
	require.NoError(t, err)
	return document
}

func TestADocumentThatSaysNothingIsTheDefault(t *testing.T) {
	for _, text := range []string{"", "# later\n", "{}", "Worker:\nProfiles: {}", `
Database: ""
Worker: {WorkDir: "", MaxParallelTransfers: 0}
HTTPStorage: {Timeout: {disabled: true}}
Kubernetes: {ConfigMapTemplate: "", DisableJobCleanup: false, Resources: {Limits: {Cpus: ""}}}
Server: {ServiceName: "", TaskAccess: "", OidcAuth: {ServiceConfigURL: null, ClientId: ""}}`,
	} {
		assert.Equal(t, storageconfig.Default(), parse(t, text), text)
	}
}

const funnelStyle = `
worker: {workDir: /scratch, LogTailSize: 0}
HTTPStorage: {Timeout: {duration: 45s}}
GenericS3:
  - {Endpoint: "store.example.org:9000", Key: "", Secret: "", MountedRead: {Volume: v, SubPath: ""}, MountedWrite: {Volume: v}}
Kubernetes:
  Tolerations: [{Key: gpu, Operator: Exists, TolerationSeconds: 5}, {key: spot, effect: NoSchedule}]
  Resources: {Defaults: {Cpus: 2, RamGb: 1.5, DiskGb: 512Mi}, Limits: {ram_gb: "8"}}
`

func TestFunnelsSpellingsAreRead(t *testing.T) {
	document := parse(t, funnelStyle)
	assert.Equal(t, storageconfig.Worker{WorkDir: "/scratch", MaxParallelTransfers: 16, TransferRetryWindow: storageconfig.Default().Worker.TransferRetryWindow}, document.Worker)
	assert.Equal(t, 45*time.Second, document.HTTPStorage.Timeout.Duration)
	assert.Equal(t, new(""), document.GenericS3[0].MountedRead.SubPath)
	assert.Nil(t, document.GenericS3[0].MountedWrite.SubPath)
	assert.Equal(t, 2*time.Minute, document.GenericS3[0].MountedWrite.Timeout.Duration)
	assert.Equal(t, []corev1.Toleration{
		{Key: "gpu", Operator: "Exists", TolerationSeconds: new(int64(5))}, {Key: "spot", Effect: "NoSchedule"},
	}, document.Kubernetes.Tolerations)
	amounts := document.Kubernetes.Resources
	assert.Equal(t, []int64{2, 3 << 29, 512 << 20, 8 << 30},
		[]int64{amounts.Defaults.Cpus.Value(), amounts.Defaults.RAMGb.Value(), amounts.Defaults.DiskGb.Value(), amounts.Limits.RAMGb.Value()})
}

const profiles = `
Worker: {LeaveWorkDir: true}
Kubernetes:
  JobsNamespace: batch
  NodeSelector: {zone: north, disk: slow}
  ForbiddenPathPrefixes: [/a, /b]
  Storage: {WorkspaceVolume: shared, volumes: [{name: shared}]}
Profiles:
  plain:
  fast:
    Worker: {LeaveWorkDir: false}
    Kubernetes:
      JobsNamespace: batch
      NodeSelector: {disk: fast}
      ForbiddenPathPrefixes: [/c]
      Storage: {WorkspaceVolume: own}
`

func TestAProfileMergesMapsAndReplacesListsAndStorage(t *testing.T) {
	document := parse(t, profiles)
	fast, found := document.Select("fast")
	require.True(t, found)
	assert.Equal(t, storageconfig.Default().Worker, fast.Worker)
	assert.Equal(t, storageconfig.Kubernetes{
		JobsNamespace:         "batch",
		NodeSelector:          map[string]string{"zone": "north", "disk": "fast"},
		ForbiddenPathPrefixes: []string{"/c"},
		Storage:               &storageconfig.Storage{WorkspaceVolume: "own"},
	}, fast.Kubernetes)

	base, _ := document.Select("")
	assert.Equal(t, "slow", base.Kubernetes.NodeSelector["disk"])
	assert.Equal(t, base, document.Profiles["plain"])
	_, found = document.Select("missing")
	assert.False(t, found)
}

var mistakes = map[string]string{
	"Kubernetes: {PVCMode: shared}":                                          "Kubernetes.PVCMode: is retired; under Kubernetes.Storage",
	"Kubernetes: {StorageClassName: ''}":                                     "use spec.storageClassName",
	"Kubernetes: {SharedPVCName: a}":                                         "use persistentVolumeClaim.claimName",
	"Kubernetes: {S3FilesFilesystemId: a}":                                   "persistentVolumeTemplates",
	"Kubernetes: {Storage: {Bindings: []}}":                                  "Kubernetes.Storage.Bindings: is retired; use volumes",
	"Kubernetes: {Storage: {MountedInputs: []}}":                             "MountedRead",
	"GenericS3: [{MountedRead: {WorkerMount: a}}]":                           "select the mount with Volume",
	"GenericS3: [{MountedWrite: {WorkerMount: a}}]":                          "select the mount with Volume",
	"GenericS3: [{Secret: hunter2}]":                                         "CredentialsSecret",
	"Plugins: {Path: a}":                                                     "define Profiles",
	"Postgres: {Password: hunter2}":                                          "Postgres: is a Funnel key that has no meaning",
	"Kubernetes: {ReconcileRate: 5s}":                                        "sweep.interval",
	"Kubernetes: {JobNamespace: a}":                                          `did you mean "JobsNamespace"`,
	"Kubernetes: {Storage: {volumeMounts: [{mountpath: /a}]}}":               `did you mean "mountPath"`,
	"Kubernetes: {Layout: pod}":                                              `did you mean "Pod"`,
	"Kubernetes: {Tolerations: [{Effect: Never}]}":                           "Kubernetes.Tolerations[0].effect:",
	"Kubernetes: {Resources: {Limits: {Cpus: -1}}}":                          "Kubernetes.Resources.Limits.Cpus: must not be negative",
	"Kubernetes: {Resources: {Defaults: {RamGb: 4GB}}}":                      "Kubernetes.Resources.Defaults.RamGb: must be a quantity",
	"HTTPStorage: {Timeout: 30}":                                             "HTTPStorage.Timeout: must be a duration with a unit",
	"HTTPStorage: {Timeout: {seconds: 30}}":                                  "HTTPStorage.Timeout: must be a duration",
	"Worker: {LogTailSize: 65537}":                                           "Worker.LogTailSize: must be at most 65536; to keep a whole stream, redirect it to an output",
	"Worker: {LogTailSize: -1}\nProfiles: {a: {}}":                           "Worker.LogTailSize: must not be negative",
	"GenericS3: [{Endpoint: 'https://me:hunter2@example.org'}]":              "GenericS3[0].Endpoint:",
	"GenericS3: [{Endpoint: example.org/bucket}]":                            "GenericS3[0].Endpoint:",
	"GenericS3: [{Anonymous: true, CredentialsSecret: a}]":                   "GenericS3[0].Anonymous:",
	"GenericS3: [{Prefixes: [a]}]":                                           "is required with Prefixes",
	"GenericS3: [{Bucket: b, Prefixes: [/]}]":                                "must be a folder of the bucket",
	"GenericS3: [{Bucket: b, Prefixes: [a/*]}]":                              "must be a folder of the bucket",
	"GenericS3: [{ReadOnly: true, MountedWrite: {Volume: v}}]":               "contradicts MountedWrite",
	"Server: {TaskAccess: Owner}":                                            "add Server.BasicAuth",
	"Server: {BasicAuth: [{User: a}]}":                                       "exactly one of Password and PasswordFile",
	"Server: {BasicAuth: ['a:hunter2']}":                                     "Server.BasicAuth[0]: must be a map",
	"Server: {OidcAuth: {ServiceConfigURL: 'https://a.test'}}":               "Server.OidcAuth.RequireAudience: is required",
	"Server: {Tenants: [{Users: [ada], Profiles: [a]}]}\nProfiles: {a: {}}":  `Server.Tenants[0].Users[0]: "ada" is not a user`,
	"Server: {Tenants: [{Groups: [lab], Profiles: [a]}]}\nProfiles: {a: {}}": "Server.Tenants[0]: names subjects or groups",
	"Server: {Tenants: [{Profiles: [a]}]}\nProfiles: {a: {}}":                "Server.Tenants[0]: needs Users, Subjects or Groups",
	"Server: {BasicAuth: [{User: a, Password: b}], Tenants: [{Users: [a], Profiles: [lba]}]}\nProfiles: {lab: {}}":              `Server.Tenants[0].Profiles[0]: "lba" is not one of the configured profiles`,
	"Server: {BasicAuth: [{User: a, Password: b}], Tenants: [{Users: [a]}]}":                                                    "Server.Tenants[0].Profiles: is required",
	"Server: {TaskAccess: All, BasicAuth: [{User: a, Password: b}], Tenants: [{Users: [a], Profiles: [a]}]}\nProfiles: {a: {}}": "Server.TaskAccess: All would let each tenant",
	"Kubernetes: {Zones: {east: {}}}":                                           "Kubernetes.Zones.east: must hold the labels",
	"Kubernetes: {Resources: {Defaults: {Timeout: 2h}, Limits: {Timeout: 1h}}}": "Defaults.Timeout: 2h0m0s is above the limit of 1h0m0s",
	"Profiles: {a: {Kubernetes: {Namespace: b}}}":                               "Profiles.a.Kubernetes.Namespace: cannot be changed",
	"Profiles: {a: {Server: {}}}":                                               "Profiles.a.Server: cannot be set in a profile",
	"Profiles: {'a b': {}}":                                                     `the name "a b"`,

	"Server: {BasicAuth: [{User: a, Password: hunter2}, {User: a, PasswordFile: /p}]}":                                       "listed twice",
	"Kubernetes: {Resources: {Limits: {RamGb: 4}}}\nProfiles: {big: {Kubernetes: {Resources: {Defaults: {RamGb: 5000Mi}}}}}": "Profiles.big.Kubernetes.Resources.Defaults.RamGb: 5000Mi is above the limit of 4Gi",
}

func TestAMistakeIsOneFaultThatNamesTheWayOutAndNoSecret(t *testing.T) {
	for text, want := range mistakes {
		_, err := storageconfig.Parse([]byte(text))
		var faults fault.List
		require.ErrorAs(t, err, &faults, text)
		assert.Len(t, faults, 1, text)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRedactingHidesPasswordsAndLeavesTheOriginal(t *testing.T) {
	document := parse(t, "Server: {BasicAuth: [{User: a, Password: hunter2}, {User: b, PasswordFile: /p}]}")
	assert.Equal(t, []storageconfig.BasicCredential{{User: "a", Password: storageconfig.Hidden}, {User: "b", PasswordFile: "/p"}}, document.Redacted().Server.BasicAuth)
	assert.Equal(t, "hunter2", document.Server.BasicAuth[0].Password)
}

func TestADocumentReadsBackFromItsJSON(t *testing.T) {
	first, err := json.Marshal(parse(t, funnelStyle))
	require.NoError(t, err)
	second, err := json.Marshal(parse(t, string(first)))
	require.NoError(t, err)
	assert.JSONEq(t, string(first), string(second))
}

func FuzzAnyInputParsesOrListsFaults(f *testing.F) {
	for text := range mutate.Corpus(1000, append(slices.Collect(maps.Keys(mistakes)), funnelStyle, profiles)...) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := storageconfig.Parse(data); err != nil {
			require.ErrorAs(t, err, new(fault.List))
		}
	})
}
