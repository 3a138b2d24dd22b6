package memrunner

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const restartDelay = 100 * time.Millisecond

// container is guarded by its place's lock, which its methods expect to be held, supervise aside.
type container struct {
	place      *Place
	owner      string
	definition runners.Container
	args       []string
	system     *system

	status  runners.Status
	main    *Process
	stopped bool
	// exits holds the status of each run that has ended, by its start in nanoseconds.
	exits map[int64]int
	log   []chunk
	// published holds the ports of this run, and reported those at the latest Status.
	published, reported []runners.Port
}

type chunk struct {
	text   string
	stderr bool
}

func newContainer(p *Place, owner string, definition runners.Container) (*container, error) {
	from, err := p.image(definition.Image)
	if err != nil {
		return nil, err
	}
	c := &container{place: p, owner: owner, definition: definition, exits: map[int64]int{}}
	c.system = &system{owner: owner, mounts: []mount{{files: files{}}}}
	c.args = slices.Concat(definition.Entrypoint, definition.Command)
	if len(c.args) == 0 {
		c.args = from.command
	}
	for _, wanted := range definition.Mounts {
		mounted := mount{target: wanted.Target, files: files{}}
		if wanted.Type == runners.MountBind {
			if _, err := os.Stat(wanted.Source); err != nil && !wanted.CreateSource {
				return nil, err
			}
			mounted.source, mounted.files = wanted.Source, nil
		} else if volume := p.shared[sharedKey{runners.KindVolume, wanted.Source}]; volume != nil {
			mounted.files = volume.files
		}
		c.system.mounts = append(c.system.mounts, mounted)
	}
	return c, nil
}

func (p *Place) container(name string) (*container, error) {
	if c := p.containers[name]; c != nil {
		return c, nil
	}
	return nil, fmt.Errorf("container %s: %w", name, runners.ErrNotFound)
}

// publisher returns the container that has a host port, and the port that it leads to.
func (p *Place) publisher(hostPort int) (*container, int) {
	for _, c := range p.containers {
		for _, port := range c.published {
			if port.Host == hostPort {
				return c, port.Container
			}
		}
	}
	return nil, 0
}

// dialThroughProxy is like an engine's proxy, which accepts a connection and drops it if nothing listens.
func (c *container) dialThroughProxy(port int) net.Conn {
	if conn, err := c.system.dial(port, false); err == nil {
		return conn
	}
	near, far := net.Pipe()
	far.Close()
	return near
}

func (c *container) start() error {
	if c.status.Running {
		return nil
	}
	if c.place.program(c.args[0]) == nil {
		return fmt.Errorf("%s: %w", c.args[0], runners.ErrNoProgram)
	}
	for _, port := range c.definition.Networking.Ports {
		if holder, _ := c.place.publisher(port.Host); holder != nil || c.place.host.listener(port.Host, true) != nil {
			return fmt.Errorf("port %d: %w", port.Host, runners.ErrConflict)
		}
	}
	c.stopped, c.status.Restarts = false, 0
	c.begin()
	return nil
}

// begin begins a run, with new ephemeral ports.
func (c *container) begin() {
	now := time.Now()
	if !now.After(c.status.StartedAt) { // a fake clock stands still
		now = c.status.StartedAt.Add(time.Nanosecond)
	}
	c.status = runners.Status{Running: true, Restarts: c.status.Restarts, StartedAt: now}
	c.published = slices.Clone(c.definition.Networking.Ports)
	for i := range c.published {
		c.place.lastPort++
		c.published[i].Host = cmp.Or(c.published[i].Host, c.place.lastPort)
	}
	main := newProcess(c.place.life, c.place, c.system, runners.Exec{
		Args: c.args, Env: c.definition.Env, Dir: cmp.Or(c.definition.Dir, "/"),
		Streams: runners.Streams{Stdout: logWriter{c, false}, Stderr: logWriter{c, true}},
	})
	c.main = main
	c.place.running.Go(func() { c.supervise(main) })
}

// supervise follows one run to its end, and begins the next if the policy grants one.
func (c *container) supervise(main *Process) {
	p := c.place
	exit := main.finish()
	if p.Lag > 0 {
		sleep(p.life, p.Lag)
	}
	var again bool
	p.change(func() {
		again = c.restartsAfter(exit)
		c.exits[c.status.StartedAt.UnixNano()], c.published = exit, nil
		c.status.Running, c.status.Restarting = again, again
		c.status.ExitCode, c.status.OOMKilled = exit, exit == killed && c.system.oomKills > 0
	})
	if again && sleep(p.life, restartDelay) {
		p.change(func() {
			if c.status.Restarting && c.main == main {
				c.status.Restarts++
				c.begin()
			}
		})
	}
}

func (c *container) restartsAfter(exit int) bool {
	policy, limit := c.definition.Restart, c.definition.MaxRestarts
	if c.stopped || policy == "" || policy == "no" {
		return false
	}
	return policy != "on-failure" || exit != 0 && (limit == 0 || c.status.Restarts < limit)
}

// retire rules out any restart.
func (c *container) retire() {
	c.stopped = true
	if c.status.Restarting {
		c.status.Running, c.status.Restarting = false, false
	}
}

func (c *container) remove() {
	c.retire()
	if c.main != nil {
		c.main.Exit(killed)
	}
	delete(c.place.containers, c.definition.Name)
}

func (c *container) alive() bool { return c.main != nil && c.main.ctx.Err() == nil }

type logWriter struct {
	container *container
	stderr    bool
}

func (w logWriter) Write(text []byte) (int, error) {
	w.container.place.change(func() { w.container.log = append(w.container.log, chunk{string(text), w.stderr}) })
	return len(text), nil
}
