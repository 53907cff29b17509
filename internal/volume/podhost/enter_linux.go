package podhost

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// Two descriptors outlive the move. One leads to the Pod's files, and the
	// other keeps them mounted once no process is left in the Pod's namespace.
	podRootFD   = 100
	podMountsFD = 101
	podRoot     = "/proc/self/fd/100"

	ownMounts  = "/proc/self/ns/mnt"
	hostMounts = "/proc/1/ns/mnt"
	// secretsDir is where the chart mounts Secrets.
	secretsDir = "/etc/stowage/"
	kubeconfig = "/tmp/kubeconfig"
	// enteredVariable tells the program that it has been started again.
	enteredVariable = "STOWAGE_ENTERED_HOST"
)

// Enter returns once the process is on the host. Only a process with one thread
// can move, so it starts the program again: call it before doing anything else.
func Enter() error {
	move := restartOnHost
	if os.Getenv(enteredVariable) != "" {
		move = useOwnResolver
	}
	if err := move(); err != nil {
		return fmt.Errorf("enter the host, which takes a privileged Pod with hostPID: %w", err)
	}
	return nil
}

func restartOnHost() error {
	own, ownErr := os.Readlink(ownMounts)
	host, hostErr := os.Readlink(hostMounts)
	program, programErr := os.Executable()
	if err := errors.Join(ownErr, hostErr, programErr); err != nil {
		return err
	}
	if own == host {
		return errors.New("process 1 has the same mounts as this one")
	}
	if err := errors.Join(hold("/", podRootFD), hold(ownMounts, podMountsFD), writeKubeconfig()); err != nil {
		return err
	}
	environment := []string{enteredVariable + "=1", clientcmd.RecommendedConfigPathEnvVar + "=" + podRoot + kubeconfig}
	for _, variable := range os.Environ() {
		environment = append(environment, strings.Replace(variable, "="+secretsDir, "="+podRoot+secretsDir, 1))
	}
	target, err := unix.Open(hostMounts, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}

	// This thread moves alone, and exec ends the others.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(target, unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("setns", err)
	}
	return os.NewSyscallError("exec", unix.Exec(podRoot+program, os.Args, environment))
}

// hold opens path as a descriptor that exec leaves open.
func hold(path string, descriptor int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Dup3(int(file.Fd()), descriptor, 0)
}

// writeKubeconfig names the token's file, since kubelet replaces the token.
func writeKubeconfig() error {
	cluster, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	const name = "pod"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: cluster.Host, CertificateAuthority: podRoot + cluster.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {TokenFile: podRoot + cluster.BearerTokenFile}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, kubeconfig)
}

// useOwnResolver has Go read the Pod's resolv.conf, as the host's knows no Services. The
// chart puts the option no-reload in that file, so Go never reads another.
func useOwnResolver() error {
	unix.CloseOnExec(podRootFD)
	unix.CloseOnExec(podMountsFD)
	// The working folder stays the host's root, and is the way back.
	if err := unix.Chroot(podRoot); err != nil {
		return os.NewSyscallError("chroot", err)
	}
	ended, end := context.WithCancel(context.Background())
	end()
	_, _ = net.DefaultResolver.LookupHost(ended, "localhost") // The answer is of no use.
	return os.NewSyscallError("chroot", unix.Chroot("."))
}
