package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

const (
	// socketsPause keeps those who wait for a port from keeping the node busy.
	socketsPause = 25 * time.Millisecond
	// restartCheck is how often a service that waits for its restart sees whether it has been stopped.
	restartCheck = 100 * time.Millisecond
	killTimeout  = 15 * time.Second
)

// instance is the service in whichever pod has its name.
type instance struct {
	sandbox *sandbox
	name    string

	mu sync.Mutex
	// last is the latest state, and nextRead when its sockets may be read again.
	last     state
	nextRead time.Time
}

// state is what the function of that name in service.sh prints.
type state struct {
	runners.Status
	run int
}

func parseState(line string) (s state, err error) {
	var (
		phase, began string
		oom          int
	)
	_, err = fmt.Sscan(line, &phase, &s.run, &began, &s.Restarts, &s.ExitCode, &oom)
	seconds, parseErr := time.ParseDuration(began + "s")
	if err := cmp.Or(err, parseErr); err != nil {
		return s, fmt.Errorf("read the state %q: %w", line, err)
	}
	s.Running, s.Restarting, s.OOMKilled = phase == "running" || phase == "restarting", phase == "restarting", oom == 1
	if s.run > 0 { // Some builds of BusyBox tell only whole seconds, and no two runs may have one time.
		s.StartedAt = time.Unix(0, int64(seconds)+int64(s.run))
	}
	return s, nil
}

// pod returns it once it is ready for commands.
func (i *instance) pod(ctx context.Context) (*pod, error) {
	p, err := i.sandbox.pods.find(ctx, i.name)
	if err != nil {
		return nil, err
	}
	return p, i.sandbox.awaitSetup(ctx, p)
}

// query runs commands, and then reads the state. The pod is nil unless it is up.
func (i *instance) query(ctx context.Context, commands string) (*pod, state, error) {
	p, err := i.sandbox.pods.find(ctx, i.name)
	if err != nil {
		return nil, state{}, err
	}
	if _, up := p.address(); !up && p.alive.Err() == nil {
		return nil, state{}, nil
	}
	line, err := p.shell.tell(ctx, commands+"\nstate")
	i.mu.Lock()
	defer i.mu.Unlock()
	if errors.Is(err, errOutOfMemory) {
		return nil, state{Status: runners.Status{ExitCode: killed, OOMKilled: true, Restarts: i.last.Restarts, StartedAt: i.last.StartedAt}}, nil
	} else if err != nil {
		return nil, state{}, err
	}
	i.last, err = parseState(line)
	return p, i.last, err
}

func (i *instance) Status(ctx context.Context) (runners.Status, error) {
	_, now, err := i.query(ctx, "")
	return now.Status, err
}

