package confine

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

var locked = runners.Confinement{ListedOnly: true, Network: runners.NetworkNone}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	assert.NilError(t, os.WriteFile(b.workspace+"/plain", []byte("exit 7"), 0o755))
	for want, args := range map[int][]string{
		0:   {"sh", "-c", "kill -TERM 1 2>/dev/null; test $0 = $(printf '\\377')", "\xff"},
		7:   {"./plain"},
		125: {"sh", "-c", "exit 125"},
		126: {"/etc/passwd"},
		127: {"no-such-program"},
		143: {"sh", "-c", "kill $$"},
	} {
		command := b.command("", runners.Streams{})
		command.Args = args
		p, err := b.StartConfined(t.Context(), command, b.complete(locked))
		assert.NilError(t, err)
		assert.Check(t, b.wait(p) == want, "%q: exit %d", args, b.wait(p))
	}
}

func TestStreamsAndEnvironment(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	var stdout strings.Builder
	stderr, err := os.Create(b.root + "/log")
	assert.NilError(t, err)
	defer stderr.Close()
	streams := runners.Streams{Stdin: strings.NewReader("in "), Stdout: &stdout, Stderr: stderr}
	assert.Equal(t, b.wait(b.begin(locked, `cat; echo $(env | cut -d= -f1 | sort); echo err >/dev/stderr`, streams)), 0)
	assert.Equal(t, stdout.String(), "in PATH PWD ROOT SELF TMPDIR\n")
	logged, err := os.ReadFile(stderr.Name())
	assert.NilError(t, err)
	assert.Equal(t, string(logged), "err\n")
}

func TestTerminal(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	screen, stdout := io.Pipe()
	p := b.begin(locked, `echo $(tty) $(stty size </dev/tty); exec sleep 120`, runners.Streams{
		Stdin: keys, Stdout: stdout, Terminal: &runners.Terminal{Size: runners.WindowSize{Rows: 24, Columns: 80}},
	})
	line, err := bufio.NewReader(screen).ReadString('\n')
	screen.Close()
	assert.NilError(t, err)
	assert.Equal(t, line, "/dev/console 24 80\r\n")
	_, err = keyboard.Write([]byte{'C' & 0x1f})
	assert.NilError(t, err)
	assert.Equal(t, b.wait(p), 130)
}

func TestKillAndClearLeaveNothing(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"kill", "clear", "clear after exit"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			script := `setsid sh -c 'sleep 0.1; echo alive; exec sleep 120' & `
			if how != "clear after exit" {
				script += "sleep 120"
			}
			output, stdout, err := os.Pipe()
			assert.NilError(t, err)
			defer output.Close()
			p := b.begin(runners.Confinement{Pids: 20}, script, runners.Streams{Stdout: stdout})
			stdout.Close()
			assert.NilError(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
			line, _ := bufio.NewReader(output).ReadString('\n')
			assert.Equal(t, line, "alive\n")
			cgroups := findCgroups()
			assert.Equal(t, len(cgroups.of(b.sandbox)) > 0, cgroups.enforcement(pids).Enforced())

			want := 137
			if how == "clear after exit" {
				want = b.wait(p)
				assert.Equal(t, want, 0)
			}
			if how == "kill" {
				assert.NilError(t, p.Kill(t.Context()))
			} else {
				assert.NilError(t, b.Clear(t.Context(), b.sandbox))
			}
			assert.Equal(t, b.wait(p), want)
			_, err = io.ReadAll(output) // It ends once no process holds the pipe.
			assert.NilError(t, err)
			assert.Equal(t, len(cgroups.of(b.sandbox)), 0)
		})
	}
}

func TestAFailureToSetUpIsAnError(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	twice := []runners.Forward{{Port: 80}, {Port: 80}}
	for want, limits := range map[string]runners.Confinement{
		"an allowed path cannot be used": {Write: []string{b.root + "/missing"}, Pids: 9},
		"is not absolute":                {Read: []string{"data"}},
		"cannot start in":                {ListedOnly: true},
		"forward port 80":                {Network: runners.NetworkPrivate, Forwards: twice},
		"only into a private network":    {Forwards: twice},
		"unknown network":                {Network: "services"},
	} {
		_, err := b.StartConfined(t.Context(), b.command("echo >ran", runners.Streams{}), limits)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, len(findCgroups().of(b.sandbox)), 0)

	broken := Wrap(b.Host, []string{"/bin/false"}).(runners.Confiner)
	_, err := broken.StartConfined(t.Context(), b.command("echo >ran", runners.Streams{}), runners.Confinement{})
	assert.ErrorContains(t, err, "did not answer")
	assert.ErrorContains(t, checkSupport(broken.Confines(t.Context()), runners.Confinement{}), "did not answer")
	_, err = os.Stat(b.workspace + "/ran")
	assert.ErrorIs(t, err, os.ErrNotExist)
}
