package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/standin"
)

const hello = "name: hello\nexecutors: [{image: alpine, command: [echo, hello]}]\n"

func TestMain(m *testing.M) { standin.Main(m) }

// isolate leaves the command line with the tests' Temporal, and with no cluster.
func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("TEMPORAL_ADDRESS", standin.Options(standin.Served).HostPort)
	t.Setenv("NAMESPACE", "home")
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

func writeFile(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o640))
	return name
}

// capture is a stream that a test may read while a command writes it.
type capture struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(data)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

// await returns the first group of a pattern, or its whole match, once the stream holds it.
func (c *capture) await(t *testing.T, pattern string) string {
	t.Helper()
	standin.Eventually(t, func(t *assert.CollectT) { assert.Regexp(t, pattern, c.String()) })
	match := regexp.MustCompile(pattern).FindStringSubmatch(c.String())
	return match[len(match)-1]
}

// invocation is one run of the command line.
type invocation struct {
	stdout, stderr capture
	// interrupt is the first Ctrl-C.
	interrupt func()
	// exitCode waits for the command to end.
	exitCode func() int
}

func start(t *testing.T, stdin string, args ...string) *invocation {
	ctx, interrupt := context.WithCancel(t.Context())
	exited := make(chan int, 1)
	i := &invocation{interrupt: interrupt, exitCode: sync.OnceValue(func() int { return <-exited })}
	root := Root()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&i.stdout)
	root.SetErr(&i.stderr)
	go func() { exited <- execute(ctx, root) }()
	return i
}

// stowage runs a command to its end, and checks its exit code.
func stowage(t *testing.T, exitCode int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	i := start(t, stdin, args...)
	require.Equal(t, exitCode, i.exitCode(), "stderr: %s", &i.stderr)
	return i.stdout.String(), i.stderr.String()
}

func submit(t *testing.T, task string, flags ...string) api.TaskID {
	t.Helper()
	stdout, _ := stowage(t, exitOK, task, append([]string{"task", "submit", "-"}, flags...)...)
	return api.TaskID(strings.TrimSpace(stdout))
}
