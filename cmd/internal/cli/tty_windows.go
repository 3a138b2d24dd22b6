package cli

import (
	"os"

	"golang.org/x/sys/windows"
)

// acceptsEscapes asks the console to interpret escape sequences, which an old one cannot.
func acceptsEscapes(file *os.File) bool {
	console := windows.Handle(file.Fd())
	var mode uint32
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

func isForeground(*os.File) bool { return true }

// readKeysSingly turns off line editing and echo, and leaves Ctrl-C as it is.
func readKeysSingly(fd int) error {
	var mode uint32
	if err := windows.GetConsoleMode(windows.Handle(fd), &mode); err != nil {
		return err
	}
	return windows.SetConsoleMode(windows.Handle(fd), mode&^(windows.ENABLE_LINE_INPUT|windows.ENABLE_ECHO_INPUT))
}
