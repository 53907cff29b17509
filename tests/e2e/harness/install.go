package harness

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/tests/lab"
)

const account = "stowage"

// ArchiveSecret is for the test to make.
const ArchiveSecret = "archive"

// Options describe an installation.
type Options struct {
	// Document is the storage document, after Expand.
	Document string
	// Settings join Document in the ConfigMap stowage-defaults.
	Settings map[string]string
	// ClusterRules are the worker's cluster-wide rights. It always has those
	// that tasks need in its own namespace.
	ClusterRules []rbacv1.PolicyRule
	// Intercept stands between the worker and the API server.
	Intercept func(next http.Handler) http.Handler
	// Archive is the URL of a folder. By default the installation has no archive.
	Archive string
	// BucketAt makes the archive a bucket instead, which Pods reach at this URL with the keys in ArchiveSecret.
	BucketAt string
	// Stopped leaves it to the test to call Start.
	Stopped bool
	// TemporalNamespace is an existing one to work in, which no other pools may
	// serve meanwhile. By default the installation gets its own.
	TemporalNamespace string
}

// VolumeRules returns a rule that allows verbs on every PV.
func VolumeRules(verbs ...string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"persistentvolumes"}, Verbs: verbs}}
}

// Installation is a Stowage that belongs to one test. Its worker runs both
// pools under a service account of its own.
type Installation struct {
	*Stowage
	// ID is the value of api.LabelInstallation on its objects.
	ID string
	// Kubeconfig is the service account's.
	Kubeconfig string
	// LogFile holds the worker's log.
	LogFile string

	kill func()
}

// Install makes an installation, and removes it after the test.
func Install(t testing.TB, options Options) *Installation {
	t.Helper()
	env, err := lab.Attach()
	require.NoError(t, err)
	name, ctx := Name("e2e"), Context(t)
	in := &Installation{Stowage: connect(t, env, name, cmp.Or(options.TemporalNamespace, name)), LogFile: filepath.Join(t.TempDir(), "worker.log")}

	if in.useArchive(api.Archive{URL: options.Archive}); options.BucketAt != "" {
		in.useBucket(options.BucketAt)
	}

	if in.TemporalNamespace == name {
		_, err = in.Temporal.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
		})
		require.NoError(t, err)
	}
	described, err := in.Temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: in.TemporalNamespace})
	require.NoError(t, err)
	in.ID = described.GetNamespaceInfo().GetId()
	_, err = in.Kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { in.remove(t) })

	data := map[string]string{"storage.yaml": in.Expand(options.Document), "sweep.interval": "1h", "sweep.grace": "1s"}
	maps.Copy(data, options.Settings)
	_, err = in.Kube.CoreV1().ConfigMaps(name).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: config.DefaultsConfigMap}, Data: data}, metav1.CreateOptions{})
	require.NoError(t, err)
	in.grant(t, options.ClusterRules)
	in.writeKubeconfig(t, options.Intercept)
	t.Cleanup(func() { in.Kill(t) })
	if !options.Stopped {
		in.Start(t)
	}
	return in
}

// Expand fills in ${STOWAGE_IMAGE}, ${IMAGE}, ${FILES}, ${VOLUMES}, ${S3} and ${NAMESPACE}.
func (s *Stowage) Expand(text string) string {
	return strings.NewReplacer("${STOWAGE_IMAGE}", s.Lab.StowageImage, "${IMAGE}", s.Lab.Image, "${FILES}", s.Lab.Files,
		"${VOLUMES}", s.Lab.Volumes, "${S3}", s.Lab.PodS3URL, "${NAMESPACE}", s.Namespace).Replace(text)
}

