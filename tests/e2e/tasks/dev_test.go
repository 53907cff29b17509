package tasks_test

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const nobody = 65534

// homeOfNobody returns a folder with all that an ordinary user needs: the two
// programs, which may lie where only root can reach them, and a kubeconfig.
func homeOfNobody(t *testing.T, in *harness.Installation) string {
	t.Helper()
	home := in.Dir(t)
	require.NoError(t, os.Chown(home, nobody, nobody))
	for _, program := range []string{"stowage", "temporal"} {
		content, err := os.ReadFile(in.Command(t.Context(), program).Path)
		require.NoError(t, err)
		// A child forked while the file is open for writing would keep it from being run.
		syscall.ForkLock.RLock()
		err = os.WriteFile(filepath.Join(home, program), content, 0o755)
		syscall.ForkLock.RUnlock()
		require.NoError(t, err)
	}
	kubeconfig, err := clientcmd.LoadFromFile(in.Kubeconfig)
	require.NoError(t, err)
	require.NoError(t, clientcmdapi.FlattenConfig(kubeconfig))
	file := filepath.Join(home, ".kube", "config")
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, file))
	require.NoError(t, os.Chown(file, nobody, nobody))
	return home
}

func freePorts(t *testing.T) (ports [2]string) {
	t.Helper()
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports[i] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// startDev returns the address of a ready "stowage dev", and the way to stop it.
func startDev(t *testing.T, in *harness.Installation, home string) (address string, stop func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "dev.log"))
	require.NoError(t, err)
	defer log.Close()
	ports := freePorts(t)
	dev := in.Command(t.Context(), filepath.Join(home, "stowage"), "dev", "--port", ports[0], "--ui-port", ports[1])
	dev.Env = []string{"HOME=" + home, "PATH=" + home, "NAMESPACE=" + in.Namespace}
	dev.Dir, dev.Stdout, dev.Stderr = home, log, log
	dev.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, Pdeathsig: syscall.SIGKILL}
	require.NoError(t, dev.Start())
	said := func() string {
		content, _ := os.ReadFile(log.Name()) // An error shows as silence.
		return string(content)
	}
	eventually(t, func() bool {
		return strings.Contains(said(), "Stowage is ready") || strings.Contains(said(), "stowage: ")
	})
	require.Contains(t, said(), "Web UI: http://127.0.0.1:"+ports[1])
	return "127.0.0.1:" + ports[0], func() {
		require.NoError(t, dev.Process.Signal(os.Interrupt))
		require.NoError(t, dev.Wait(), said())
	}
}

func TestDevRunsWithoutRootAndItsTasksSurviveARestart(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base, Stopped: true})
	home := homeOfNobody(t, in)
	address, stop := startDev(t, in, home)
	client := func(stdin string, args ...string) string {
		outcome := in.CLI(t, stdin, append(args, "--set", "temporal.address="+address, "--set", "temporal.tls.enabled=false", "--set", "temporal.namespace=default", "-o", "json")...)
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		return outcome.Stdout
	}
	id := fromJSON[tes.Task](t, client(asJSON(t, in.Script("echo afloat")), "task", "submit", "-")).ID
	eventually(t, func() bool { return len(in.Objects(t, api.TaskID(id))) > 0 })
	stop()

	address, stop = startDev(t, in, home)
	task := fromJSON[tes.Task](t, client("", "task", "wait", id, "--released"))
	assert.Equal(t, "afloat\n", task.Logs[0].Logs[0].Stdout)
	assert.Empty(t, in.Objects(t, api.TaskID(id)))
	stop()
	assert.FileExists(t, filepath.Join(home, ".local/state/stowage/temporal.db"))
}
