package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
)

const loopback = "127.0.0.1"

// ports makes the pods' published ports answer on this machine. The program that creates a sandbox forwards
// them itself, so that nothing outlives it. For a sandbox that is kept, a process of its own takes over.
type ports struct {
	*carry.Ports
	tunnels  *tunnels
	life     context.Context
	options  Options
	endpoint string
	identity runners.Identity
	machine  runners.Machine
	// creating is set while this program makes containers, and so will remove or keep the sandbox.
	creating atomic.Bool

	mu sync.Mutex
	// stop ends the forwarder in this program, if there is one.
	stop func()
	// picked maps the ports that were taken from ranges to their containers.
	picked map[int]string
}

func newPorts(life context.Context, options Options, c *cluster, ps *pods, identity runners.Identity, machine runners.Machine) *ports {
	p := &ports{tunnels: newTunnels(ps, identity.Scratch), life: life, options: options, endpoint: c.endpoint(), identity: identity, machine: machine, picked: map[int]string{}}
	p.Ports = carry.NewPorts(identity.Scratch, p.startForwarder)
	return p
}

// declare notes the TCP ports of a new container.
func (p *ports) declare(ctx context.Context, c runners.Container) error {
	carried := slices.DeleteFunc(slices.Clone(c.Networking.Ports), func(port runners.Port) bool { return port.Protocol != "tcp" })
	if len(carried) == 0 {
		return nil
	}
	for i, port := range carried {
		if port.Host == 0 && port.Among.First != 0 {
			if carried[i].Host = p.pick(ctx, c.Name, port, carried); carried[i].Host == 0 {
				return &runners.Failure{
					Message: fmt.Sprintf("every port from %d to %d is taken", port.Among.First, port.Among.Last),
					Fix:     `Free one, widen the range, or set provision.compose.ports to "ephemeral".`,
				}
			}
		}
	}
	p.creating.Store(true)
	return p.Declare(ctx, c.Name, carried)
}

// pick returns the first free port of a range, or zero.
func (p *ports) pick(ctx context.Context, container string, port runners.Port, own []runners.Port) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for number := port.Among.First; number <= port.Among.Last; number++ {
		if owner := p.picked[number]; owner != "" && owner != container || slices.ContainsFunc(own, func(other runners.Port) bool { return other.Host == number }) {
			continue
		}
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(port.HostIP, strconv.Itoa(number))); err == nil {
			listener.Close()
			p.picked[number] = container
			return number
		}
	}
	return 0
}

func (p *ports) startForwarder(ctx context.Context) (string, error) {
	if !p.creating.Load() && len(p.options.Forwarder) > 0 {
		return p.startProcess(ctx)
	}
	forwarder, err := carry.NewForwarderOn(ctx, p.identity.Scratch, p.tunnels)
	if err != nil {
		return "", err
	}
	lasting, cancel := context.WithCancel(p.life)
	var serving sync.WaitGroup
	serving.Go(func() { forwarder.Serve(lasting) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop = func() {
		cancel()
		serving.Wait()
	}
	return forwarder.Address(), nil
}

// stopForwarder ends the one in this program.
func (p *ports) stopForwarder() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop != nil {
		p.stop()
	}
	p.stop = nil
}

// handOver lets the ports outlast this program, under the same numbers.
func (p *ports) handOver(ctx context.Context) error {
	if len(p.options.Forwarder) == 0 {
		return nil
	}
	p.creating.Store(false)
	p.stopForwarder()
	return p.Restore(ctx)
}

// task is the last argument of [Options.Forwarder].
type task struct {
	Cluster, Sandbox, Scratch string
}

// IsTask reports whether the last argument of a command is one for [Forward].
func IsTask(argument string) bool {
	var t task
	return json.Unmarshal([]byte(argument), &t) == nil && t.Cluster != ""
}

// startProcess makes it one of the sandbox's, so that it ends with them. Without a name it would be stopped with the steps.
func (p *ports) startProcess(ctx context.Context) (address string, err error) {
	encoded, _ := json.Marshal(task{p.endpoint, p.identity.ID, p.identity.Scratch}) // It has only strings.
	output, out := io.Pipe()
	defer output.Close()
	defer context.AfterFunc(ctx, func() { out.CloseWithError(context.Cause(ctx)) })()
	var complaints strings.Builder
	process, err := p.machine.Start(ctx, runners.Command{
		Sandbox: p.identity.ID, Name: "cuebox.forwarder", Args: append(slices.Clip(p.options.Forwarder), string(encoded)),
		Dir: p.options.StateDir, Env: p.options.Environ, Streams: runners.Streams{Stdout: out, Stderr: &complaints},
	})
	if err != nil {
		return "", err
	}
	go func() {
		exit, err := process.Wait()
		out.CloseWithError(errors.Join(fmt.Errorf("the forwarder exited with status %d: %s", exit, strings.TrimSpace(complaints.String())), err))
	}()
	_, err = fmt.Fscanln(output, &address)
	return address, err
}

// Forward is the work of [Options.Forwarder]. It writes an address to out, and forwards a sandbox's ports until that is removed.
func Forward(ctx context.Context, environ []string, argument string, out io.Writer) error {
	var t task
	if err := json.Unmarshal([]byte(argument), &t); err != nil {
		return fmt.Errorf("read the task: %w", err)
	}
	c, err := openCluster(ctx, Options{Environ: environ}, runners.Locator{Endpoint: t.Cluster})
	if err != nil {
		return err
	}
	forwarder, err := carry.NewForwarderOn(ctx, t.Scratch, newTunnels(newPods(ctx, c.client, t.Sandbox), t.Scratch))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, forwarder.Address())
	forwarder.Serve(ctx)
	return err
}
