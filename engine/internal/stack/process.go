package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Processes is a stack's long-running processes on the sandbox's machine.
type Processes struct {
	supervisor *supervise.Supervisor
	machine    runners.Machine
	// stopper is nil where processes can only be killed.
	stopper runners.Stopper
	scratch string
	// unnamed stops, all at once, the processes of a sandbox whose maker noted no names.
	unnamed sync.Once

	mu      sync.Mutex
	running map[string]*process
	leases  []runners.Lock
}

// Started is a process that was just started. Confined is set if it is held to limits.
type Started struct {
	Process  runners.Process
	Confined runners.ConfinedProcess
}

// Start starts a process that is to listen on port, in place of any earlier one
// of that name. It is to write to the file that start is given, so that it can outlive cuebox.
func (ps *Processes) Start(ctx context.Context, name string, port int, start func(output *os.File) (Started, error)) error {
	if err := ps.kill(ctx, name); err != nil {
		return err
	}
	p := ps.newProcess(name)
	file, err := os.OpenFile(p.output, os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	p.port = port
	if p.started, err = start(file); err != nil {
		file.Close()
		return fmt.Errorf("start process %s: %w", name, err)
	}
	ps.mu.Lock()
	ps.running[name] = p
	ps.mu.Unlock()
	go func() { // nothing waits for this: the process of a kept sandbox outlives the stack
		defer file.Close()
		p.exit, p.lost = p.started.Process.Wait()
		close(p.ended)
	}()
	return ps.supervisor.Watch(ctx, supervise.Service{Key: supervise.ProcessKey(name), Name: name, Instance: p})
}

// Adopt takes in a process that another program started, if it did, so that its output can be read.
func (ps *Processes) Adopt(ctx context.Context, name string) {
	p := ps.newProcess(name)
	if _, err := os.Stat(p.output); err == nil {
		_ = ps.supervisor.Adopt(ctx, supervise.Service{Key: supervise.ProcessKey(name), Name: name, Instance: p})
	}
}

func (ps *Processes) newProcess(name string) *process {
	return &process{output: filepath.Join(ps.scratch, name+".out"), began: time.Now(), ended: make(chan struct{})}
}

// find returns nil unless this stack has started the process.
func (ps *Processes) find(name string) *process {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.running[name]
}

// kill ends a process that this stack started, with its descendants.
func (ps *Processes) kill(ctx context.Context, name string) error {
	ps.mu.Lock()
	p := ps.running[name]
	delete(ps.running, name)
	ps.mu.Unlock()
	if p == nil {
		return nil
	}
	ps.supervisor.Forget(supervise.ProcessKey(name))
	return p.started.Process.Kill(ctx)
}

// Stop gives a process of the sandbox, whichever program started it, grace to end before it is killed.
func (ps *Processes) Stop(ctx context.Context, sandbox, name string, grace time.Duration) error {
	ps.supervisor.Excuse(supervise.ProcessKey(name))
	if _, err := os.Stat(ps.newProcess(name).output); err != nil || ps.stopper == nil {
		return nil // It never started, or is killed with the sandbox.
	}
	err := ps.stopper.StopProcess(ctx, sandbox, name, grace)
	if errors.Is(err, runners.ErrNotFound) {
		ps.unnamed.Do(func() { err = ps.stopper.StopProcess(ctx, sandbox, "", grace) })
	}
	if err != nil && !errors.Is(err, runners.ErrNotFound) {
		return fmt.Errorf("stop process %s: %w", name, err)
	}
	if p := ps.find(name); p != nil && err == nil {
		_, _ = p.Wait(ctx, p.began) // for the last of its output
	}
	return nil
}

func (ps *Processes) isConfined(name string) bool {
	p := ps.find(name)
	return p != nil && p.started.Confined != nil
}

func (ps *Processes) dial(ctx context.Context, to plan.Endpoint) (net.Conn, error) {
	p := ps.find(to.Process)
	switch {
	case p == nil:
		return dialLoopback(ctx, ps.machine, to.Port)
	case p.started.Confined != nil:
		return p.started.Confined.Dial(ctx, uint16(p.port))
	}
	return dialLoopback(ctx, ps.machine, cmp.Or(to.Port, p.port))
}

// FreePort finds a port that nothing on the machine listens on, and keeps other sandboxes from it until the stack is closed.
func (ps *Processes) FreePort(ctx context.Context) (int, error) {
	// Below the ranges that systems hand out, so that no connection takes it meanwhile.
	const lowest, count = 20000, 10000
	for range 200 {
		port := lowest + rand.IntN(count)
		lease, err := ps.machine.Lock(ctx, LockName(plan.ClaimPort, fmt.Sprintf("%d/tcp", port)))
		if errors.Is(err, runners.ErrConflict) {
			continue
		} else if err != nil {
			return 0, err
		}
		if Answers(ctx, ps.machine, port) {
			_ = lease.Close()
			continue
		}
		ps.mu.Lock()
		ps.leases = append(ps.leases, lease)
		ps.mu.Unlock()
		return port, nil
	}
	return 0, fmt.Errorf("every port from %d to %d is taken; free one, or give the process a port", lowest, lowest+count-1)
}

func (ps *Processes) releasePorts() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, lease := range ps.leases {
		_ = lease.Close()
	}
	ps.leases = nil
}

