// Package upgrade tests the changelog's upgrade steps on the lab: from the last
// release, with work under way, to the build in the checkout's bin folder.
package upgrade

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWorkThatTheReleaseBeganIsWholeAfterAnUpgrade(t *testing.T) {
	lab := seizeLab(t)
	deployed := deployRelease(t, lab)
	before, err := lab.inventory(patient(t))
	require.NoError(t, err)
	tenant, gate := lab.tenant(t), newGate(t, lab)
	tenant.reportOnFailure(t)

	t.Log("starting work on the release")
	// Pods are slow to start, so they are all asked for before any is waited for.
	onPlain, onDataset := lab.submitGated(t, gate, "plain", ""), lab.submitGated(t, gate, "dataset", "zfs")
	retained := lab.submitRetained(t)
	tenant.applySet(t, "8Mi")
	tenant.startUser(t)
	tenant.fillVolumes(t)
	tenant.claimWithoutRoom(t)
	tenant.claimWithoutSource(t)
	onPlain.awaitRunning(t)
	onDataset.awaitRunning(t)
	retained.awaitRetained(t)
	set := tenant.awaitSet(t)
	tenant.deleteWhileInUse(t)
	held := lab.tenant(t).deleteNamespaceUnderRetain(t)

	// The quotas come last, since they would hold up all of the above.
	allowJobs := lab.Quota(t, "no-jobs", "count/jobs.batch: 0")
	allowClaims := tenant.Quota(t, "no-claims", "persistentvolumeclaims: 0")
	waiting := lab.submitGated(t, gate, "waiting", "")
	tenant.createAgainstQuota(t)
	lab.awaitOutput(t, "exceeded quota", "stowage", "task", "get", string(waiting.id))
	deployed.awaitSelected(t, "CreateVolume", "ProvisionClaim", "DeleteVolume")

	t.Log("upgrading")
	deployed.upgrade(t)
	allowJobs()
	allowClaims()
	gate.open()

	whole := t.Run("afterwards", func(t *testing.T) {
		for name, check := range map[string]func(*testing.T){
			"a running task on a plain workspace completes":   onPlain.completesOnce,
			"a running task on a dataset completes":           onDataset.completesOnce,
			"a waiting task runs":                             waiting.completesOnce,
			"a retained task shows and can be released":       retained.showsAndIsReleased,
			"volumes of both protocols hold their data":       tenant.dataReadsBack,
			"records and datasets note what a restore needs":  tenant.notesAreAdded,
			"a namespace that a retained PV held goes alone":  func(t *testing.T) { tenant.adoptsWhatWasHeld(t, held) },
			"a snapshot restores":                             tenant.snapshotRestores,
			"an encrypted volume opens":                       tenant.encryptedVolumeOpens,
			"a set grows with the same Pod and claim":         set.keepsItsMembers,
			"a deletion finishes once its Pod has gone":       tenant.deletionFinishes,
			"a creation finishes once its quota allows":       tenant.creationFinishes,
			"a claim is provisioned once its pool has room":   tenant.claimGetsItsRoom,
			"a claim is provisioned once its source has come": tenant.claimGetsItsSource,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(t)
			})
		}
	})
	require.True(t, whole)

	t.Log("deleting everything")
	tenant.kubectl(t, "", "delete", "volumesets,pvc,snapshots,volumes", "--all", "--wait=false")
	lab.awaitNothingBut(t, before)
}
