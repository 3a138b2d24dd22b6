package memrunner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	killed    = 128 + 9
	noProgram = 127
)

// Program is a command. It returns its exit status, and must return once [Process.Sleep] reports false.
type Program func(*Process) int

// Process is what a [Program] has. The commands of one script share all but Args and the streams.
type Process struct {
	Args, Env      []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	place   *Place
	system  *system
	command []string
	ctx     context.Context
	cancel  context.CancelFunc
	// exit is set once, jobs counts the commands in the background, and trap is what a stop runs.
	exit *atomic.Pointer[int]
	jobs *sync.WaitGroup
	trap *string
}

func newProcess(parent context.Context, place *Place, in *system, exec runners.Exec) *Process {
	p := &Process{
		Args: exec.Args, Env: exec.Env, Dir: exec.Dir,
		Stdin:  cmp.Or(exec.Stdin, io.Reader(strings.NewReader(""))),
		Stdout: cmp.Or(exec.Stdout, io.Discard), Stderr: cmp.Or(exec.Stderr, io.Discard),
		place: place, system: in, command: exec.Args, exit: new(atomic.Pointer[int]), jobs: new(sync.WaitGroup), trap: new(string),
	}
	p.ctx, p.cancel = context.WithCancel(parent)
	return p
}

// finish runs the process to its end.
func (p *Process) finish() int {
	p.Exit(p.Run(p.Args...))
	p.jobs.Wait()
	return p.status()
}

func (p *Process) status() int { return *cmp.Or(p.exit.Load(), new(0)) }

func (p *Place) program(name string) Program { return p.programs[path.Base(name)] }

// Run runs another program as part of this process.
func (p *Process) Run(args ...string) int {
	var program Program
	err := p.place.until(p.ctx, func() bool {
		program = p.place.program(args[0])
		return !p.place.frozen[p.system.owner]
	})
	if err != nil {
		return killed
	}
	if program == nil {
		fmt.Fprintf(p.Stderr, "%s: not found\n", args[0])
		return noProgram
	}
	child := *p
	child.Args = args
	return program(&child)
}

// Exit ends the process with a status, unless it has ended already.
func (p *Process) Exit(status int) {
	if p.ctx.Err() != nil { // its container has gone
		status = killed
	}
	p.exit.CompareAndSwap(nil, &status)
	p.cancel()
}

// Sleep reports whether the process is still alive afterwards.
func (p *Process) Sleep(d time.Duration) bool { return sleep(p.ctx, d) }

// Getenv returns a variable's last value.
func (p *Process) Getenv(name string) string {
	for _, pair := range slices.Backward(p.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Listen serves "PORT", "127.0.0.1:PORT" or the path of a Unix socket, until stop is called or the process ends.
func (p *Process) Listen(address string, serve func(net.Conn)) (stop func()) {
	text, onLoopback := strings.CutPrefix(address, loopback+":")
	port, _ := strconv.Atoi(text)
	l := &listener{p, port, onLoopback, serve}
	p.place.change(func() { p.system.listeners = append(p.system.listeners, l) })
	return func() {
		p.place.change(func() {
			p.system.listeners = slices.DeleteFunc(p.system.listeners, func(other *listener) bool { return other == l })
		})
	}
}

func (p *Process) accept(conn net.Conn, serve func(net.Conn)) {
	p.place.running.Go(func() {
		defer conn.Close()
		defer context.AfterFunc(p.ctx, func() { conn.Close() })()
		serve(conn)
	})
}

// CountOOMKill notes that a process of the container was killed for lack of memory. To be that one, exit with 137.
func (p *Process) CountOOMKill() { p.place.change(func() { p.system.oomKills++ }) }

func (p *Process) resolve(file string) string {
	if path.IsAbs(file) || filepath.IsAbs(file) {
		return file
	}
	return path.Join(p.Dir, file)
}

func (p *Process) read(file string) (content string, err error) {
	p.place.change(func() { content, err = p.system.read(p.resolve(file)) })
	return content, err
}

func (p *Process) write(file, content string) (err error) {
	p.place.change(func() { err = p.system.write(p.resolve(file), content) })
	return err
}

// report turns an error into an exit status.
func (p *Process) report(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintf(p.Stderr, "%s: %v\n", p.Args[0], err)
	return 1
}