// LockName names the machine-wide lock on something that only one sandbox can have.
func LockName(kind plan.ClaimKind, value string) string { return string(kind) + "-" + value }

// Answers reports whether something accepts connections on a loopback port of the machine.
func Answers(ctx context.Context, machine runners.Machine, port int) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := dialLoopback(ctx, machine, port)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// dialLoopback tries both families, since "localhost" may mean either to a server and to its client.
func dialLoopback(ctx context.Context, machine runners.Machine, port int) (net.Conn, error) {
	conn, err := machine.Dial(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		if conn, err := machine.Dial(ctx, "tcp", net.JoinHostPort("::1", strconv.Itoa(port))); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

// process is a [supervise.Instance].
type process struct {
	// output is the file that it writes to. Secrets are not masked in it.
	output  string
	began   time.Time
	port    int
	started Started
	// exit and lost are set when ended is closed, which for an adopted process is never.
	ended chan struct{}
	exit  int
	lost  error
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) Status(context.Context) (runners.Status, error) {
	if p.hasEnded() {
		return runners.Status{StartedAt: p.began, ExitCode: p.exit}, p.lost
	}
	return runners.Status{StartedAt: p.began, Running: true}, nil
}

func (p *process) Wait(ctx context.Context, _ time.Time) (int, error) {
	select {
	case <-p.ended:
		return p.exit, p.lost
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (p *process) Logs(ctx context.Context, follow bool, stdout, _ io.Writer) error {
	file, err := os.Open(p.output)
	if err != nil {
		return err
	}
	defer file.Close()
	for began, copied := time.Now(), int64(0); ; {
		_, gone := os.Stat(p.output) // it goes with the sandbox
		again := follow && !p.hasEnded() && gone == nil
		info, err := file.Stat()
		if err != nil {
			return err
		}
		// Only up to its present size: a process may write as fast as this reads.
		n, err := io.Copy(stdout, io.LimitReader(file, info.Size()-copied))
		copied += n
		if err != nil || !again {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(5*time.Millisecond+time.Since(began)/20, 100*time.Millisecond)):
		}
	}
}

func (*process) Exec(context.Context, runners.Exec) (int, error) { return 0, errors.ErrUnsupported }
func (*process) Address(int) (string, bool)                      { return "", false }
func (*process) OOMKills(context.Context) int                    { return 0 }

func (*process) Sockets(context.Context) (runners.Sockets, error) {
	return runners.Sockets{}, errors.ErrUnsupported
}
