package helm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const nfsOwner = `
storageOwners:
  - {name: alpha, authoritativePoolGUIDs: ["1"], poolMountRoot: /tank, networkDomain: east, nfs: {host: 10.0.0.5, allowedNetworks: [10.0.0.0/16]}, nvme: {host: 10.0.0.5}}
`

func TestTheCacheIsOnWithOneValueOrWithNFSVolumes(t *testing.T) {
	t.Parallel()
	for values, class := range map[string]string{
		"": "", "cache: {storageClass: shared}": "shared", nfsOwner: "stowage-nfs", nfsOwner + "cache: {enabled: false}": "",
		nfsOwner + "storageClasses: {stowage-nfs: {enabled: false}}": "",
	} {
		control := render(t, values)["Deployment/stowage-control"]
		if class == "" {
			assert.NotContains(t, control, "STOWAGE_CACHE", values)
		} else {
			assert.Regexp(t, `STOWAGE_CACHE_STORAGE_CLASS\W+value: "?`+class, control, values)
		}
	}
}

func TestOnlyThePodsThatNeedTheArchiveGetIt(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{"archive: {url: 's3://b/a', credentialsSecret: archive-keys}": "archive-keys", "archive: {claim: archive-folder}": "archive-folder"} {
		objects := render(t, values, "--set=server.enabled=true")
		for _, component := range []string{"control", "cluster", "server"} {
			assert.Contains(t, objects["Deployment/stowage-"+component], want)
			assert.Contains(t, objects["Deployment/stowage-"+component], "STOWAGE_ARCHIVE_URL")
		}
		assert.NotContains(t, objects["Deployment/stowage-webhook"], "ARCHIVE")
	}
}

func TestTheArchivesLimitsReachItsPods(t *testing.T) {
	t.Parallel()
	objects := render(t, "archive: {claim: archive, expiry: 720h, maxLogSize: 1Gi}")
	assert.Regexp(t, `STOWAGE_ARCHIVE_EXPIRY\W+value: "?720h`, objects["Deployment/stowage-cluster"])
	assert.Regexp(t, `STOWAGE_ARCHIVE_MAX_LOG_SIZE\W+value: "?1Gi`, objects["Deployment/stowage-control"])
	assert.NotContains(t, render(t, "")["Deployment/stowage-control"], "STOWAGE_ARCHIVE")
}