func (in *Installation) grant(t testing.TB, clusterRules []rbacv1.PolicyRule) {
	t.Helper()
	ctx, create, rbac := Context(t), metav1.CreateOptions{}, in.Kube.RbacV1()
	named := metav1.ObjectMeta{Name: in.Namespace}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: in.Namespace}}
	rule := func(group, resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	_, err := in.Kube.CoreV1().ServiceAccounts(in.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, create)
	require.NoError(t, err)
	_, err = rbac.Roles(in.Namespace).Create(ctx, &rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
		rule("batch", "jobs", "create", "get", "list", "watch", "patch", "delete"),
		rule("", "persistentvolumeclaims", "create", "get", "list", "watch", "patch", "delete"),
		rule("", "pods", "get", "list", "watch", "delete"),
		rule("", "pods/log", "get"),
		rule("", "events", "create", "list", "watch"),
		rule("", "limitranges", "list"),
		rule("", "resourcequotas", "list"),
		rule("", "namespaces", "get"),
		rule("batch", "jobs/status", "patch"),
		rule("kueue.x-k8s.io", "localqueues", "get"),
		rule("kueue.x-k8s.io", "workloads", "list"),
		rule("", "configmaps", "get", "list", "watch"),
	}}, create)
	require.NoError(t, err)
	_, err = rbac.RoleBindings(in.Namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: named, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: named.Name},
	}, create)
	require.NoError(t, err)
	_, err = rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: clusterRules}, create)
	require.NoError(t, err)
	_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name},
	}, create)
	require.NoError(t, err)
}

// AddNamespace makes the namespace ${NAMESPACE}-suffix, gives the worker its rights for tasks there, and returns the installation as seen in it.
func (in *Installation) AddNamespace(t testing.TB, suffix string) *Stowage {
	t.Helper()
	other := *in.Stowage
	other.Namespace += "-" + suffix
	ctx, create, get, rbac := Context(t), metav1.CreateOptions{}, metav1.GetOptions{}, in.Kube.RbacV1()
	_, err := in.Kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.Namespace}}, create)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, in.Kube.CoreV1().Namespaces().Delete(context.WithoutCancel(t.Context()), other.Namespace, metav1.DeleteOptions{}))
	})
	role, err := rbac.Roles(in.Namespace).Get(ctx, in.Namespace, get)
	require.NoError(t, err)
	binding, err := rbac.RoleBindings(in.Namespace).Get(ctx, in.Namespace, get)
	require.NoError(t, err)
	role.ObjectMeta, binding.ObjectMeta = metav1.ObjectMeta{Name: role.Name}, metav1.ObjectMeta{Name: binding.Name}
	_, err = rbac.Roles(other.Namespace).Create(ctx, role, create)
	require.NoError(t, err)
	_, err = rbac.RoleBindings(other.Namespace).Create(ctx, binding, create)
	require.NoError(t, err)
	return &other
}

// SetClusterRules replaces the worker's cluster-wide rights.
func (in *Installation) SetClusterRules(t testing.TB, rules []rbacv1.PolicyRule) {
	t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: in.Namespace}, Rules: rules}
	_, err := in.Kube.RbacV1().ClusterRoles().Update(Context(t), role, metav1.UpdateOptions{})
	require.NoError(t, err)
}

func (in *Installation) writeKubeconfig(t testing.TB, intercept func(http.Handler) http.Handler) {
	t.Helper()
	// A whole chaos run can outlast the default of an hour.
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	token, err := in.Kube.CoreV1().ServiceAccounts(in.Namespace).CreateToken(Context(t), account, request, metav1.CreateOptions{})
	require.NoError(t, err)
	cluster := &clientcmdapi.Cluster{
		Server: in.REST.Host, CertificateAuthority: in.REST.CAFile, CertificateAuthorityData: in.REST.CAData, TLSServerName: in.REST.ServerName,
	}
	if intercept != nil {
		restricted := rest.AnonymousClientConfig(in.REST)
		restricted.BearerToken = token.Status.Token
		cluster = &clientcmdapi.Cluster{Server: proxy(t, restricted, intercept)}
	}
	in.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, in.Kubeconfig))
}

