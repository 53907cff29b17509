package helm_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// The document names no worker image, so the control pool must find its own.
const production = `
server: {passwordsSecret: passwords}
stowageDefaults:
  log.format: json
  health.checkInterval: 1s
  sweep.interval: 1h
  storage.yaml: |
    Server:
      BasicAuth: [{User: ada, PasswordFile: /etc/stowage/passwords/ada}]
    LocalStorage:
      AllowedDirs: ["${FILES}"]
    Kubernetes:
      JobsNamespace: ${NAMESPACE}
      Storage:
        WorkspaceVolume: workspace
        persistentVolumeTemplates:
          - metadata: {name: "disk-{{.TaskId}}"}
            spec:
              hostPath: {path: "${DISKS}/{{.TaskId}}", type: DirectoryOrCreate}
              storageClassName: ""
              accessModes: [ReadWriteOnce]
              capacity: {storage: 1Gi}
        volumeClaimTemplates:
          - metadata: {name: workspace}
            spec:
              volumeName: "disk-{{.TaskId}}"
              storageClassName: ""
              accessModes: [ReadWriteOnce]
              resources: {requests: {storage: 1Gi}}
`

var components = []string{"control", "cluster", "server", "webhook"}

// The steps share one release, and run in order.
func TestARelease(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	r.run(t, "kubectl", "create", "secret", "generic", "passwords", "--from-literal", user+"="+password)
	r.deploy(t, labTemporal, strings.ReplaceAll(production, "${DISKS}", r.Dir(t)))

	t.Run("completes a task through its TES Service", r.completesATask)
	t.Run("gives each component only its own rights", r.hasLeastPrivilege)
	t.Run("passes the doctor's checks", r.isHealthy)
	t.Run("changes a setting with no restart", r.reloads)
	t.Run("keeps the tasks' namespace while a task has storage there", r.keepsTheNamespace)
	t.Run("loses nothing to an upgrade in the middle of a task", r.survivesAnUpgrade)
	t.Run("releases a kept workspace in a namespace that has left the configuration", r.remembersANamespace)
}

func (r *release) completesATask(t *testing.T) {
	id := r.submit(t, r.Script("echo deployed"))
	record := r.tasks.Finish(t, id, tes.Complete)
	assert.Equal(t, []harness.Outcome{{Stdout: "deployed\n"}}, harness.Streams(record.Status))
	assert.Equal(t, tes.Complete, r.state(t, id))

	metrics := r.metrics(t, "control")
	for _, series := range []string{
		`stowage_task_states_total{state="COMPLETE"} 1`,
		`stowage_step_time_seconds_count{step="executor"} 1`,
		`stowage_undo_failures_total `,
		`stowage_undo_overdue_total 0`,
		`stowage_orphans_total{outcome="released"} 0`,
		`stowage_config_reloads_total{result="rejected"} 0`,
		`temporal_workflow_completed_total{`,
	} {
		assert.Contains(t, metrics, "\n"+series)
	}

	var said []string
	for text := range strings.Lines(r.run(t, "kubectl", "logs", "deployment/stowage-control")) {
		var line struct {
			Task api.TaskID
			Msg  string
		}
		require.NoError(t, json.Unmarshal([]byte(text), &line), text)
		if line.Task == id {
			said = append(said, line.Msg)
		}
	}
	assert.Contains(t, said, "task is COMPLETE")
}

func (r *release) hasLeastPrivilege(t *testing.T) {
	for right, holders := range map[authorizationv1.ResourceAttributes][]string{
		{Verb: "watch", Resource: "configmaps", Namespace: r.Namespace, Name: config.OverridesConfigMap}:  components,
		{Verb: "create", Group: "batch", Resource: "jobs", Namespace: r.tasks.Namespace}:                  {"cluster"},
		{Verb: "list", Resource: "persistentvolumes"}:                                                     {"cluster"},
		{Verb: "get", Resource: "pods", Namespace: r.Namespace}:                                           {"control"},
		{Verb: "create", Group: "batch", Resource: "jobs", Namespace: r.Namespace}:                        nil,
		{Verb: "update", Resource: "configmaps", Namespace: r.Namespace, Name: config.OverridesConfigMap}: nil,
		{Verb: "get", Resource: "configmaps", Namespace: r.Namespace, Name: "another"}:                    nil,
		{Verb: "get", Resource: "secrets", Namespace: r.Namespace}:                                        nil,
		{Verb: "get", Resource: "secrets", Namespace: r.tasks.Namespace}:                                  nil,
	} {
		var allowed []string
		for _, component := range components {
			account := fmt.Sprintf("system:serviceaccount:%s:%s", r.Namespace, r.pods(t, component)[0].Spec.ServiceAccountName)
			review, err := r.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: account, ResourceAttributes: &right},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			if review.Status.Allowed {
				allowed = append(allowed, component)
			}
		}
		assert.Equal(t, holders, allowed, "%+v", right)
	}
}

