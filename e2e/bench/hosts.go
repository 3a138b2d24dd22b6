package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// clientVariable makes this program the step of the workload hosts. Its value is the server's address.
	clientVariable = "CUEBOX_BENCH_CLIENT"
	gigabyte       = 1_000_000_000
	atOnce         = 1000
)

// clientTimes is what that step measures.
type clientTimes struct{ Connection, Download, AtOnce time.Duration }

// serveBytes sends each client as many bytes as it asks for, and then waits for it to hang up.
func serveBytes(listener net.Listener) {
	block := make([]byte, 1<<20)
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			var left int
			_, err := fmt.Fscanln(conn, &left)
			for ; left > 0 && err == nil; left -= len(block) {
				_, err = conn.Write(block[:min(left, len(block))])
			}
			_, _ = io.Copy(io.Discard, conn)
		}()
	}
}

// runClient looks the name up for each connection, as most programs do.
func runClient(ctx context.Context, address string) error {
	fetch := func(size int, then func()) job {
		return func(ctx context.Context) error {
			defer then()
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			defer conn.Close()
			fmt.Fprintln(conn, size)
			for block, left := make([]byte, min(size, 1e6)), size; left > 0 && err == nil; left -= len(block) {
				_, err = io.ReadFull(conn, block)
			}
			then()
			return err
		}
	}
	many := func(ctx context.Context) error {
		var (
			open    sync.WaitGroup
			clients errgroup.Group
		)
		open.Add(atOnce)
		for range atOnce {
			clients.Go(func() error { return fetch(1, sync.OnceFunc(func() { open.Done(); open.Wait() }))(ctx) })
		}
		return clients.Wait()
	}
	one, oneErr := race(ctx, 500, timed(fetch(1, func() {})))
	others, err := race(ctx, 1, timed(fetch(gigabyte, func() {})), timed(many))
	if err := errors.Join(oneErr, err); err != nil {
		return err
	}
	times, _ := json.Marshal(clientTimes{one[0], others[0], others[1]}) // It has only numbers.
	return os.WriteFile("times.json", times, 0o644)
}

const hostsSpec = `profiles:
  open: {workspace: {strategy: none}, env: {%s: %q}, validate: {steps: {client: {run: [%q]}}}}
  held: {extends: open, constraints: {network: services, allowed_hosts: [server.test]}}
  step: {validate: {steps: {one: {run: "true"}}}}
  stack: {extends: step, provision: {compose: {services: {cache: {image: "redis:7"}}}}}
  step-held: {extends: step, constraints: {network: services, allowed_hosts: [server.test]}}
  stack-held: {extends: stack, constraints: {network: services, allowed_hosts: [server.test]}}
`

// measureHosts needs root, to give cuebox a table of names of its own.
func measureHosts(ctx context.Context, l *lab, s *section) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go serveBytes(listener)
	self, selfErr := os.Executable()
	dir, specErr := l.project("cuebox.yaml", fmt.Sprintf(hostsSpec, clientVariable, fmt.Sprint("server.test:", listener.Addr().(*net.TCPAddr).Port), self))
	names, namesErr := l.project("hosts", "127.0.0.1 localhost server.test\n")
	if err := errors.Join(selfErr, specErr, namesErr); err != nil {
		return err
	}
	var (
		direct, held clientTimes
		peak         int64
	)
	for profile, times := range map[string]*clientTimes{"open": &direct, "held": &held} {
		run := l.cuebox("run", "-p", profile, dir)
		run.args = command("unshare", "--mount", "sh", "-c", `mount --bind "$0/hosts" /etc/hosts && exec "$@"`, names).and(run.args...).args
		_, state, err := run.finish(ctx)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, "times.json"))
		if err := errors.Join(err, json.Unmarshal(data, times)); err != nil {
			return err
		}
		if profile == "held" {
			peak = peakMemory(state)
		}
	}
	s.columns("", "Open", "With `allowed_hosts`")
	s.times("A lookup, a connection and one byte", direct.Connection, held.Connection)
	s.times("A download of 1 GB", direct.Download, held.Download)
	s.times("1,000 connections at once", direct.AtOnce, held.AtOnce)
	s.atMost("Added to a connection", milliseconds(held.Connection-direct.Connection), 2, "ms")
	speed, least := 1000/held.Download.Seconds(), min(200, 500/direct.Download.Seconds())
	s.target("The download", "at least", speed, least, "MB/s", speed >= least)
	s.atMost("cuebox's memory", float64(peak)/1e6, 150, "MB")

	compare := func(what, profile string, run program) error {
		took, err := race(ctx, s.rounds, timed(run.and("-p", profile).run), timed(run.and("-p", profile+"-held").run))
		if err == nil {
			s.times("A run of "+what, took...)
			s.atMost("Added to a run of "+what, milliseconds(took[1]-took[0]), 300, "ms")
		}
		return err
	}
	err = compare("a host step", "step", l.cuebox("run", dir))
	for _, e := range l.engines {
		err = errors.Join(err, compare("one service, "+e.title, "stack", l.cueboxOn(e, "run", dir)))
	}
	return err
}
