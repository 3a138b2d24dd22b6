// Package memrunner is a [runners.Runner] for tests, whose containers and processes are goroutines.
// It opens no socket and starts no process, so it works inside [testing/synctest].
//
// Commands are [Program]s: a few of busybox's, a small sh, and those that a test defines.
// Only workspaces and binds are real files.
package memrunner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Name is what --runner calls it.
const Name = "memory"

// Place is where sandboxes live. It outlasts the runners that lead to it.
type Place struct {
	// Lag is how long a container's death takes to show, and Blind hides its sockets, and puts a
	// proxy before its published ports. Set them before use.
	Lag   time.Duration
	Blind bool
	// Forwarding is how long after a container's start its published ports begin to answer.
	Forwarding time.Duration

	// life ends with the place, and running counts its goroutines.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// changed is closed and replaced whenever what follows changes.
	changed     chan struct{}
	unreachable bool
	calls       []Call
	faults      []*Fault
	programs    map[string]Program
	images      map[string]image
	containers  map[string]*container
	shared      map[sharedKey]*shared
	processes   map[*Process]string // to the sandbox's id
	frozen      map[string]bool
	bases       map[string]*base
	locks       map[string]*lock
	host        *system
	lastPort    int
}

// New returns a place whose only image is busybox, which idles.
func New() *Place {
	p := &Place{
		changed: make(chan struct{}), programs: busybox(), images: map[string]image{}, containers: map[string]*container{},
		shared: map[sharedKey]*shared{}, processes: map[*Process]string{}, frozen: map[string]bool{}, locks: map[string]*lock{},
		bases: map[string]*base{}, host: &system{mounts: []mount{{}}}, lastPort: 40000,
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.AddImage("busybox", runners.Image{}, "sleep", "inf")
	return p
}

// Close ends all that runs.
func (p *Place) Close() {
	p.end()
	p.running.Wait()
}

// Define adds a program to every image and to the host.
func (p *Place) Define(name string, program Program) {
	p.change(func() { p.programs[name] = program })
}

// SetUnreachable makes every call fail, those that wait too, while what runs goes on.
func (p *Place) SetUnreachable(unreachable bool) {
	p.change(func() { p.unreachable = unreachable })
}

// Left lists all that sandboxes have here, as in "volume NAME".
func (p *Place) Left() (left []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.containers {
		left = append(left, "container "+name)
	}
	for key := range p.shared {
		left = append(left, string(key.kind)+" "+key.name)
	}
	for name, image := range p.images {
		if image.owner != "" {
			left = append(left, "image "+name)
		}
	}
	for process := range p.processes {
		left = append(left, "process "+strings.Join(process.command, " "))
	}
	for name := range p.locks {
		left = append(left, "lock "+name)
	}
	slices.Sort(left)
	return left
}

// Call is a call to a runner or to what it returned.
type Call struct {
	// Method is the bare name, but for "Machine.Start", "Machine.Dial", "Process.Wait" and "Process.Kill".
	Method string
	// Subject is the name, address or command that it concerns.
	Subject string
}

// Calls returns all calls so far.
func (p *Place) Calls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// Effect is what a [Fault] does to its call.
type Effect string

// The effects.
const (
	// Fail returns an error in place of doing the work.
	Fail Effect = "fail"
	// LoseAnswer does the work, and then returns an error.
	LoseAnswer Effect = "lose the answer"
	// Panic panics with the error.
	Panic Effect = "panic"
	// Hang does nothing until the call's context ends.
	Hang Effect = "hang"
	// Proceed does the work, for a fault that only wants Struck to be told.
	Proceed Effect = "proceed"
)

// ErrInjected is the error of a [Fault] that names no other.
var ErrInjected = errors.New("injected fault")

// Fault strikes the calls that have its Method, and whose subject contains its Subject. Empty ones match all.
type Fault struct {
	Call
	// Nth picks one of those calls, counted from 1 since the injection. Zero strikes them all.
	Nth int
	// Effect is Fail if it is empty.
	Effect Effect
	Err    error
	// Struck, if set, is told first.
	Struck func(Call)

	seen int
}

// Inject adds a fault, and returns the function that takes it away.
func (p *Place) Inject(fault Fault) (remove func()) {
	p.change(func() { p.faults = append(p.faults, &fault) })
	return func() {
		p.change(func() { p.faults = slices.DeleteFunc(p.faults, func(f *Fault) bool { return f == &fault }) })
	}
}

// record notes a call, and returns the fault that strikes it.
func (p *Place) record(call Call) (struck *Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, call)
	for _, fault := range p.faults {
		if cmp.Or(fault.Method, call.Method) != call.Method || !strings.Contains(call.Subject, fault.Subject) {
			continue
		}
		fault.seen++
		if fault.Nth == 0 || fault.Nth == fault.seen {
			struck = cmp.Or(struck, fault)
		}
	}
	return struck
}

// call is the way of every call to its work.
func (p *Place) call(ctx context.Context, method, subject string, work func() error) error {
	fault := p.record(Call{method, subject})
	if fault != nil && fault.Struck != nil {
		fault.Struck(Call{method, subject})
	}
	if err := p.await(ctx, func() bool { return true }); err != nil {
		return err
	}
	if fault == nil || fault.Effect == Proceed {
		return work()
	}
	err := fmt.Errorf("%s %s: %w", method, subject, cmp.Or(fault.Err, ErrInjected))
	switch fault.Effect {
	case LoseAnswer:
		_ = work()
	case Panic:
		panic(err)
	case Hang:
		return p.await(ctx, func() bool { return false })
	}
	return err
}

// quick is call for work that never waits, and is done under the lock.
func (p *Place) quick(ctx context.Context, method, subject string, work func() error) error {
	return p.call(ctx, method, subject, func() (err error) {
		p.change(func() { err = work() })
		return err
	})
}

func (p *Place) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	close(p.changed)
	p.changed = make(chan struct{})
}

// await is until for a caller, who can lose the place.
func (p *Place) await(ctx context.Context, holds func() bool) error {
	var lost bool
	err := p.until(ctx, func() bool {
		lost = p.unreachable
		return lost || holds()
	})
	if err == nil && lost {
		return &runners.UnavailableError{Reason: "the " + Name + " runner is unreachable", Fix: "make it reachable"}
	}
	return err
}

// until waits for a condition, which it checks under the lock.
func (p *Place) until(ctx context.Context, holds func() bool) error {
	for ctx.Err() == nil && p.life.Err() == nil {
		p.mu.Lock()
		done, changed := holds(), p.changed
		p.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-p.life.Done():
		}
	}
	return cmp.Or(ctx.Err(), p.life.Err())
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
