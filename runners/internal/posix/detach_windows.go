package posix

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// Detach keeps cmd away from the console: it gets no Ctrl-C, cannot prompt, and may outlive cuebox.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}
