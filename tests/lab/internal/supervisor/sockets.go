package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// firstInheritedFD follows the three standard streams.
const firstInheritedFD = 3

// Sockets are the supervisor's listeners. They are opened on the host and
// handed down, which is how a process with no route to the host serves it.
type Sockets struct {
	Control net.Listener
	// Published is in the order of layout.Ports.All.
	Published []net.Listener
}

// Ports returns the numbers that the published sockets were given.
func (s Sockets) Ports() layout.Ports {
	var ports layout.Ports
	for i, port := range ports.All() {
		*port = s.Published[i].Addr().(*net.TCPAddr).Port
	}
	return ports
}

// OpenSockets listens on the host, at the preferred ports where they are free
// and at others where they are not. It returns the ports that it took, and the
// files that the supervisor must inherit, which the caller closes.
func OpenSockets(ctx context.Context, controlPath string, preferred layout.Ports) (layout.Ports, []*os.File, error) {
	control, err := net.ListenUnix("unix", &net.UnixAddr{Name: controlPath})
	if err != nil {
		return layout.Ports{}, nil, err
	}
	control.SetUnlinkOnClose(false)
	defer control.Close()
	file, err := control.File()
	if err != nil {
		return layout.Ports{}, nil, err
	}

	ports, files := preferred, []*os.File{file}
	for _, port := range ports.All() {
		if *port, file, err = publish(ctx, *port); err != nil {
			return layout.Ports{}, nil, err
		}
		files = append(files, file)
	}
	return ports, files, nil
}

func publish(ctx context.Context, preferred int) (int, *os.File, error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", layout.Loopback(preferred))
	if err != nil {
		listener, err = config.Listen(ctx, "tcp", layout.Loopback(0))
	}
	if err != nil {
		return 0, nil, err
	}
	defer listener.Close()
	file, err := listener.(*net.TCPListener).File()
	return listener.Addr().(*net.TCPAddr).Port, file, err
}

// InheritedFiles returns the files of OpenSockets in a process that was given
// them. They reach its own children only when passed on purpose.
func InheritedFiles() []*os.File {
	files := make([]*os.File, 1+len(new(layout.Ports).All()))
	for i := range files {
		syscall.CloseOnExec(firstInheritedFD + i)
		files[i] = os.NewFile(uintptr(firstInheritedFD+i), "socket")
	}
	return files
}

// SocketsFrom turns the files of OpenSockets back into listeners, and closes them.
func SocketsFrom(files []*os.File) (Sockets, error) {
	listeners := make([]net.Listener, len(files))
	for i, file := range files {
		var err error
		if listeners[i], err = net.FileListener(file); err != nil {
			return Sockets{}, fmt.Errorf("inherit a socket from `lab up`: %w", err)
		}
		file.Close()
	}
	return Sockets{Control: listeners[0], Published: listeners[1:]}, nil
}

// reservePorts keeps outgoing connections off the published ports: one that
// was picked at random on the host lies in the range that they draw from.
// The setting belongs to the lab's network namespace.
func reservePorts(ports layout.Ports) error {
	var numbers []string
	for _, port := range ports.All() {
		numbers = append(numbers, strconv.Itoa(*port))
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_local_reserved_ports", []byte(strings.Join(numbers, ",")), 0)
}
