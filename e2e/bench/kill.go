package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"
)

// maxSecondsAfterKill is how long a stack of manyServices may outlive its cuebox.
const maxSecondsAfterKill = 5

func measureKill(ctx context.Context, l *lab, s *section) error {
	_, file := independentServices(manyServices)
	dir, err := l.project("compose.yaml", file)
	if err != nil {
		return err
	}
	s.columns("", "From SIGKILL until all is gone")
	for _, e := range l.engines {
		took, err := race(ctx, s.rounds, func(ctx context.Context) (time.Duration, error) { return l.killRun(ctx, e, dir) })
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%s, %d services", e.title, manyServices)
		s.times(name, took...)
		s.atMost(name, took[0].Seconds(), maxSecondsAfterKill, "s")
	}
	return nil
}

// killRun kills cuebox in its validate step, and times the keeper.
func (l *lab) killRun(ctx context.Context, e *engine, dir string) (time.Duration, error) {
	cmd := l.cueboxOn(e, "run", dir).and("--", "sh", "-c", `echo "testing in $CUEBOX_SANDBOX_ID"; sleep 600`).prepare(ctx)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, err
	}
	id := ""
	for lines := bufio.NewScanner(stdout); id == "" && lines.Scan(); {
		_, id, _ = strings.Cut(lines.Text(), "testing in ")
	}
	killed := time.Now()
	_ = cmd.Process.Kill()
	_ = cmd.Wait() // It only tells of the kill.
	if id == "" {
		return 0, errors.New("the run ended before its step began")
	}
	err = awaitRemoval(context.WithoutCancel(ctx), e, id)
	return time.Since(killed), err
}

// awaitRemoval looks for the sandbox's network, which can go only after its containers.
func awaitRemoval(ctx context.Context, e *engine, id string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	filter := url.QueryEscape(`{"label":["cuebox.sandbox=` + id + `"]}`)
	for ; ; time.Sleep(50 * time.Millisecond) {
		var networks []struct{}
		if err := e.call(ctx, "GET "+e.networks()+"?filters="+filter, nil, &networks); err != nil || len(networks) == 0 {
			return err
		}
	}
}
