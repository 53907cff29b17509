//go:build !linux

package devserver

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
