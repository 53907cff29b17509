package storage

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// onTheHostsDisks is a storage document for tasks that run on the storage host, and write to its own disks.
const onTheHostsDisks = `
LocalStorage: {AllowedDirs: [/srv/unrelated]}
Kubernetes:
  WorkerImage: ${STOWAGE_IMAGE}
  NodeSelector: {kubernetes.io/hostname: ` + storagehost.Node + `}
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec: {volumeName: "disk-{{.TaskId}}", storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    persistentVolumeTemplates:
      - metadata: {name: "disk-{{.TaskId}}"}
        spec: {hostPath: {path: /var/tmp}, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}}
`

// rebootAfterATask restarts the host by a power cut. All that was written before
// is on disk, but for a task's output, which must have seen to that itself. A restart
// takes long, so this shares one with a test that needs it for other reasons.
func (n *tenant) rebootAfterATask() {
	t := n.t
	t.Helper()
	in := harness.Install(t, harness.Options{Document: onTheHostsDisks, ClusterRules: harness.VolumeRules("create", "get", "list", "delete")})
	dir := "/srv/unrelated/" + in.Namespace
	n.afterwards("rm -rf %s*", dir)
	// Until the restart, ZFS writes out only what it is asked to.
	n.sh("echo 3600 >/sys/module/zfs/parameters/zfs_txg_timeout; zpool sync")
	task := in.Script("echo result >/out/result")
	task.Outputs = []tes.Output{{Path: "/out/result", URL: dir + "/new/result"}}
	in.Run(t, task, tes.Complete)
	n.sh("sync -f /; zpool sync $(zpool list -Ho name | grep -vx unrelated); echo lost >%s-unsynced", dir)

	require.NoError(t, n.host.PowerCut(n.ctx()))

	assert.Equal(t, "result", n.sh("cat %s/new/result", dir))
	assert.Equal(t, dir, n.sh("ls -d %s*", dir), "a power cut loses what was not synced")
}
