//go:build unix

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

func acceptsEscapes(*os.File) bool { return true }

// isForeground reports whether the terminal can be read without the process being stopped for it.
func isForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

// readKeysSingly turns off line editing and echo, and leaves Ctrl-C and output as they are.
func readKeysSingly(fd int) error {
	mode, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return err
	}
	mode.Lflag &^= unix.ICANON | unix.ECHO
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	return unix.IoctlSetTermios(fd, setTermios, mode)
}
