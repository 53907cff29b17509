package plan_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const bucketMounts = existingClaim + `      - {name: single, persistentVolumeClaim: {claimName: single}}
      - {name: dynamic, persistentVolumeClaim: {claimName: dynamic}}
      - {name: frozen, persistentVolumeClaim: {claimName: frozen, readOnly: true}}
    volumeMounts:
      - {name: library, mountPath: /mnt/root}
      - {name: library, mountPath: /mnt/maps, subPath: maps}
      - {name: library, mountPath: /mnt/sets, subPath: sets}
      - {name: library, mountPath: /mnt/old, subPath: old, readOnly: true}
      - {name: single, mountPath: /mnt/single, subPath: part}
      - {name: dynamic, mountPath: /mnt/dynamic, subPathExpr: "$(POD)"}
      - {name: frozen, mountPath: /mnt/frozen}
GenericS3: `

func TestARouteIsRootedAtTheMountThatItSelects(t *testing.T) {
	for selector, want := range map[string]protocol.Route{
		"{Volume: single}":                               {MountPath: "/mnt/single"},
		"{Volume: single, SubPath: part}":                {MountPath: "/mnt/single"},
		"{Volume: dynamic}":                              {MountPath: "/mnt/dynamic"},
		"{Volume: frozen}":                               {MountPath: "/mnt/frozen"},
		`{Volume: library, SubPath: ""}`:                 {MountPath: "/mnt/root"},
		"{Volume: library, SubPath: maps, Prefix: a/b/}": {MountPath: "/mnt/maps", Prefix: "a/b"},
	} {
		built := build(t, bucketMounts+"[{Bucket: b, MountedRead: "+selector+"}]", simpleTask())
		assert.Equal(t, []payload.Route{{Bucket: "b", MountPath: want.MountPath, Prefix: want.Prefix}}, built.Storage.Routes, selector)
		_, worker := workerOf(t, built)
		manifest, err := protocol.Decode[protocol.Manifest](protocol.EnvManifest, envOf(worker))
		require.NoError(t, err)
		assert.Equal(t, &want, manifest.Transfers.Endpoints[0].Read, selector)
		assert.Equal(t, "https://s3.amazonaws.com", manifest.Transfers.Endpoints[0].URL, "an entry that names no Endpoint")
	}
}

func twoWriters(first, second string) string {
	return bucketMounts + "[{Bucket: a, MountedWrite: {Volume: library, SubPath: " + first + "}}, {Bucket: b, MountedWrite: {Volume: library, SubPath: " + second + "}}]"
}

func TestRoutesThatCannotOverwriteEachOtherAreAccepted(t *testing.T) {
	assert.Len(t, build(t, twoWriters("maps", "sets"), simpleTask()).Storage.Routes, 2)
	both := bucketMounts + "[{Bucket: a, MountedRead: {Volume: single}, MountedWrite: {Volume: single}}]"
	assert.Len(t, build(t, both, simpleTask()).Storage.Routes, 2)
}

func TestAFaultyRouteIsRefused(t *testing.T) {
	const readAt, writeAt = "GenericS3[0].MountedRead", "GenericS3[0].MountedWrite"
	read := func(selector string) string { return bucketMounts + "[{Bucket: b, MountedRead: " + selector + "}]" }
	write := func(selector string) string { return bucketMounts + "[{Bucket: b, MountedWrite: " + selector + "}]" }
	assertRefused(t, []refusal{
		{"no Storage", "GenericS3: [{Bucket: b, MountedRead: {Volume: workspace}}]", readAt, "needs Kubernetes.Storage"},
		{"no bucket", bucketMounts + "[{MountedRead: {Volume: single}}]", "GenericS3[0].Bucket", "required"},
		{"an unknown volume", read("{Volume: singel}"), readAt + ".Volume", `did you mean "single"`},
		{"a volume with no mount", read("{Volume: workspace}"), readAt + ".Volume", "no entry"},
		{"several mounts and no SubPath", read("{Volume: library}"), readAt + ".SubPath", "required"},
		{"an inexact SubPath", read("{Volume: library, SubPath: maps/}"), readAt + ".SubPath", "that of 0"},
		{"a root that is not mounted", read(`{Volume: single, SubPath: ""}`), readAt + ".SubPath", "that of 0"},
		{"an expression as the root", read(`{Volume: dynamic, SubPath: ""}`), readAt + ".SubPath", "that of 0"},
		{"an expression by its text", read(`{Volume: dynamic, SubPath: "$(POD)"}`), readAt + ".SubPath", "that of 0"},
		{"a prefix that climbs", read("{Volume: single, Prefix: a/../b}"), readAt + ".Prefix", "key prefix"},
		{"a write to a read-only mount", write("{Volume: library, SubPath: old}"), writeAt, "read-only"},
		{"a write to a read-only claim", write("{Volume: frozen}"), writeAt, "read-only"},
		{"two writers of one mount", twoWriters("maps", "maps"), "GenericS3[1].MountedWrite", "overlaps"},
		{"a writer inside another", twoWriters(`""`, "maps"), "GenericS3[1].MountedWrite", "overlaps"},
		{"two writers of one claim under two names", edit(t, bucketMounts, "claimName: single", "claimName: atlases") +
			`[{Bucket: a, MountedWrite: {Volume: library, SubPath: ""}}, {Bucket: b, MountedWrite: {Volume: single}}]`, "GenericS3[1].MountedWrite", "overlaps"},
		{"a mounted bucket listed twice", bucketMounts + "[{Bucket: b, MountedRead: {Volume: single}}, {Bucket: b}]", "GenericS3[0].Bucket", "GenericS3[1]"},
	})
}

func TestCredentialsReachOnlyTheWorkerAndOnlyByReference(t *testing.T) {
	task := simpleTask()
	task.Inputs = []tes.Input{{Path: "/in/a", URL: "s3://b/a"}}
	inEachLayout(t, "GenericS3: [{Bucket: b, CredentialsSecret: bucket-keys}]", task, func(t *testing.T, built payload.Plan) {
		mentions := func(value any) string {
			encoded, err := json.Marshal(value)
			require.NoError(t, err)
			return string(encoded)
		}
		_, worker := workerOf(t, built)
		_, executor := stepOf(t, built, payload.StepExecutor)
		assert.Contains(t, mentions(worker), `"secretKeyRef":{"name":"bucket-keys"`)
		assert.NotContains(t, mentions(executor), "bucket-keys")
		assert.NotContains(t, mentions(built.Storage), "bucket-keys")
	})
}