func (i *instance) Wait(ctx context.Context, startedAt time.Time) (int, error) {
	for {
		p, err := i.sandbox.pods.find(ctx, i.name)
		if err != nil {
			return 0, err
		}
		woken := p.shell.wakeUp()
		up, now, err := i.query(ctx, "notify")
		switch {
		case err != nil || up == nil:
			return now.ExitCode, err
		case !now.Running || now.Restarting || !startedAt.IsZero() && now.StartedAt.After(startedAt):
			// A pod that is being taken away passes the signal on, if its helper is slow to tell.
			if err := i.sandbox.pods.verify(ctx, p); !errors.Is(err, errOutOfMemory) {
				return now.ExitCode, err
			}
			return killed, nil
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

func (i *instance) Stop(ctx context.Context, grace time.Duration) error {
	p, err := i.sandbox.pods.find(ctx, i.name)
	if err != nil {
		return err
	}
	commands, graceOver := `stop "$signal"; notify`, time.After(grace)
	if grace == 0 {
		commands, graceOver = "stop KILL; notify", nil
	}
	for {
		woken := p.shell.wakeUp()
		up, now, err := i.query(ctx, commands)
		if err != nil || up == nil {
			return err
		} else if !now.Running {
			return i.sandbox.ports.Close(ctx, i.name)
		}
		if commands = "notify"; now.Restarting {
			_ = sleep(ctx, restartCheck) // no run is there whose end would be told
		}
		select {
		case <-woken:
		case <-graceOver:
			commands = "stop KILL; notify"
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (i *instance) Exec(ctx context.Context, exec runners.Exec) (int, error) {
	if exec.Privileged {
		return 0, fmt.Errorf("a command in a pod cannot be privileged: %w", errors.ErrUnsupported)
	} else if i.sandbox.frozen.Load() {
		return 0, fmt.Errorf("container %s is paused", i.name)
	}
	i.sandbox.anchor.hold()
	if err := i.sandbox.store.refresh(ctx); err != nil {
		return 0, err
	}
	// The command waits in a file: the API server logs the arguments of a request, and they may hold a secret.
	token := rand.Text()
	file := toolsDir + "/command." + token
	p, now, err := i.query(ctx, fmt.Sprintf("(umask 77; printf %%s %s >%s)", posix.Quote(execScript(exec, token, file)), file))
	if err != nil {
		return 0, err
	} else if !now.Running || now.Restarting {
		return 0, fmt.Errorf("container %s: %w", i.name, runners.ErrNotRunning)
	}
	var exit int
	if exec.Check {
		exit, err = p.runCheck(ctx, file, exec.Stdout)
	} else {
		exit, err = p.run(ctx, serviceContainer, token, []string{"sh", file}, exec.Streams)
	}
	if errors.Is(err, errOutOfMemory) {
		return killed, nil
	} else if err != nil && p.alive.Err() == nil {
		lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		// What cannot be killed now goes with the pod.
		_, _ = p.shell.tell(lasting, fmt.Sprintf(`$bb rm -f %s*; $bb sh -c %s sh CUEBOX_EXEC=%s "$($bb grep -l %[3]s /proc/[0-9]*/cmdline | $bb cut -d/ -f3 | $bb xargs $bb echo)"`,
			file, posix.Quote(engineapi.KillScript()), token))
	}
	return exit, err
}

func execScript(exec runners.Exec, token, file string) string {
	user := `"$user"`
	if exec.User != "" {
		user = posix.Quote(exec.User)
	}
	env := []string{"CUEBOX_EXEC=" + token}
	if exec.Terminal != nil {
		env = append(env, "TERM=xterm")
	}
	return fmt.Sprintf(". %s\n$bb rm %s || exit\ncd %s || exit 126\nlaunch %s %s $bb sh -c \"$enter\" run %s\n",
		settingsFile, file, posix.Quote(cmp.Or(exec.Dir, ".")), user, assignments(append(env, exec.Env...), "cuebox_added"), posix.Quote(exec.Args...))
}

func (i *instance) Unpack(ctx context.Context, archive io.Reader) error {
	p, err := i.pod(ctx)
	if err != nil {
		return err
	}
	return p.unpack(ctx, archive)
}

func (p *pod) unpack(ctx context.Context, archive io.Reader) error {
	return p.mustRun(ctx, serviceContainer, archive, nil, busybox+" tar -x --numeric-owner -C /")
}

func (i *instance) Read(ctx context.Context, file string, visit runners.Visit) error {
	p, err := i.pod(ctx)
	if err != nil {
		return err
	}
	resolved, exit, err := p.shell.ask(ctx, fmt.Sprintf("[ -e %s ] && $bb realpath %[1]s", posix.Quote(file)))
	if err != nil {
		return err
	} else if exit != 0 {
		return fmt.Errorf("%s in container %s: %w", file, i.name, runners.ErrNotFound)
	}
	name, base := cmp.Or(path.Clean(file)[1:], "."), path.Base(resolved)
	rename := func(entry string) string { return path.Join(name, strings.TrimPrefix(path.Clean("/"+entry), "/"+base)) }
	return posix.ReadArchive(func(archive io.Writer) error {
		return p.mustRun(ctx, serviceContainer, nil, archive, busybox+` tar -c -C "$1" "./$2"`, path.Dir(resolved), base)
	}, rename, visit)
}

func (i *instance) Address(port int) (string, bool) {
	published, _ := i.sandbox.ports.Published(i.name) // a table that cannot be read fails the next start
	for _, each := range published {
		if each.Container == port && each.Host != 0 {
			host := loopback
			if ip := net.ParseIP(each.HostIP); ip != nil && !ip.IsUnspecified() {
				host = each.HostIP
			}
			return net.JoinHostPort(host, strconv.Itoa(each.Host)), true
		}
	}
	return "", false
}

func (i *instance) Dial(ctx context.Context, port int) (net.Conn, error) {
	return i.sandbox.ports.tunnels.Dial(ctx, i.name, port)
}

func (i *instance) Sockets(ctx context.Context) (runners.Sockets, error) {
	i.mu.Lock()
	pause := time.Until(i.nextRead)
	i.mu.Unlock()
	p, err := i.pod(ctx)
	if err := cmp.Or(err, sleep(ctx, pause)); err != nil {
		return runners.Sockets{}, err
	}
	tables, _, err := p.shell.ask(ctx, "sockets")
	i.mu.Lock()
	defer i.mu.Unlock()
	i.nextRead = time.Now().Add(socketsPause)
	return posix.ParseSockets(tables), err
}

func (i *instance) OOMKills(ctx context.Context) int {
	p, err := i.pod(ctx)
	if err != nil {
		return 0
	}
	count, _ := p.shell.tell(ctx, "load; echo $(($(oom_kills) - kills))") // Status tells of a pod that is lost
	kills, _ := strconv.Atoi(count)
	return kills
}
