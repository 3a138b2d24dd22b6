package memrunner

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

type instance struct {
	place *Place
	name  string
}

// call is [Place.call] for work on the container, which must exist.
func (i instance) call(ctx context.Context, method, detail string, work func(*container) error) error {
	return i.place.call(ctx, method, strings.TrimSpace(i.name+" "+detail), func() error {
		i.place.mu.Lock()
		c, err := i.place.container(i.name)
		i.place.mu.Unlock()
		if err != nil {
			return err
		}
		return work(c)
	})
}

func (i instance) quick(ctx context.Context, method string, work func(*container) error) error {
	return i.call(ctx, method, "", func(c *container) (err error) {
		i.place.change(func() { err = work(c) })
		return err
	})
}

func (i instance) Status(ctx context.Context) (runners.Status, error) {
	var status runners.Status
	err := i.quick(ctx, "Status", func(c *container) error {
		status, c.reported = c.status, c.published
		status.Lags, status.Forwarded = i.place.Lag > 0, i.place.Forwarding > 0
		return nil
	})
	if err != nil {
		return runners.Status{}, err
	}
	return status, nil
}

func (i instance) Wait(ctx context.Context, startedAt time.Time) (int, error) {
	var exit int
	err := i.call(ctx, "Wait", "", func(c *container) error {
		return i.place.await(ctx, func() (ended bool) {
			exit, ended = c.exits[cmp.Or(startedAt, c.status.StartedAt).UnixNano()]
			return ended
		})
	})
	if err != nil {
		return 0, err
	}
	return exit, nil
}

// Stop runs the main process's trap. Like any first process, one without a trap ignores the signal.
func (i instance) Stop(ctx context.Context, grace time.Duration) error {
	return i.call(ctx, "Stop", "", func(c *container) error {
		var main *Process
		var trap string
		i.place.change(func() {
			c.retire()
			if c.alive() {
				main, trap = c.main, *c.main.trap
			}
		})
		if main != nil {
			if grace > 0 {
				interpret(main, trap)
				sleep(main.ctx, grace)
			}
			main.Exit(killed)
		}
		return i.place.await(ctx, func() bool { return !c.status.Running })
	})
}

func (i instance) Exec(ctx context.Context, exec runners.Exec) (int, error) {
	var exit int
	err := i.call(ctx, "Exec", strings.Join(exec.Args, " "), func(c *container) error {
		var process *Process
		i.place.change(func() {
			if c.alive() && !i.place.frozen[c.owner] {
				exec.Env, exec.Dir = slices.Concat(c.main.Env, exec.Env), cmp.Or(exec.Dir, c.main.Dir)
				process = newProcess(c.main.ctx, i.place, c.system, exec)
			}
		})
		if process == nil {
			return runners.ErrNotRunning
		}
		defer context.AfterFunc(ctx, func() { process.Exit(killed) })()
		exit = process.finish()
		return i.place.await(ctx, func() bool { return true })
	})
	if err != nil {
		return 0, err
	}
	return exit, nil
}

func (i instance) Logs(ctx context.Context, follow bool, stdout, stderr io.Writer) error {
	streams := map[bool]io.Writer{false: cmp.Or(stdout, io.Discard), true: cmp.Or(stderr, io.Discard)}
	return i.call(ctx, "Logs", "", func(c *container) error {
		for written, last := 0, false; !last; {
			var fresh []chunk
			err := i.place.await(ctx, func() bool {
				fresh, last = c.log[written:], !follow || !c.status.Running || c.status.Restarting
				return last || len(fresh) > 0
			})
			if err != nil {
				return err
			}
			for _, chunk := range fresh {
				if _, err := io.WriteString(streams[chunk.stderr], chunk.text); err != nil {
					return err
				}
			}
			written += len(fresh)
		}
		return nil
	})
}

func (i instance) Unpack(ctx context.Context, archive io.Reader) error {
	packed, err := io.ReadAll(archive)
	if err != nil {
		return err
	}
	return i.quick(ctx, "Unpack", func(c *container) error { return c.system.unpack(bytes.NewReader(packed)) })
}

// Read sees no file of a bind.
func (i instance) Read(ctx context.Context, file string, visit runners.Visit) error {
	found := files{}
	err := i.quick(ctx, "Read", func(c *container) error {
		for _, m := range c.system.mounts {
			for name, content := range m.files {
				if strings.HasPrefix(m.target+name+"/", strings.TrimSuffix(file, "/")+"/") {
					found[m.target+name] = content
				}
			}
		}
		if len(found) == 0 {
			return runners.ErrNotFound
		}
		return nil
	})
	for name, content := range found {
		if err == nil {
			err = visit(&tar.Header{Typeflag: tar.TypeReg, Name: name[1:], Mode: 0o644, Size: int64(len(content))}, strings.NewReader(content))
		}
	}
	return err
}

func (i instance) Address(port int) (string, bool) {
	i.place.mu.Lock()
	defer i.place.mu.Unlock()
	for _, published := range cmp.Or(i.place.containers[i.name], &container{}).reported {
		if published.Container == port && published.Protocol == "tcp" {
			return net.JoinHostPort(loopback, strconv.Itoa(published.Host)), true
		}
	}
	return "", false
}

func (i instance) Dial(ctx context.Context, port int) (conn net.Conn, err error) {
	err = i.quick(ctx, "Dial", func(c *container) (err error) {
		published := slices.ContainsFunc(c.published, func(p runners.Port) bool { return p.Container == port })
		if published && time.Since(c.status.StartedAt) < i.place.Forwarding {
			return errors.New("connection refused")
		}
		if i.place.Blind && published {
			conn = c.dialThroughProxy(port)
			return nil
		}
		conn, err = c.system.dial(port, false)
		return err
	})
	return connected(conn, err)
}

func (i instance) Sockets(ctx context.Context) (runners.Sockets, error) {
	if i.place.Blind {
		return runners.Sockets{}, errors.ErrUnsupported
	}
	var seen runners.Sockets
	err := i.quick(ctx, "Sockets", func(c *container) error {
		seen = c.system.sockets()
		return nil
	})
	if err != nil {
		return runners.Sockets{}, err
	}
	return seen, nil
}

func (i instance) OOMKills(ctx context.Context) int {
	var kills int
	err := i.quick(ctx, "OOMKills", func(c *container) error {
		kills = c.system.oomKills
		return nil
	})
	if err != nil {
		return 0
	}
	return kills
}
