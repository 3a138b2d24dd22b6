package local_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/local"
)

// TestMain lets this binary play the programs that the tests start, since there may be no shell.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "act" {
		os.Exit(m.Run())
	}
	switch args := os.Args[3:]; os.Args[2] {
	case "echo":
		input, _ := io.ReadAll(os.Stdin)
		fmt.Printf("%q %s %s", args, os.Getenv("greeting"), input)
		fmt.Fprint(os.Stderr, "!")
		os.Exit(3)
	case "orphan":
		child := exec.Command(os.Args[0], "act", "stay")
		child.Stdout = os.Stdout
		if child.Start() == nil {
			fmt.Println(child.Process.Pid)
		}
	case "start":
		host, _ := local.Open(args[0], os.Environ())
		command := act(host, "orphan")
		command.Stdout = os.Stdout
		if process, err := host.Start(context.Background(), command); err == nil {
			_, _ = process.Wait()
		}
	case "stay":
		time.Sleep(5 * time.Minute)
	}
}

func act(host runners.Host, args ...string) runners.Command {
	self, _ := os.Executable()
	return runners.Command{Sandbox: "box", Args: append([]string{self, "act"}, args...), Env: host.Info().Env}
}

func run(t *testing.T, host runners.Host, command runners.Command) (runners.Process, int, string) {
	t.Helper()
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	process, err := host.Start(t.Context(), command)
	assert.NilError(t, err)
	status, err := process.Wait()
	assert.NilError(t, err)
	return process, status, output.String()
}

// watchProcess returns a function that reports whether the process ends within the given time.
func watchProcess(t *testing.T, line string) func(time.Duration) bool {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	assert.NilError(t, err)
	handle, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	assert.NilError(t, err)
	t.Cleanup(func() { _ = windows.CloseHandle(handle) })
	return func(limit time.Duration) bool {
		event, _ := windows.WaitForSingleObject(handle, uint32(limit.Milliseconds()))
		return event == windows.WAIT_OBJECT_0
	}
}

func TestWindowsRunsProgram(t *testing.T) {
	host := open(t, t.TempDir())
	args := []string{"", "a b", `say "hi"`, `C:\ends with\`, "%PATH% & größe"}
	command := act(host, append([]string{"echo"}, args...)...)
	folder, name := filepath.Split(command.Args[0])
	command.Args[0] = strings.TrimSuffix(name, ".exe")
	command.Env = append(command.Env, "pAtH="+folder, "GREETING=old", "Greeting=hello")
	command.Stdin = strings.NewReader("input")
	_, status, output := run(t, host, command)
	assert.Equal(t, output, fmt.Sprintf("%q hello input!", args))
	assert.Equal(t, status, 3)
}

func TestWindowsKeepsBatchArgumentsText(t *testing.T) {
	host, dir := open(t, t.TempDir()), t.TempDir()
	assert.NilError(t, os.WriteFile(filepath.Join(dir, "tool.cmd"), []byte("@echo [%1]\r\n"), 0o600))
	command := runners.Command{Args: []string{`.\tool`, "a&b"}, Dir: dir, Env: host.Info().Env}
	_, _, output := run(t, host, command)
	assert.Equal(t, output, "[\"a&b\"]\r\n")

	command.Args[1] = `"&calc`
	_, err := host.Start(t.Context(), command)
	assert.ErrorContains(t, err, "safely")
}

func TestWindowsKillsTree(t *testing.T) {
	host := open(t, t.TempDir())
	process, _, pid := run(t, host, act(host, "orphan"))
	ends := watchProcess(t, pid)
	assert.Check(t, !ends(0))
	assert.NilError(t, process.Kill(t.Context()))
	assert.Check(t, ends(time.Minute))
}

func TestWindowsClearsAfterStarterIsGone(t *testing.T) {
	stateDir := t.TempDir()
	starter := exec.Command(os.Args[0], "act", "start", stateDir)
	output, err := starter.StdoutPipe()
	assert.NilError(t, err)
	assert.NilError(t, starter.Start())
	pid, err := bufio.NewReader(output).ReadString('\n')
	assert.NilError(t, err)
	assert.NilError(t, starter.Wait())

	ends := watchProcess(t, pid)
	assert.Check(t, !ends(0))
	assert.NilError(t, open(t, stateDir).Clear(t.Context(), "box"))
	assert.Check(t, ends(time.Minute))
}

func TestWindowsFindsGitsShell(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{`Git\cmd\git.exe`, `Git\bin\sh.exe`, `Git\bin\bash.exe`, `System32\bash.exe`} {
		assert.NilError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		assert.NilError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	host, err := local.Open(dir, []string{"Path=" + dir + `\System32;` + dir + `\Git\cmd`})
	assert.NilError(t, err)
	assert.Check(t, is.Equal(host.Info().Sh, dir+`\Git\bin\sh.exe`))
	assert.Check(t, is.Equal(host.Info().Bash, dir+`\Git\bin\bash.exe`))
}

func TestWindowsDialsNamedPipe(t *testing.T) {
	name := "cuebox-test-" + rand.Text()
	path := `\\.\pipe\` + name
	pipe, err := windows.CreateNamedPipe(windows.StringToUTF16Ptr(path), windows.PIPE_ACCESS_DUPLEX, 0, 1, 64, 64, 0, nil)
	assert.NilError(t, err)
	server := os.NewFile(uintptr(pipe), path)
	defer server.Close()
	conn, err := open(t, t.TempDir()).Dial(t.Context(), "npipe", "//./pipe/"+name)
	assert.NilError(t, err)
	defer conn.Close()
	_, err = server.WriteString("hello\n")
	assert.NilError(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	assert.NilError(t, err)
	assert.Equal(t, line, "hello\n")
}

// Windows removes no file that is open, as the ledger is for a moment whenever a process ends.
func TestClearOutlastsAnOpenLedger(t *testing.T) {
	stateDir := t.TempDir()
	host, err := local.Open(stateDir, os.Environ())
	assert.NilError(t, err)
	run(t, host, act(host, "echo"))
	ledgers, err := filepath.Glob(filepath.Join(stateDir, "processes", "*"))
	assert.NilError(t, err)
	assert.Assert(t, is.Len(ledgers, 1))
	open, err := os.Open(ledgers[0])
	assert.NilError(t, err)
	time.AfterFunc(100*time.Millisecond, func() { open.Close() })

	assert.NilError(t, host.Clear(t.Context(), "box"))
	_, err = os.Stat(ledgers[0])
	assert.ErrorIs(t, err, os.ErrNotExist)
}
