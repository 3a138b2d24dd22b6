package runnertest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func checkAbsentWorkloads(c *sandboxCase) {
	absent := c.attach("absent")
	for method, err := range map[string]error{
		"Start":  errorOf(c.sandbox.Start(c.ctx, c.name("absent"))),
		"Status": errorOf(absent.Status(c.ctx)),
		"Wait":   errorOf(absent.Wait(c.ctx, time.Time{})),
		"Stop":   absent.Stop(c.ctx, 0),
		"Exec":   errorOf(absent.Exec(c.ctx, runners.Exec{Args: []string{"true"}})),
		"Logs":   absent.Logs(c.ctx, false, io.Discard, io.Discard),
		"Unpack": absent.Unpack(c.ctx, bytes.NewReader(tarOf("file", ""))),
	} {
		assert.Check(c, is.ErrorIs(err, runners.ErrNotFound), method)
	}
	for _, kind := range []runners.Kind{runners.KindContainer, runners.KindNetwork, runners.KindVolume} {
		assert.Check(c, c.sandbox.Remove(c.ctx, kind, c.name("absent")), kind)
	}
	assert.Check(c, !c.exists(c.network("absent")) && !c.exists(c.volume("absent")))

	lacking := c.workload("lacking", "")
	lacking.Container.Command = []string{"no-such-program"}
	assert.NilError(c, c.sandbox.Create(c.ctx, lacking))
	assert.Check(c, is.ErrorIs(errorOf(c.sandbox.Start(c.ctx, c.name("lacking"))), runners.ErrNoProgram))
}

func checkExit(c *sandboxCase) {
	job := c.workload("job", "cat /first; cat /second; echo $WORD >&2; exit 3")
	job.Container.Env, job.Archive = []string{"WORD=third"}, tarOf("first", "first\n")
	assert.NilError(c, c.sandbox.Create(c.ctx, job))
	status := c.status(c.attach("job"))
	assert.Check(c, !status.Running && status.StartedAt.IsZero(), "before the start: %+v", status)
	assert.NilError(c, c.attach("job").Unpack(c.ctx, bytes.NewReader(tarOf("second", "second\n"))))
	instance, err := c.sandbox.Start(c.ctx, c.name("job"))
	assert.NilError(c, err)
	lines := strings.Fields(c.logs(instance, true))
	slices.Sort(lines) // the two streams may overtake each other
	assert.Check(c, is.DeepEqual(lines, []string{"first", "second", "third"}))
	assert.Check(c, is.Equal(c.wait(instance), 3))

	later := c.reopened().attach("job")
	status = c.status(later)
	assert.Check(c, !status.Running && status.ExitCode == 3 && !status.OOMKilled && !status.StartedAt.IsZero(), "%+v", status)
	assert.Check(c, is.Equal(c.wait(later), 3))
	assert.Check(c, is.Contains(c.logs(later, false), "first\n"))
	assert.Check(c, is.ErrorIs(errorOf(later.Exec(c.ctx, runners.Exec{Args: []string{"true"}})), runners.ErrNotRunning))
	assert.Check(c, later.Stop(c.ctx, time.Minute))
}

func checkStop(c *sandboxCase) {
	polite := c.workload("polite", `trap "exit 7" TERM; echo up; sleep 600 & wait`)
	polite.Container.Restart = "always"
	instance := c.start(polite)
	c.until("its trap is set", func() bool { return strings.Contains(c.logs(instance, false), "up") })
	first := c.status(instance)
	brief, cancel := context.WithTimeout(c.ctx, 50*time.Millisecond)
	defer cancel()
	assert.Check(c, errorOf(instance.Wait(brief, first.StartedAt)) != nil, "Wait returned while it ran")
	assert.NilError(c, instance.Stop(c.ctx, time.Minute))
	status := c.status(instance)
	assert.Check(c, !status.Running && !status.Restarting && status.ExitCode == 7, "%+v", status)

	instance, err := c.sandbox.Start(c.ctx, c.name("polite"))
	assert.NilError(c, err)
	status = c.status(instance)
	assert.Check(c, status.Running && !status.StartedAt.Before(first.StartedAt), "started again: %+v", status)

	deaf := c.start(c.workload("deaf", "sleep 600"))
	assert.NilError(c, deaf.Stop(c.ctx, 0))
	assert.Check(c, is.Equal(c.wait(deaf), 128+9))
}

func checkRestarts(c *sandboxCase) {
	// Only a volume is sure to last from one run to the next.
	flaky := c.withVolume("flaky", "cat /data/ran && sleep 600; touch /data/ran; exit 4")
	flaky.Container.Restart = "on-failure"
	instance := c.start(flaky)
	if first := c.status(instance); first.Restarts == 0 {
		exit, err := instance.Wait(c.ctx, first.StartedAt)
		assert.Check(c, err == nil && (exit == 4 || exit == runners.MissedExit), "%d, %v", exit, err)
	}
	c.until("it runs again", func() bool {
		status := c.status(instance)
		return status.Running && !status.Restarting && status.Restarts == 1
	})
}