func (r *release) isHealthy(t *testing.T) {
	report := examine(t, r.Stowage)
	assert.Equal(t, []string{
		"configuration", "temporal", "search attributes", "schedule", "pollers", "pollers", "permissions", "permissions", "image",
	}, checks(report, api.VerdictOK), "%+v", report)
	// The lab's Temporal is open, and its own node ignores NetworkPolicy.
	assert.Equal(t, []string{"temporal access", "network policy"}, checks(report, api.VerdictWarning), "%+v", report)
	assert.Empty(t, r.run(t, "kubectl", "get", "jobs", "--output", "name", "--namespace", r.tasks.Namespace))
}

func (r *release) reloads(t *testing.T) {
	before := r.lives(t, components...)
	r.deploy(t, "stowageDefaults: {service.maxRetries: 7}")
	_, err := r.Kube.CoreV1().ConfigMaps(r.Namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: config.OverridesConfigMap}, Data: map[string]string{"sweep.grace": "42s"},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	for _, component := range components {
		harness.Eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, r.metrics(c, component), `stowage_config_reloads_total{result="applied"} 2`)
		})
	}
	shown := r.CLI(t, "", "config", "show").Stdout
	assert.Regexp(t, `service.maxRetries +7 +stowage-defaults`, shown)
	assert.Regexp(t, `sweep.grace +42s +stowage-configs`, shown)
	assert.Equal(t, before, r.lives(t, components...))
}

func (r *release) keepsTheNamespace(t *testing.T) {
	remove := func() error {
		return r.Kube.CoreV1().Namespaces().Delete(t.Context(), r.tasks.Namespace, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}
	wait, open := gate(t, r.Stowage)
	id := r.submit(t, r.Script(wait))
	r.Await(t, id, harness.Running)

	require.ErrorContains(t, remove(), fmt.Sprintf("task %s has storage", id))

	open()
	r.tasks.Finish(t, id, tes.Complete)
	require.NoError(t, remove())
}

func (r *release) survivesAnUpgrade(t *testing.T) {
	wait, open := gate(t, r.Stowage)
	dir := r.Dir(t)
	task := r.Script("echo before >>/out/log; "+wait, "echo after >>/out/log")
	task.Outputs = []tes.Output{{Path: "/out/log", URL: "file://" + dir + "/log"}}
	id := r.submit(t, task)
	r.Await(t, id, harness.Running)
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, r.metrics(c, "control"), `stowage_tasks{state="RUNNING"} 1`)
	})

	before := r.lives(t, components...)
	r.deploy(t, "podAnnotations: {upgraded: again}")
	harness.Eventually(t, func(c *assert.CollectT) {
		pods, err := r.Kube.CoreV1().Pods(r.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, pod := range pods.Items {
			assert.Contains(c, pod.Annotations, "upgraded")
		}
	})
	for _, life := range r.lives(t, components...) {
		assert.NotContains(t, before, life)
	}
	assert.Equal(t, tes.Running, r.state(t, id))

	open()
	r.tasks.Finish(t, id, tes.Complete)
	assert.Equal(t, map[string]string{"log": "before\nafter\n"}, harness.ReadFiles(t, dir))
	assert.Regexp(t, `sweep.grace +42s +stowage-configs`, r.CLI(t, "", "config", "show").Stdout)
}

func (r *release) remembersANamespace(t *testing.T) {
	dir := r.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"file": "in the way"})
	task := r.Script("echo result >/out/r")
	task.Outputs = []tes.Output{{Path: "/out/r", URL: dir + "/file/r"}}
	id := r.submit(t, task)
	r.tasks.Kept(t, id, tes.SystemError)

	r.deploy(t, "stowageDefaults: {storage.yaml: 'Server: {BasicAuth: [{User: ada, PasswordFile: /etc/stowage/passwords/ada}]}'}")

	assert.Contains(t, r.CLI(t, "", "task", "list", "--kept").Stdout, id)
	r.tasks.Release(t, id)
}
