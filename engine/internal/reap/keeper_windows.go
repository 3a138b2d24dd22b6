package reap

import (
	"syscall"

	"golang.org/x/sys/windows"
)

const inheritsFiles = false

// detached keeps a process from the signals that a console sends to cuebox.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}
