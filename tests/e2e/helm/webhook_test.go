package helm_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// Fail is the policy under which an outage could do harm.
const webhookAlone = `
control: {replicas: 0}
cluster: {replicas: 0}
webhook: {failurePolicy: Fail}
rbac: {jobsNamespaces: ["${NAMESPACE}"]}
`

const refused = "may not set, change or remove"

var (
	dryCreate = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	dryPatch  = metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	forged    = map[string]string{api.LabelTaskID: "forged"}
)

// guarded is a release that runs only its webhook. No Temporal is named, to show that it needs none.
type guarded struct {
	*release
	// tenant may do anything as far as RBAC goes.
	tenant kubernetes.Interface
}

// The steps share one release, and run in order.
func TestTheWebhook(t *testing.T) {
	t.Parallel()
	g := guarded{release: newRelease(t)}
	g.deploy(t, webhookAlone)
	g.Apply(t, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: %[1]s}]}`, g.Namespace))
	g.tenant = g.as(t, "tenant")
	g.awaitRefusal(t)

	t.Run("refuses an invalid ConfigMap in the loader's words", g.refusesBadConfig)
	t.Run("refuses forged marks", g.refusesForgeries)
	t.Run("guards the marks on Volumes and Snapshots", g.guardsRecords)
	t.Run("leaves what is not its release's alone", g.mindsItsOwn)
	t.Run("refuses altered marks, but lets a plan be restored", g.guardsAWorkerJob)
	t.Run("follows its settings live", g.followsSettings)
	t.Run("keeps its certificate at an upgrade, and rereads a new one", g.rotates)
	t.Run("blocks neither other workloads nor mending when it is down", g.failsSafe)
}

func (g guarded) as(t *testing.T, name string, groups ...string) kubernetes.Interface {
	t.Helper()
	cluster := rest.CopyConfig(g.REST)
	cluster.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: append(groups, g.Namespace)}
	client, err := kubernetes.NewForConfig(cluster)
	require.NoError(t, err)
	return client
}

func (g guarded) template(labels map[string]string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Name: "sample", Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: g.Lab.Image}}},
	}
}

func (g guarded) tryPod(t *testing.T, client kubernetes.Interface, namespace string, pod corev1.PodTemplateSpec) error {
	_, err := client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, dryCreate)
	return err
}

func (g guarded) forge(t *testing.T, client kubernetes.Interface) error {
	return g.tryPod(t, client, g.tasks.Namespace, g.template(forged))
}

func (g guarded) awaitRefusal(t *testing.T) {
	t.Helper()
	// A trusted controller would make this Pod's claim, ownership labels and all.
	indirect := g.template(nil)
	indirect.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{ObjectMeta: metav1.ObjectMeta{Labels: forged}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		}},
	}}}}
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, g.forge(t, g.tenant), refused)
		assert.ErrorContains(c, g.tryPod(t, g.tenant, g.tasks.Namespace, indirect), refused)
	})
}

func (g guarded) tryVolume(t *testing.T, claimNamespace string) error {
	_, err := g.tenant.CoreV1().PersistentVolumes().Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: g.Namespace, Labels: forged, Annotations: map[string]string{api.AnnotationClaim: claimNamespace + "/sample"}},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: g.Lab.Volumes}},
		},
	}, dryCreate)
	return err
}

func (g guarded) overrides(data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: config.OverridesConfigMap, Namespace: g.Namespace}, Data: data}
}

func (g guarded) refusesBadConfig(t *testing.T) {
	configMaps := g.Kube.CoreV1().ConfigMaps(g.Namespace)
	bad := g.overrides(map[string]string{"log.levle": "debug", "storage.yaml": "Kubernetes: {PVCMode: full}"})
	_, err := configMaps.Create(t.Context(), bad, metav1.CreateOptions{})
	assert.ErrorContains(t, err, config.ValidateConfigMap(bad, nil).Error())

	_, err = configMaps.Patch(t.Context(), config.DefaultsConfigMap, types.MergePatchType, []byte(`{"data": {"sweep.grace": "30"}}`), dryPatch)
	assert.ErrorContains(t, err, "sweep.grace")

	bad.Name = "unrelated"
	_, err = configMaps.Create(t.Context(), bad, dryCreate)
	assert.NoError(t, err)
	_, err = configMaps.Create(t.Context(), g.overrides(map[string]string{"log.level": "debug"}), metav1.CreateOptions{})
	assert.NoError(t, err)
}

func (g guarded) refusesForgeries(t *testing.T) {
	ctx, namespace, plain := t.Context(), g.tasks.Namespace, metav1.ObjectMeta{Name: "sample"}
	assert.ErrorContains(t, g.tryVolume(t, namespace), refused)

	withPlan := g.template(nil)
	withPlan.Spec.Containers[0].Env = []corev1.EnvVar{{Name: api.EnvPlan, Value: "{}"}}
	assert.ErrorContains(t, g.tryPod(t, g.tenant, namespace, withPlan), api.EnvPlan)

	_, err := g.tenant.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "sample", Labels: forged},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, dryCreate)
	assert.ErrorContains(t, err, refused)

	job := &batchv1.Job{ObjectMeta: plain, Spec: batchv1.JobSpec{Template: g.template(forged)}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err = g.tenant.BatchV1().Jobs(namespace).Create(ctx, job, dryCreate)
	assert.ErrorContains(t, err, "spec.template.metadata.labels."+api.LabelTaskID)

	_, err = g.tenant.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: plain, Spec: appsv1.DeploymentSpec{Selector: metav1.SetAsLabelSelector(forged), Template: g.template(forged)},
	}, dryCreate)
	assert.ErrorContains(t, err, refused)
}

func (g guarded) guardsRecords(t *testing.T) {
	const cluster = "stowage-cluster"
	kubectl := func(user, stdin string, args ...string) harness.Outcome {
		cmd := g.Command(t.Context(), "kubectl", append(args, "--namespace", g.tasks.Namespace,
			"--as", "system:serviceaccount:"+g.Namespace+":"+user, "--as-group", g.Namespace)...)
		cmd.Stdin = strings.NewReader(stdin)
		return harness.Exec(t, cmd)
	}
	for kind, spec := range map[string]string{"Volume": "{size: 1Pi}", "Snapshot": "{volume: absent}"} {
		create := func(user, marks string, args ...string) string {
			record := fmt.Sprintf("apiVersion: stowage.dev/v1alpha1\nkind: %s\nmetadata: {name: sample, %s}\nspec: %s", kind, marks, spec)
			return kubectl(user, record, append(args, "create", "--validate=false", "--filename", "-")...).Stderr
		}
		const label, maker = "labels: {stowage.dev/task-id: a}", "annotations: {stowage.dev/maker: a}"
		assert.Empty(t, create("tenant", "", "--dry-run=server"))
		assert.Contains(t, create("tenant", label), refused)
		assert.Contains(t, create("tenant", maker), refused)
		require.Empty(t, create(cluster, label+", "+maker))
		assert.Contains(t, kubectl("tenant", "", "label", kind+"/sample", api.LabelTaskID+"-").Stderr, refused)
		assert.Contains(t, kubectl("tenant", "", "annotate", "--overwrite", kind+"/sample", api.AnnotationMaker+"=b").Stderr, refused)
		assert.Empty(t, kubectl("tenant", "", "label", kind+"/sample", "team=genomics").Stderr)
	}
}

func (g guarded) mindsItsOwn(t *testing.T) {
	assert.NoError(t, g.tryPod(t, g.tenant, g.tasks.Namespace, g.template(nil)))
	assert.NoError(t, g.tryPod(t, g.tenant, metav1.NamespaceDefault, g.template(forged)))
	assert.NoError(t, g.tryVolume(t, metav1.NamespaceDefault))
}

func (g guarded) guardsAWorkerJob(t *testing.T) {
	planned, err := plan.Build(plan.Request{
		ID: "guarded", Task: g.Script("true"), Document: storageconfig.Default(),
		Namespace: g.tasks.Namespace, Installation: "elsewhere", WorkerImage: g.Lab.StowageImage,
	})
	require.NoError(t, err)
	stowage := g.as(t, "system:serviceaccount:"+g.Namespace+":stowage-cluster")
	worker, err := stowage.BatchV1().Jobs(g.tasks.Namespace).Create(t.Context(), &planned.Jobs[0].Object, metav1.CreateOptions{})
	require.NoError(t, err)
	set := func(client kubernetes.Interface, section, key string, value *string) error {
		encoded, err := json.Marshal(value)
		require.NoError(t, err)
		patch := fmt.Appendf(nil, `{"metadata": {%q: {%q: %s}}}`, section, key, encoded)
		_, err = client.BatchV1().Jobs(worker.Namespace).Patch(t.Context(), worker.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	original := worker.Annotations[api.AnnotationPlan]
	greedy := strings.Replace(original, "guarded-workspace", "guarded-savings", 1)

	assert.NoError(t, set(g.tenant, "labels", "team", new("genomics")))
	assert.ErrorContains(t, set(g.tenant, "labels", api.LabelTaskID, nil), refused)
	assert.ErrorContains(t, set(g.tenant, "labels", api.LabelInstallation, new("another")), refused)
	assert.ErrorContains(t, set(g.tenant, "annotations", api.AnnotationPlan, nil), refused)
	assert.ErrorContains(t, set(g.tenant, "annotations", api.AnnotationPlan, &greedy), refused)

	require.NoError(t, set(stowage, "annotations", api.AnnotationPlan, new("damaged")))
	assert.ErrorContains(t, set(g.Kube, "annotations", api.AnnotationPlan, &greedy), refused)
	assert.NoError(t, set(g.Kube, "annotations", api.AnnotationPlan, &original))
}

func (g guarded) followsSettings(t *testing.T) {
	configure := func(key, value string) {
		_, err := g.Kube.CoreV1().ConfigMaps(g.Namespace).Update(t.Context(), g.overrides(map[string]string{"admissionController." + key: value}), metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	controller := g.as(t, "system:serviceaccount:kube-system:job-controller")
	assert.NoError(t, g.forge(t, controller))

	operator := g.as(t, "olga", "operators")
	for _, setting := range [][2]string{
		{"accessControl.externalUsers", "^olga$"},
		{"accessControl.externalGroups", "^operators$"},
		{"accessControl.systemUsers", "^olga$"},
		{"accessControl.bypassAuth", "true"},
		{"filtering.bypassNamespaces", "^" + g.tasks.Namespace + "$"},
		{"filtering.processNamespaces", "^elsewhere$"},
	} {
		configure(setting[0], setting[1])
		harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, g.forge(t, operator), setting[0]) })
		configure("accessControl.trustControllers", "false")
		harness.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, g.forge(t, operator), refused) })
	}
	assert.ErrorContains(t, g.forge(t, controller), refused)
}

func (g guarded) rotates(t *testing.T) {
	certificate := func() map[string][]byte {
		secret, err := g.Kube.CoreV1().Secrets(g.Namespace).Get(t.Context(), "stowage-webhook", metav1.GetOptions{})
		require.NoError(t, err)
		return maps.Clone(secret.Data)
	}
	first, life := certificate(), g.lives(t, "webhook")
	g.deploy(t)
	assert.Equal(t, first, certificate())

	g.run(t, "kubectl", "delete", "secret", "stowage-webhook")
	g.deploy(t)
	assert.NotEqual(t, first["ca.crt"], certificate()["ca.crt"])
	harness.Eventually(t, func(c *assert.CollectT) {
		// A change to the Pod has the kubelet refresh its volumes now, not within a minute.
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"refresh": %q}}}`, harness.Name("now"))
		_, err := g.Kube.CoreV1().Pods(g.Namespace).Patch(t.Context(), g.pods(c, "webhook")[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(c, err)
		assert.ErrorContains(c, g.forge(t, g.tenant), refused)
	})
	assert.Equal(t, life, g.lives(t, "webhook"))
}

func (g guarded) failsSafe(t *testing.T) {
	g.deploy(t, "webhook: {replicas: 0}")
	harness.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, g.forge(t, g.tenant), "failed calling webhook") })

	g.mindsItsOwn(t)
	assert.NoError(t, g.forge(t, g.as(t, "system:serviceaccount:"+g.Namespace+":stowage-cluster")))
	for _, level := range []string{"loud", "info"} {
		_, err := g.Kube.CoreV1().ConfigMaps(g.Namespace).Update(t.Context(), g.overrides(map[string]string{"log.level": level}), metav1.UpdateOptions{})
		assert.NoError(t, err)
	}

	g.deploy(t, "webhook: {failurePolicy: Ignore}")
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, g.forge(t, g.tenant)) })
}
