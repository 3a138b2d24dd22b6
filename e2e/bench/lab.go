package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// lab is what all workloads share: the binary, the engines, and a folder that is removed at the end.
type lab struct {
	options
	engines    []*engine
	repository string
	scratch    string
}

func openLab(ctx context.Context, o options) (*lab, error) {
	l := &lab{options: o}
	for _, name := range o.engines {
		e, err := findEngine(ctx, name)
		if err != nil {
			return nil, err
		}
		l.engines = append(l.engines, e)
	}
	var err error
	if l.repository, err = command("go", "list", "-m", "-f", "{{.Dir}}").output(ctx); err != nil {
		return nil, err
	}
	if l.scratch, err = os.MkdirTemp("", "cuebox-bench"); err != nil {
		return nil, err
	}
	if l.binary != "" {
		l.binary, err = filepath.Abs(l.binary)
	} else {
		l.binary = filepath.Join(l.scratch, "cuebox")
		err = command("go", "build", "-o", l.binary, "./cmd/cuebox").in(l.repository).run(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) close() error { return os.RemoveAll(l.scratch) }

// newPath returns a place in the scratch folder where nothing is yet.
func (l *lab) newPath() string { return filepath.Join(l.scratch, newName()) }

// newName returns a name that nothing on a shared engine has. It is short enough for a network interface.
func newName() string { return "bench" + strings.ToLower(rand.Text()[:8]) }

// project makes a folder that holds one file.
func (l *lab) project(file, content string) (string, error) {
	dir := l.newPath()
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644)
}

func (l *lab) example(name string) string {
	return filepath.Join(l.repository, "e2e", "examples", name)
}

func (l *lab) cuebox(args ...string) program {
	return command(l.binary, args...).with("CUEBOX_STATE_DIR=" + filepath.Join(l.scratch, "state"))
}

// cueboxOn returns `cuebox VERB` for one engine.
func (l *lab) cueboxOn(e *engine, verb, dir string) program {
	return l.cuebox(verb, "--runner", e.Kind, dir).with(e.Env()...)
}

// program is a command line with its folder, and the variables that it gets beside ours.
type program struct {
	args, env []string
	dir       string
}

func command(name string, args ...string) program { return program{args: []string{name}}.and(args...) }

func (p program) and(args ...string) program { p.args = slices.Concat(p.args, args); return p }
func (p program) with(env ...string) program { p.env = slices.Concat(p.env, env); return p }
func (p program) in(dir string) program      { p.dir = dir; return p }

// prepare returns a command that is interrupted when ctx ends, and has time to clean up.
func (p program) prepare(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.args[0], p.args[1:]...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), p.env...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 2*time.Minute
	return cmd
}

// finish runs the program, which must succeed.
func (p program) finish(ctx context.Context) (string, *os.ProcessState, error) {
	var stdout, stderr bytes.Buffer
	cmd := p.prepare(ctx)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		said := stdout.String() + stderr.String()
		return "", nil, fmt.Errorf("%s: %w\n%s", strings.Join(p.args, " "), err, said[max(0, len(said)-2000):])
	}
	return strings.TrimSpace(stdout.String()), cmd.ProcessState, nil
}

func (p program) output(ctx context.Context) (string, error) {
	stdout, _, err := p.finish(ctx)
	return stdout, err
}

func (p program) run(ctx context.Context) error {
	_, err := p.output(ctx)
	return err
}