func proxy(t testing.TB, upstream *rest.Config, intercept func(http.Handler) http.Handler) string {
	t.Helper()
	target, err := url.Parse(upstream.Host)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval = -1
	forward.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward.Transport, err = rest.TransportFor(upstream)
	require.NoError(t, err)
	server := httptest.NewServer(intercept(forward))
	t.Cleanup(server.Close)
	return server.URL
}

// Start starts the worker, and waits until it is ready.
func (in *Installation) Start(t testing.TB) {
	t.Helper()
	in.kill = in.Spawn(t, "--pool", "control,cluster")
}

// Spawn starts a worker of the caller's own, and waits until it is ready. kill
// ends it with SIGKILL.
func (in *Installation) Spawn(t testing.TB, args ...string) (kill func()) {
	t.Helper()
	log, err := os.OpenFile(in.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(t, err)
	defer log.Close()
	readies := func() int { return strings.Count(in.Log(t), "msg=ready") }
	before := readies()
	worker := in.Command(context.WithoutCancel(t.Context()), "stowage", append([]string{"worker"}, args...)...)
	worker.Env = append(worker.Env, "KUBECONFIG="+in.Kubeconfig)
	worker.Stdout, worker.Stderr = log, log
	worker.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, worker.Start())
	Eventually(t, func(c *assert.CollectT) {
		assert.True(c, readies() > before || strings.Contains(in.Log(t), "stowage: "), in.Log(t))
	})
	require.Greater(t, readies(), before, in.Log(t))
	return func() {
		_ = worker.Process.Kill() // It fails only for one that has been waited for.
		_ = worker.Wait()         // It reports the signal.
	}
}

// Kill ends the worker with SIGKILL.
func (in *Installation) Kill(t testing.TB) {
	t.Helper()
	if in.kill != nil {
		in.kill()
		in.kill = nil
	}
}

// Log returns all that the worker has logged.
func (in *Installation) Log(t testing.TB) string {
	t.Helper()
	content, _ := os.ReadFile(in.LogFile) // Absent until the first start.
	return string(content)
}

// remove also clears away what a failed test left, so that it affects no other.
func (in *Installation) remove(t testing.TB) {
	t.Helper()
	if log := in.Log(t); t.Failed() {
		t.Logf("the worker's log ends:\n%s", log[max(0, len(log)-6000):])
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
	defer cancel()
	if in.TemporalNamespace == in.Namespace {
		_ = in.Temporal.ScheduleClient().GetHandle(ctx, api.SweepSchedule).Delete(ctx) // Absent if no worker started.
		// Temporal keeps pollers of its own for each namespace, until it is marked as deleted.
		_, err := in.Temporal.WorkflowService().UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
			Namespace: in.TemporalNamespace, UpdateInfo: &namespace.UpdateNamespaceInfo{State: enums.NAMESPACE_STATE_DELETED},
		})
		assert.NoError(t, err)
	}
	jobs, err := in.Kube.BatchV1().Jobs(in.Namespace).List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	for _, job := range jobs.Items {
		job.Finalizers, job.ResourceVersion = nil, ""
		_, _ = in.Kube.BatchV1().Jobs(in.Namespace).Update(ctx, &job, metav1.UpdateOptions{}) // It may be gone by now.
	}
	remove := metav1.DeleteOptions{}
	assert.NoError(t, in.Kube.CoreV1().Namespaces().Delete(ctx, in.Namespace, remove))
	assert.NoError(t, in.Kube.CoreV1().PersistentVolumes().DeleteCollection(ctx, remove,
		metav1.ListOptions{LabelSelector: fmt.Sprintf("%s=%s", api.LabelInstallation, in.ID)}))
	assert.NoError(t, in.Kube.RbacV1().ClusterRoleBindings().Delete(ctx, in.Namespace, remove))
	assert.NoError(t, in.Kube.RbacV1().ClusterRoles().Delete(ctx, in.Namespace, remove))
}
