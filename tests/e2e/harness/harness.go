// Package harness gives end-to-end tests a Stowage to talk to: the lab's own,
// or an installation that belongs to one test, with its own Kubernetes and
// Temporal namespaces, rights and worker process.
package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/lab"
)

// Patience bounds every wait. It is long because it only matters to a test
// that is failing, or sharing a small machine with many others.
const Patience = 5 * time.Minute

// Stowage is one installation, as its users and its administrator see it.
type Stowage struct {
	Lab *lab.Env
	// Kube and REST are a cluster administrator's.
	Kube kubernetes.Interface
	REST *rest.Config
	// Namespace holds the installation's ConfigMaps and tasks.
	Namespace         string
	TemporalNamespace string
	Temporal          client.Client
	Client            *starter.Client

	// ownArchive, if set, holds the variables that take the place of the lab's archive.
	ownArchive []string
}

// Shared returns the lab's own installation. Tests must not reconfigure it.
func Shared(t testing.TB) *Stowage {
	t.Helper()
	env, err := lab.Attach()
	require.NoError(t, err)
	return connect(t, env, env.Namespace, "default")
}

func connect(t testing.TB, env *lab.Env, namespace, temporalNamespace string) *Stowage {
	t.Helper()
	s := &Stowage{Lab: env, Namespace: namespace, TemporalNamespace: temporalNamespace}
	var err error
	s.REST, err = clientcmd.BuildConfigFromFlags("", env.Kubeconfig)
	require.NoError(t, err)
	s.REST.QPS, s.REST.WarningHandler = -1, rest.NoWarnings{}
	s.Kube, err = kubernetes.NewForConfig(s.REST)
	require.NoError(t, err)
	options, err := env.TemporalOptions(temporalNamespace)
	require.NoError(t, err)
	s.Temporal, err = client.NewLazyClient(options)
	require.NoError(t, err)
	t.Cleanup(s.Temporal.Close)
	s.Client = starter.New(s.Temporal)
	return s
}

func (s *Stowage) useArchive(archive api.Archive) {
	s.Client, s.ownArchive = starter.New(s.Temporal, starter.WithArchive(archive)), []string{api.EnvArchiveURL + "=" + archive.URL}
}

// useBucket gives the installation a folder of the lab's archive, which its Pods reach at endpoint.
func (s *Stowage) useBucket(endpoint string) {
	archive := api.Archive{URL: s.Lab.Vars()[api.EnvArchiveURL] + "/" + s.Namespace, Endpoint: s.Lab.S3URL, Region: s.Lab.Vars()[api.EnvArchiveRegion]}
	s.useArchive(archive)
	s.ownArchive = append(s.ownArchive, api.EnvArchiveEndpoint+"="+endpoint, api.EnvArchivePrefix+"CREDENTIALS_SECRET="+ArchiveSecret)
	s.ReachS3()
}

// ReachS3 lets the processes that are started from now on use the Pods' URL of the
// lab's S3. They are outside the lab's network, so that server is their proxy.
func (s *Stowage) ReachS3() {
	s.ownArchive = append(s.ownArchive, "HTTP_PROXY="+s.Lab.S3URL, "NO_PROXY=", "no_proxy=")
}

// Name returns a fresh DNS label.
func Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// Context ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually repeats check until all of its assertions hold.
func Eventually(t testing.TB, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, 250*time.Millisecond)
}

// Dir returns a new folder that tasks may use by file URL.
func (s *Stowage) Dir(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(s.Lab.Files, Name("test"))
	require.NoError(t, os.Mkdir(dir, 0o777))
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return dir
}

// WriteFiles writes files, named relative to dir, with their folders.
func WriteFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

// ReadFiles returns every file below dir, by its relative name.
func ReadFiles(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(name)
		files[strings.TrimPrefix(name, dir+"/")] = string(content)
		return err
	}))
	return files
}

// Command returns one of the lab's programs, set up for this installation.
func (s *Stowage) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	for _, dir := range filepath.SplitList(s.Lab.Path) {
		if _, err := os.Stat(filepath.Join(dir, program)); err == nil && !filepath.IsAbs(program) {
			program = filepath.Join(dir, program)
		}
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(s.Lab.Environ(), "NAMESPACE="+s.Namespace, "TEMPORAL_NAMESPACE="+s.TemporalNamespace,
		"STOWAGE_ALLOWED_NETWORKS="+s.Lab.Bridge, "STOWAGE_DENIED_NETWORKS="+s.Lab.PodTemporalAddress)
	cmd.Env = append(cmd.Env, s.ownArchive...)
	return cmd
}

// Outcome is how a program ended.
type Outcome struct {
	Stdout, Stderr string
	ExitCode       int
}

// Exec runs a command to its end. Only a failure to start it fails the test.
func Exec(t testing.TB, cmd *exec.Cmd) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		_, exited := errors.AsType[*exec.ExitError](err)
		require.True(t, exited, "%s: %v", cmd, err)
	}
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// CLI runs stowage with the given standard input.
func (s *Stowage) CLI(t testing.TB, stdin string, args ...string) Outcome {
	t.Helper()
	cmd := s.Command(Context(t), "stowage", args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Exec(t, cmd)
}

// Apply creates the objects of a YAML stream, and deletes them after the test.
func (s *Stowage) Apply(t testing.TB, manifest string) {
	t.Helper()
	t.Cleanup(func() {
		s.kubectl(context.WithoutCancel(t.Context()), t, manifest, "delete", "--ignore-not-found", "--wait=false", "--namespace", s.Namespace, "--filename", "-")
	})
	s.kubectl(Context(t), t, manifest, "apply", "--namespace", s.Namespace, "--filename", "-")
}

func (s *Stowage) kubectl(ctx context.Context, t testing.TB, input string, args ...string) {
	t.Helper()
	cmd := s.Command(ctx, "kubectl", args...)
	cmd.Stdin = strings.NewReader(input)
	outcome := Exec(t, cmd)
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// BindClaim makes a claim for a folder of the node, which need not exist.
func (s *Stowage) BindClaim(t testing.TB, name, hostPath string) {
	t.Helper()
	s.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s-%[2]s}
spec:
  hostPath: {path: %[3]q, type: Directory}
  claimRef: {namespace: %[1]s, name: %[2]s}
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[2]s}
spec:
  storageClassName: ""
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
`, s.Namespace, name, hostPath))
}