func checkInstanceExec(c *sandboxCase) {
	idle := c.workload("idle", "sleep 600")
	idle.Container.Env = []string{"OWN=own", "BOTH=old"}
	instance := c.start(idle)
	var stdout, stderr strings.Builder
	exit, err := instance.Exec(c.ctx, runners.Exec{
		Args: inShell("echo $OWN $BOTH; pwd; cat; echo complaint >&2; exit 5"), Env: []string{"BOTH=new"}, Dir: "/etc",
		Streams: runners.Streams{Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr},
	})
	assert.Check(c, exit == 5 && err == nil, "%d, %v", exit, err)
	assert.Check(c, is.Equal(stdout.String(), "own new\n/etc\ninput"))
	assert.Check(c, is.Equal(stderr.String(), "complaint\n"))
	exit, _ = c.exec(instance, "no-such-program")
	assert.Check(c, exit == 126 || exit == 127, "status %d", exit)

	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	_, err = instance.Exec(ctx, runners.Exec{Args: inShell("echo up; sleep 600"), Streams: runners.Streams{Stdout: onWrite(cancel)}})
	assert.Check(c, is.ErrorIs(err, context.Canceled))

	stdout.Reset()
	exit, err = instance.Exec(c.ctx, runners.Exec{Args: inShell("echo $OWN; exit 6"), Check: true, Streams: runners.Streams{Stdout: &stdout}})
	assert.Check(c, exit == 6 && err == nil && strings.TrimSpace(stdout.String()) == "own", "%d, %v, %q", exit, err, &stdout)

	assert.NilError(c, instance.Unpack(c.ctx, bytes.NewReader(tarOf("etc/late", "late"))))
	_, text := c.exec(instance, "cat", "/etc/late")
	assert.Check(c, is.Equal(text, "late"))
	assert.Check(c, is.Equal(instance.OOMKills(c.ctx), 0))
}

// onWrite is a writer that calls itself.
type onWrite func()

func (call onWrite) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

func checkPorts(c *sandboxCase) {
	assert.NilError(c, c.sandbox.Ensure(c.ctx, c.network("net")))
	server := c.workload("server", "httpd -f -p 8080 -h /etc & httpd -f -p 8081 -h /etc & httpd -f -p 127.0.0.1:8082 -h /etc & wait")
	server.Archive = tarOf("etc/page", "served")
	server.Container.Networking = runners.Networking{
		Networks: []runners.Attachment{{Network: c.name("net")}},
		Ports:    []runners.Port{{Container: 8080, Protocol: "tcp", HostIP: "127.0.0.1"}},
	}
	instance := c.start(server)
	c.until("its sockets show", func() bool {
		seen, err := instance.Sockets(c.ctx)
		if errors.Is(err, errors.ErrUnsupported) {
			return true
		}
		assert.NilError(c, err)
		open := slices.Contains(seen.Open, 8080) && slices.Contains(seen.Open, 8081)
		return open && !slices.Contains(seen.Open, 8082) && slices.Contains(seen.Loopback, 8082)
	})
	c.status(instance)
	address, published := instance.Address(8080)
	assert.Assert(c, published)
	_, published = instance.Address(8081)
	assert.Check(c, !published)
	c.until("its address answers", func() bool { return serves(c.sandbox.Machine().Dial(c.ctx, "tcp", address)) })
	c.until("its published port answers", func() bool { return serves(instance.Dial(c.ctx, 8080)) })
	c.until("its other port answers", func() bool { return serves(instance.Dial(c.ctx, 8081)) })

	taken, err := netip.ParseAddrPort(address)
	assert.NilError(c, err)
	rival := c.workload("rival", "sleep 600")
	rival.Container.Networking = runners.Networking{
		Mode: "bridge", Ports: []runners.Port{{Container: 8080, Protocol: "tcp", HostIP: "127.0.0.1", Host: int(taken.Port())}},
	}
	assert.NilError(c, c.sandbox.Create(c.ctx, rival))
	assert.Check(c, is.ErrorIs(errorOf(c.sandbox.Start(c.ctx, c.name("rival"))), runners.ErrConflict))
}

func serves(conn net.Conn, err error) bool {
	if err != nil {
		return false
	}
	defer conn.Close()
	defer time.AfterFunc(5*time.Second, func() { conn.Close() }).Stop()
	_, _ = io.WriteString(conn, "GET /page HTTP/1.0\r\n\r\n")
	answer, _ := io.ReadAll(conn)
	return bytes.HasSuffix(answer, []byte("served"))
}
