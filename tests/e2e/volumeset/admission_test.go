package volumeset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAdmissionRefusesAnUnsafeSetWithTheReason(t *testing.T) {
	n := newTenant(t)
	const deleting = `storage: {pvcRetentionPolicy: {whenScaled: Delete}}`
	var nineVolumes strings.Builder
	for _, name := range "abcdefghi" {
		fmt.Fprintf(&nineVolumes, "{name: v%c, size: 1, mountPath: /%[1]c}, ", name)
	}
	for overlay, reason := range map[string]string{
		`{spec: {autoscaling: {enabled: true, maxReplicas: 2}, ` + deleting + `}}`:                             "cannot be combined with autoscaling",
		`{spec: {suspend: true, ` + deleting + `}}`:                                                            "cannot be combined with suspend",
		`{spec: {autoscaling: {enabled: true}}}`:                                                               "needs a maxReplicas",
		`{spec: {autoscaling: {enabled: true, minReplicas: 3, maxReplicas: 2}}}`:                               "at least minReplicas",
		`{spec: {storage: {volumes: [{name: data, size: 0, mountPath: /data}]}}}`:                              "more than zero",
		`{spec: {storage: {pvcRetentionPolicy: {whenDeleted: delete}}}}`:                                       `"Retain", "Delete"`,
		`{spec: {storage: {volumes: [{name: a, size: 1, mountPath: /a}, {name: b, size: 1, mountPath: /a}]}}}`: "mountPath of its own",
		`{spec: {replicas: 1001}}`:                                                                             "less than or equal to 1000",
		`{spec: {storage: {volumes: [` + nineVolumes.String() + `]}}}`:                                         "at most 8 items",
		`{metadata: {name: a.b}}`:                                                                              "no dot",
		`{metadata: {name: ` + strings.Repeat("a", 53) + `}}`:                                                  "at most 52",
	} {
		_, err := n.sets.Create(n.ctx, n.draft("db", overlay), metav1.CreateOptions{})
		assert.ErrorContains(t, err, reason, overlay)
	}
}

func TestAdmissionRefusesAnUnsafeChangeByEveryRoute(t *testing.T) {
	n := newTenant(t)
	const data, logs = `{name: data, size: 1Gi, mountPath: /data}`, `{name: logs, size: 1Gi, mountPath: /logs}`
	volumes := func(list ...string) string { return `{spec: {storage: {volumes: [` + strings.Join(list, ", ") + `]}}}` }
	n.create("db", `{spec: {suspend: true}}`, volumes(data, logs))
	n.create("classless", `{spec: {suspend: true, storage: {storageClass: ""}}}`)

	for patch, reason := range map[string]string{
		volumes(`{name: data, size: 1023Mi, mountPath: /data}`, logs):  "size cannot decrease",
		volumes(logs, `{name: data, size: 1G, mountPath: /data}`):      "size cannot decrease",
		volumes(`{name: data, size: 1000, mountPath: /data}`, logs):    "size cannot decrease",
		volumes(`{name: data, size: "1e999", mountPath: /data}`, logs): "should match",
		volumes(logs): "cannot be added, removed or renamed",
		volumes(`{name: other, size: 1Mi, mountPath: /data}`, logs):      "cannot be added, removed or renamed",
		volumes(data, logs, `{name: more, size: 1Gi, mountPath: /more}`): "cannot be added, removed or renamed",
		`{spec: {storage: {volumes: null}}}`:                             "volumes: Required",
		`{spec: {storage: null}}`:                                        "storage: Required",
		`{spec: null}`:                                                   "spec: Required",
		`{spec: {storage: {storageClass: fast}}}`:                        "storageClass cannot change",
		`{spec: {storage: {storageClass: null}}}`:                        "storageClass cannot change",
		`{spec: {storage: {pvcRetentionPolicy: {whenScaled: Delete}}}}`:  "cannot be combined with suspend",
	} {
		assert.ErrorContains(t, n.tryPatch("db", patch), reason, patch)
	}
	assert.ErrorContains(t, n.tryPatch("classless", `{spec: {storage: {storageClass: standard}}}`), "storageClass cannot change")
	require.NoError(t, n.tryPatch("db", volumes(logs, `{name: data, size: 1024Mi, mountPath: /moved}`)), "the same size, spelled otherwise")
}
