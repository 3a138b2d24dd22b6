package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func measureWorkspace(ctx context.Context, l *lab, s *section) error {
	source, err := l.project("cuebox.cue", `profiles: e2e: validate: steps: test: run: "true"`)
	if err != nil {
		return err
	}
	if err := plant(source, l.files); err != nil {
		return err
	}
	// Copies pile up until all are timed: a filesystem that has just deleted many files is slow to make more.
	var copies, states []string
	cp := func(ctx context.Context) error {
		copies = append(copies, l.newPath())
		return command("cp", "-a", source, copies[len(copies)-1]).run(ctx)
	}
	inLatestState := func(kind string) contender {
		return func(ctx context.Context) (time.Duration, error) {
			return timeOperation(ctx, l.cuebox("run", "--json", source).with("CUEBOX_STATE_DIR="+states[len(states)-1]), kind)
		}
	}
	first := func(ctx context.Context) (time.Duration, error) {
		states = append(states, l.newPath())
		return inLatestState("workspace")(ctx)
	}
	rm := func(ctx context.Context) error {
		defer func() { copies = copies[1:] }()
		return command("rm", "-rf", copies[0]).run(ctx)
	}
	made, err := race(ctx, s.rounds, flushed(timed(cp)), flushed(first), flushed(inLatestState("workspace")))
	if err != nil {
		return err
	}
	removed, err := race(ctx, s.rounds, timed(rm), inLatestState("remove"))
	if err != nil {
		return err
	}
	s.columns(fmt.Sprint(l.files, " files"), "`cp -a`, `rm -rf`", "cuebox")
	s.times("First copy", made[0], made[1])
	s.times("Repeat", made[0], made[2])
	s.times("Removal", removed...)
	s.atMost("First copy: time against `cp -a`", ratio(made[1], made[0]), 1, "×")
	s.fasterBy("Repeat: speed against `cp -a`", ratio(made[0], made[2]), 5)
	s.atMost("Removal: time against `rm -rf`", ratio(removed[1], removed[0]), 0.1, "×")
	return nil
}

// plant writes files of 4 kB, twenty to a folder.
func plant(root string, files int) error {
	content := bytes.Repeat([]byte("some line\n"), 400)
	for i := range files {
		dir := filepath.Join(root, fmt.Sprint(i/1000), fmt.Sprint(i/20))
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".js")), content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// flushed keeps a contender from paying for the writes of the one before.
func flushed(c contender) contender {
	return func(ctx context.Context) (time.Duration, error) {
		if err := command("sync").run(ctx); err != nil {
			return 0, err
		}
		return c(ctx)
	}
}

// timeOperation returns how long a `cuebox run --json` says that its operation of one kind took.
func timeOperation(ctx context.Context, run program, kind string) (time.Duration, error) {
	output, err := run.output(ctx)
	if err != nil {
		return 0, err
	}
	var report struct {
		Runs []struct {
			Operations []struct {
				Kind     string `json:"kind"`
				Duration int64  `json:"duration_ms"`
			} `json:"operations"`
		} `json:"runs"`
	}
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		return 0, err
	}
	for _, run := range report.Runs {
		for _, operation := range run.Operations {
			if operation.Kind == kind {
				return time.Duration(max(operation.Duration, 1)) * time.Millisecond, nil
			}
		}
	}
	return 0, fmt.Errorf("the report has no operation of the kind %s", kind)
}
