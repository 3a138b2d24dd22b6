package local

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"github.com/cuebox/cuebox/runners"
)

const (
	baseVariables = "PATH PATHEXT HOME USER LANG TERM TMPDIR TMP TEMP USERNAME USERPROFILE HOMEDRIVE HOMEPATH " +
		"APPDATA LOCALAPPDATA ProgramData ProgramFiles ProgramFiles(x86) ProgramW6432 " +
		"SystemRoot SystemDrive windir ComSpec OS PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS"
	defaultPath  = ""
	errBadFormat = windows.ERROR_BAD_EXE_FORMAT
)

func sameVariable(a, b string) bool { return strings.EqualFold(a, b) }

// findShells takes bash only from beside sh: the bash.exe on PATH is usually WSL's launcher.
func findShells(env []string) (sh, bash, powerShell string) {
	var candidates []string
	if git := firstProgram(env, "git"); git != "" {
		candidates = append(candidates, filepath.Join(git, `..\..\bin\sh.exe`))
	}
	candidates = append(candidates, "sh")
	if programs, ok := lookupEnv(env, "ProgramFiles"); ok {
		candidates = append(candidates, filepath.Join(programs, `Git\bin\sh.exe`))
	}
	if sh = firstProgram(env, candidates...); sh != "" {
		bash = firstProgram(env, filepath.Join(filepath.Dir(sh), "bash.exe"))
	}
	return sh, bash, firstProgram(env, "pwsh", "powershell")
}

func executable(path string, env []string) (string, error) {
	listed, _ := lookupEnv(env, "PATHEXT")
	extensions := filepath.SplitList(strings.ToLower(cmp.Or(listed, ".com;.exe;.bat;.cmd")))
	extensions = slices.DeleteFunc(extensions, func(extension string) bool { return extension == "" })
	if filepath.Ext(path) != "" {
		extensions = slices.Insert(extensions, 0, "")
	}
	for _, extension := range extensions {
		if info, err := os.Stat(path + extension); err == nil && !info.IsDir() {
			return path + extension, nil
		}
	}
	return "", exec.ErrNotFound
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
