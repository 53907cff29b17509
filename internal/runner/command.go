package runner

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	shell = "/bin/sh"
	// defaultPath is what container runtimes give an image that sets none.
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	// The exit codes that shells use.
	exitNotExecutable = 126
	exitNotFound      = 127
	exitSignalBase    = 128
)

// launchError is a command that could not be started. That is the task's
// result, as it would be under a shell, and no failure of the step.
type launchError struct {
	code            int32
	program, reason string
}

func (e *launchError) Error() string { return fmt.Sprintf("%q: %s", e.program, e.reason) }

// environment returns the container's variables, less our own, under the executor's.
func environment(container []string, executor map[string]string) []string {
	env := slices.DeleteFunc(append([]string{}, container...), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, overridden := executor[name]
		return overridden || name == protocol.EnvAttempt || name == protocol.EnvPod || protocol.Carries(protocol.EnvAssignment, name)
	})
	for _, name := range slices.Sorted(maps.Keys(executor)) {
		env = append(env, name+"="+executor[name])
	}
	return env
}

type command struct {
	args, env []string
	dir       string
	files     []*os.File
}

// start fails only with a *launchError.
func (c command) start() (process, error) {
	name := c.args[0]
	program, err := c.find(name)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return process{}, &launchError{exitNotExecutable, name, "is not an executable file"}
	case err != nil && len(c.args) == 1 && strings.ContainsAny(name, " \t\r\n"):
		return c.startShell("-c", name)
	case err != nil:
		return process{}, &launchError{exitNotFound, name, "command not found"}
	}
	started, err := c.spawn(program, c.args)
	switch {
	case err == nil:
		return started, nil
	case errors.Is(err, syscall.ENOEXEC) && isText(c.locate(program)):
		return c.startShell(append([]string{program}, c.args[1:]...)...)
	case errors.Is(err, fs.ErrNotExist):
		return process{}, &launchError{exitNotFound, name, "the interpreter or loader that it names is not in the image"}
	}
	return process{}, &launchError{exitNotExecutable, name, err.Error()}
}

func (c command) startShell(args ...string) (process, error) {
	started, err := c.spawn(shell, append([]string{shell}, args...))
	if err != nil {
		return process{}, &launchError{exitNotFound, c.args[0], fmt.Sprintf("is no program, and %s cannot run it: %v", shell, err)}
	}
	return started, nil
}

func (c command) spawn(program string, args []string) (process, error) {
	attributes := syscall.ProcAttr{Dir: c.dir, Env: c.env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	for _, file := range c.files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	pid, err := syscall.ForkExec(program, args, &attributes)
	return process{pid: pid}, err
}

// find is exec.LookPath for the command's own PATH and directory.
func (c command) find(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, executable(c.locate(name))
	}
	search := defaultPath
	if i := slices.IndexFunc(c.env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }); i >= 0 {
		search = strings.TrimPrefix(c.env[i], "PATH=")
	}
	failure := fs.ErrNotExist
	for dir := range strings.SplitSeq(search, ":") {
		program := cmp.Or(dir, ".") + "/" + name
		if info, err := os.Stat(c.locate(program)); err != nil || info.IsDir() {
			continue
		}
		if failure = executable(c.locate(program)); failure == nil {
			return program, nil
		}
	}
	return "", failure
}

// locate returns our own path to a file that the command names.
func (c command) locate(name string) string {
	if c.dir == "" || filepath.IsAbs(name) {
		return name
	}
	return c.dir + "/" + name
}

func executable(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fs.ErrPermission
	}
	return unix.Access(name, unix.X_OK)
}

// isText tells a script from a program for another machine, as shells do.
func isText(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 128)
	n, _ := file.Read(head) // An empty file is an empty script.
	firstLine, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return !bytes.Contains(firstLine, []byte{0})
}
