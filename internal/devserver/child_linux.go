package devserver

import "syscall"

// childAttributes keeps Ctrl-C from reaching the server before the workers have
// stopped, and ends the server if this process is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
