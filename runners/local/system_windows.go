package local

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

const errBadFormat = windows.ERROR_BAD_EXE_FORMAT

// findShells takes bash only from beside sh: the bash.exe on PATH is usually WSL's launcher.
func findShells(env environ.Env) (sh, bash, powerShell string) {
	var candidates []string
	if git := env.Program("git"); git != "" {
		candidates = append(candidates, filepath.Join(git, `..\..\bin\sh.exe`))
	}
	candidates = append(candidates, "sh")
	if programs, ok := env.Lookup("ProgramFiles"); ok {
		candidates = append(candidates, filepath.Join(programs, `Git\bin\sh.exe`))
	}
	if sh = env.Program(candidates...); sh != "" {
		bash = env.Program(filepath.Join(filepath.Dir(sh), "bash.exe"))
	}
	return sh, bash, env.Program("pwsh", "powershell")
}

// batchLine returns the command line for a batch file, or "" for any other program.
// cmd.exe parses that line by rules of its own, under which an argument could run as a command.
func batchLine(path string, args []string) (string, error) {
	if extension := strings.ToLower(filepath.Ext(path)); extension != ".bat" && extension != ".cmd" {
		return "", nil
	}
	words := append([]string{path}, args...)
	for i, word := range words {
		if strings.ContainsAny(word, "\"%\r\n") {
			return "", fmt.Errorf("a batch file cannot be given %q safely: call the program behind it instead", word)
		}
		if word == "" || strings.ContainsAny(word, " \t&|<>^(),;=!") {
			words[i] = `"` + word + `"`
		}
	}
	return strings.Join(words, " "), nil
}

// attachTerminal has no pseudo-terminal to offer. A caller that passes its own console shares it.
func (w *wiring) attachTerminal(streams runners.Streams) error {
	streams.Stderr = streams.Stdout
	w.terminal = true
	return w.attachPipes(streams)
}

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network == "npipe" {
		return winio.DialPipeContext(ctx, filepath.FromSlash(address))
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
