//go:build unix

package posix

import (
	"os/exec"
	"syscall"
)

// Detach keeps cmd away from the terminal: it gets no Ctrl-C, cannot prompt, and may outlive cuebox.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
