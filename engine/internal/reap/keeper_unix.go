//go:build unix

package reap

import "syscall"

const inheritsFiles = true

// detached keeps a process from the signals that a terminal sends to cuebox.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
