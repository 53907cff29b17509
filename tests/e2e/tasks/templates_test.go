package tasks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const legacy = `  PVTemplate: |
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: old-disk-{{.TaskId}}}
    spec:
      accessModes: [ReadWriteMany]
      capacity: {storage: 1Gi}
      hostPath: {path: ${VOLUMES}/{{.TaskId}}, type: DirectoryOrCreate}
  PVCTemplate: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: old-claim-{{.TaskId}}, namespace: {{.Namespace}}}
    spec:
      storageClassName: ""
      volumeName: old-disk-{{.TaskId}}
      accessModes: [ReadWriteMany]
      resources: {requests: {storage: 1Gi}}
  WorkerTemplate: |
    metadata: {name: {{.TaskId}}, namespace: {{.JobsNamespace}}}
    spec:
      template:
        spec:
          containers:
            - name: courier-{{.TaskId}}
              image: {{.Image}}
              args: [worker, run]
          {{- if .NeedsPVC}}
              volumeMounts: [{name: old, mountPath: /old, subPath: {{.TaskId}}}]
          volumes: [{name: old, persistentVolumeClaim: {claimName: old-claim-{{.TaskId}}}}]
          {{- end}}
  ExecutorTemplate: |
    metadata: {name: {{.TaskId}}-{{.JobId}}}
    spec:
      template:
        spec:
          containers:
            - name: tool
              image: {{.Image}}
              args: [{{range .Command}}{{printf "%q" .}}, {{end}}]
          {{- if .NeedsPVC}}
              volumeMounts:
                {{- range .Volumes}}
                - {name: old, mountPath: {{.ContainerPath}}, subPath: {{$.TaskId}}{{.ContainerPath}}}
                {{- end}}
          volumes: [{name: old, persistentVolumeClaim: {claimName: old-claim-{{.TaskId}}}}]
          {{- end}}
`

func TestFilesPassThroughLegacyTemplates(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + legacy, ClusterRules: volumeRights})
	assertWiped(t, in.Stowage, exchange(t, in, ""))
}

const withSidecars = `|
    spec:
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - {name: endless, image: "${IMAGE}", command: [sleep, "100000"]}
            - {name: main}
            - {name: broken, image: lab.invalid/absent:1}
`

func TestSidecarsNeverHoldUpAResult(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{
		Document: base + classClaim + "    WorkerContainer: main\n    ExecutorContainer: main\n  WorkerTemplate: " + withSidecars +
			profiles(map[string]string{"jobs": "  ExecutorTemplate: " + withSidecars}),
	})
	inBothLayouts(t, func(t *testing.T, profile string) {
		record := in.Run(t, harness.InProfile(in.Script("echo said; exit 3"), profile), tes.ExecutorError)
		assert.Equal(t, []harness.Outcome{{Stdout: "said\n", ExitCode: 3}}, harness.Streams(record.Status))
	})
	t.Run("a worker that fails", func(t *testing.T) {
		task := in.Script("true")
		task.Inputs = []tes.Input{{Path: "/in/a", URL: "file://" + in.Dir(t) + "/absent"}}
		assert.Contains(t, in.Run(t, task, tes.SystemError).Status.Reason, "absent")
	})
}

func TestAPodIsPlacedAndSizedAsConfiguredAndGetsItsTextUnchanged(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{ClusterRules: volumeRights, Document: base + boundPair + `
  NodeSelector: {kubernetes.io/hostname: lab}
  Tolerations: [{key: example.org/spot, operator: Exists, effect: NoSchedule}]
  Resources: {Defaults: {Cpus: 15m, RamGb: 0.125}, Limits: {RamGb: 1}}
  ForbiddenPathPrefixes: [/vault]
`})
	const text = "$(HOME) $$ {{.TaskId}} \"'\n- a: b"
	task := in.Script(untilTold + `; test ! -e /var/run/secrets/kubernetes.io; printf '%s|%s' "$0" "$WORD"`)
	task.Executors[0].Command = append(task.Executors[0].Command, text)
	task.Name, task.Volumes, task.Executors[0].Env = text, []string{"/signals"}, map[string]string{"WORD": text}
	id := in.Submit(t, task)
	live := in.Await(t, id, harness.Running).Live

	pods := in.Pods(t, id)
	require.Len(t, pods, 1)
	assert.Equal(t, map[string]string{"kubernetes.io/hostname": "lab"}, pods[0].Spec.NodeSelector)
	assert.Contains(t, pods[0].Spec.Tolerations, corev1.Toleration{Key: "example.org/spot", Operator: "Exists", Effect: "NoSchedule"})
	sizes := map[string]string{}
	for _, container := range pods[0].Spec.Containers {
		sizes[container.Name] = container.Resources.Requests.Cpu().String() + " " + container.Resources.Limits.Memory().String()
	}
	assert.Equal(t, "15m 128Mi", sizes[live.Name])
	tell(t, in.Stowage, id)
	assert.Equal(t, []harness.Outcome{{Stdout: text + "|" + text}}, harness.Streams(in.Finish(t, id, tes.Complete).Status))

	task.Volumes, task.Resources.RAMGb = []string{"/vault/keys"}, 2
	reason := in.Run(t, task, tes.SystemError).Status.Reason
	assert.Contains(t, reason, "volumes[0]: ")
	assert.Contains(t, reason, "resources.ram_gb: ")
}
