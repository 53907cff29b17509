package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/config"
)

// keepProfile retains the workspace of every task that asks for it.
const keepProfile = "keep"

var (
	pools = []string{"stowage-control", "stowage-cluster"}

	queryFlag = regexp.MustCompile(`--query[\s\\]+"([^"]+)"`)
	batchID   = regexp.MustCompile(`job ID: (\S+)`)
)

// deployment moves the lab from one build to another.
type deployment struct {
	site
	// query selects the workflows that the changelog says to terminate.
	query    string
	upgraded bool
}

// deployRelease runs the release in the lab. However the test ends, the lab runs the checkout afterwards.
func deployRelease(t *testing.T, s site) *deployment {
	t.Helper()
	d := &deployment{site: s, query: changelogQuery(t)}
	released := buildRelease(t)
	t.Cleanup(func() {
		if !d.upgraded {
			d.deploy(t, checkout(t))
			d.terminateWorkflows(t)
		}
	})
	d.deploy(t, released)
	require.Contains(t, d.stowage(t, "version"), "stowage "+release)
	d.configureRelease(t)
	d.kubectl(t, "", "wait", "--for=condition=Ready", "storagenodes", "--all", "--timeout=4m")
	return d
}

// upgrade follows the changelog's steps.
func (d *deployment) upgrade(t *testing.T) {
	t.Helper()
	for _, pool := range pools {
		require.NoError(t, d.Lab.Stop(patient(t), pool))
	}
	d.terminateWorkflows(t)
	d.deploy(t, checkout(t))
	d.upgraded = true
	// The chart restarts its Pods for the keys' new namespace. The lab's pool is a plain process.
	require.NoError(t, d.Lab.Restart(patient(t), "stowage-cluster"))
}

// deploy gives the lab the CRDs, the programs, the image and the chart of a tree.
func (d *deployment) deploy(t *testing.T, from tree) {
	t.Helper()
	up := exec.CommandContext(patient(t), checkout(t).program("lab"), "up", "--storage")
	up.Dir = string(from)
	succeed(t, up)
}

// configureRelease changes the storage document until the next deploy rewrites it.
// The lab's one tag moves to each new build, so the release's worker image gets its
// own: in a real cluster, a task keeps the image that its plan names.
func (d *deployment) configureRelease(t *testing.T) {
	t.Helper()
	repository, _, _ := strings.Cut(d.Lab.StowageImage, ":")
	image := repository + ":" + release
	tag := []string{"--namespace=k8s.io", "images", "tag", "--force", d.Lab.StowageImage, image}
	succeed(t, d.Lab.Command(patient(t), "ctr", tag...))
	d.sh(t, "ctr "+strings.Join(tag, " "))

	configMaps := d.Kube.CoreV1().ConfigMaps(d.Namespace)
	defaults, err := configMaps.Get(patient(t), config.DefaultsConfigMap, metav1.GetOptions{})
	require.NoError(t, err)
	document := defaults.Data["storage.yaml"]
	for old, changed := range map[string]string{
		d.Lab.StowageImage: image,
		"\nProfiles:\n":    "\nProfiles:\n  " + keepProfile + ": {Kubernetes: {Retention: {Policy: Keep, Expiry: 1h}}}\n",
	} {
		require.Contains(t, document, old)
		document = strings.ReplaceAll(document, old, changed)
	}
	defaults.Data["storage.yaml"] = document
	_, err = configMaps.Update(patient(t), defaults, metav1.UpdateOptions{})
	require.NoError(t, err)
	// A pool that is ready after a restart has read the change.
	for _, pool := range pools {
		require.NoError(t, d.Lab.Restart(patient(t), pool))
	}
}

// changelogQuery returns the first query in the changelog, which is the newest.
func changelogQuery(t *testing.T) string {
	t.Helper()
	changelog, err := os.ReadFile(filepath.Join(string(checkout(t)), "CHANGELOG.md"))
	require.NoError(t, err)
	found := queryFlag.FindSubmatch(changelog)
	require.NotNil(t, found, `CHANGELOG.md has no upgrade step with --query "..."`)
	return string(found[1])
}

// terminateWorkflows runs the changelog's command, and waits until its batch has finished.
func (d *deployment) terminateWorkflows(t *testing.T) {
	t.Helper()
	output := d.run(t, "", "temporal", "workflow", "terminate", "--yes", "--reason", "upgrade", "--query", d.query)
	id := batchID.FindStringSubmatch(output)
	require.NotNil(t, id, "the command named no batch:\n%s", output)
	ctx := patient(t)
	eventually(t, func(c *assert.CollectT) {
		batch, err := d.Temporal.WorkflowService().DescribeBatchOperation(ctx,
			&workflowservice.DescribeBatchOperationRequest{Namespace: d.TemporalNamespace, JobId: id[1]})
		require.NoError(c, err)
		assert.Equal(c, enums.BATCH_OPERATION_STATE_COMPLETED, batch.GetState(), "%v", batch)
		assert.Zero(c, batch.GetFailureOperationCount(), "%v", batch)
	})
}

// awaitSelected waits until the changelog's query selects a workflow of each type.
// The batch reads the same index, which lags behind the workflows.
func (d *deployment) awaitSelected(t *testing.T, types ...string) {
	t.Helper()
	for _, name := range types {
		d.awaitOutput(t, name, "temporal", "workflow", "list", "--query", d.query)
	}
}
