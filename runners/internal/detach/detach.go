// Package detach keeps the programs that cuebox runs for itself away from the user's terminal.
package detach

import "os/exec"

// Command makes cmd one that gets no Ctrl-C, cannot prompt, and may outlive cuebox.
func Command(cmd *exec.Cmd) { cmd.SysProcAttr = attributes() }
