package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptCommands are what scripts can do besides testscript's own commands.
type scriptCommands struct {
	fixture *fixture
	started map[string]*process
}

func (c *scriptCommands) table() map[string]func(*testscript.TestScript, bool, []string) {
	command := func(usage string, least int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, negated bool, args []string) {
			if negated || len(args) < least {
				ts.Fatalf("usage: %s", usage)
			}
			run(ts, args)
		}
	}
	return map[string]func(*testscript.TestScript, bool, []string){
		"status":  command("status N PROGRAM [ARG...]", 2, expectStatus),
		"json":    command("json FILE PATH [REGEXP]", 2, checkJSON),
		"capture": command("capture VARIABLE [FILE [REGEXP]]", 1, capture),
		"copydir": command("copydir FROM TO", 2, func(ts *testscript.TestScript, a []string) {
			ts.Check(os.CopyFS(ts.MkAbs(a[1]), os.DirFS(ts.MkAbs(a[0]))))
		}),
		"expand":   command("expand FILE...", 1, expandFiles),
		"freeport": command("freeport VARIABLE", 1, func(ts *testscript.TestScript, a []string) { ts.Setenv(a[0], freePort(c.fixture.t)) }),
		"start":    command("start NAME PROGRAM [ARG...]", 2, c.start),
		"await":    command("await [-count=N] NAME|FILE [REGEXP]", 1, c.await),
		"signal":   command("signal NAME INT|TERM|HUP|KILL", 2, c.signal),
		"finish":   command("finish NAME STATUS", 2, c.finish),
		"retry": command("retry PROGRAM [ARG...]", 1, func(ts *testscript.TestScript, a []string) {
			ts.Check(retry(func() error { return ts.Exec(a[0], a[1:]...) }))
		}),
		"unprivileged": command("unprivileged", 0, func(*testscript.TestScript, []string) { c.fixture.dropRoot() }),
		"clean":        command("clean", 0, c.clean),
	}
}

func expectStatus(ts *testscript.TestScript, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, not %s", status, args[0])
	}
}

func checkJSON(ts *testscript.TestScript, args []string) {
	value, err := jsonAt(ts.ReadFile(args[0]), args[1])
	ts.Check(err)
	if len(args) > 2 && !regexp.MustCompile(`^(?s:`+args[2]+`)$`).MatchString(value) {
		ts.Fatalf("%s is %s, which does not match %#q", args[1], value, args[2])
	}
}

// jsonAt returns the value at a dotted path: a string as it is, and anything else as
// JSON. In a list, an element is an index, KEY=VALUE for the first such object, or # for the length.
func jsonAt(document, path string) (string, error) {
	value := json.RawMessage(document)
	for key := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if json.Unmarshal(value, &list) == nil {
			value = element(list, key)
		} else if err := json.Unmarshal(value, &object); err != nil {
			return "", fmt.Errorf("%s: before %q: %w", path, key, err)
		} else {
			value = object[key]
		}
		if value == nil {
			return "", fmt.Errorf("%s: there is no %q", path, key)
		}
	}
	text := string(value)
	_ = json.Unmarshal(value, &text)
	return text, nil
}

func element(list []json.RawMessage, key string) json.RawMessage {
	if key == "#" {
		return json.RawMessage(strconv.Itoa(len(list)))
	}
	i, err := strconv.Atoi(key)
	if field, want, ok := strings.Cut(key, "="); ok {
		err, i = nil, slices.IndexFunc(list, func(item json.RawMessage) bool {
			got, err := jsonAt(string(item), field)
			return err == nil && got == want
		})
	}
	if err != nil || i < 0 || i >= len(list) {
		return nil
	}
	return list[i]
}

func capture(ts *testscript.TestScript, args []string) {
	args = append(args, "", "")
	text := ts.ReadFile(cmp.Or(args[1], "stdout"))
	if args[2] != "" {
		match := regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(text)
		if match == nil {
			ts.Fatalf("no match for %#q", args[2])
		}
		text = match[len(match)-1]
	}
	ts.Setenv(args[0], strings.TrimSpace(text))
}

func expandFiles(ts *testscript.TestScript, files []string) {
	for _, file := range files {
		text := regexp.MustCompile(`@[A-Z][A-Z0-9_]*@`).ReplaceAllStringFunc(ts.ReadFile(file), func(name string) string {
			return ts.Getenv(strings.Trim(name, "@"))
		})
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o644))
	}
}

func (c *scriptCommands) start(ts *testscript.TestScript, args []string) {
	// testscript gives its environment to programs only.
	environ := c.fixture.path("environ")
	ts.Check(ts.Exec("/bin/sh", "-c", `/usr/bin/env -0 >"$0"`, environ))
	cmd := c.fixture.command(args[1], args[2:]...)
	cmd.Dir, cmd.Env = ts.MkAbs("."), strings.Split(strings.TrimSuffix(ts.ReadFile(environ), "\x00"), "\x00")
	c.started[args[0]] = c.fixture.launch(cmd)
}

func (c *scriptCommands) named(ts *testscript.TestScript, name string) *process {
	if c.started[name] == nil {
		ts.Fatalf("nothing was started as %q", name)
	}
	return c.started[name]
}

func (c *scriptCommands) await(ts *testscript.TestScript, args []string) {
	count := 1
	if _, err := fmt.Sscanf(args[0], "-count=%d", &count); err == nil {
		args = args[1:]
	}
	name, pattern := args[0], append(args, "")[1]
	if p := c.started[name]; p != nil {
		p.awaitNth(count, pattern)
		show(ts, p)
		return
	}
	ts.Check(retry(func() error {
		content, err := os.ReadFile(ts.MkAbs(name))
		if err == nil && len(regexp.MustCompile("(?m)"+pattern).FindAll(content, count)) < count {
			return fmt.Errorf("%s lacks %#q:\n%s", name, pattern, content)
		}
		return err
	}))
}

func (c *scriptCommands) signal(ts *testscript.TestScript, args []string) {
	signal, ok := map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "KILL": syscall.SIGKILL}[args[1]]
	if !ok {
		ts.Fatalf("unknown signal %q", args[1])
	}
	c.named(ts, args[0]).signal(signal)
}

func (c *scriptCommands) finish(ts *testscript.TestScript, args []string) {
	p := c.named(ts, args[0])
	status := p.wait()
	show(ts, p)
	if strconv.Itoa(status) != args[1] {
		ts.Fatalf("exit status %d, not %s", status, args[1])
	}
}

// show makes a process's output so far the script's stdout and stderr.
func show(ts *testscript.TestScript, p *process) {
	_, _ = io.WriteString(ts.Stdout(), p.stdout())
	_, _ = io.WriteString(ts.Stderr(), p.stderr())
}

func (c *scriptCommands) clean(ts *testscript.TestScript, _ []string) {
	if left := c.fixture.leftovers(); len(left) > 0 {
		ts.Fatalf("%d things are still there, such as %s", len(left), left[0].what)
	}
}
