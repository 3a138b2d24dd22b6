package supervise

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/runners"
)

// healthCheck is a container's health check, merged with its image's and with Docker's defaults.
type healthCheck struct {
	runners.Health
	args []string
	// ports holds the TCP ports that the container or its image exposes.
	ports []int
}

func (w *wait) healthCheck(ctx context.Context) (*healthCheck, error) {
	if w.member == nil || w.ready.Process != "" || w.ready.Job {
		return nil, nil
	}
	image, err := w.check.Images.Image(ctx, runners.ImageRequest{Ref: w.member.service.Container.Image, Policy: "never"})
	if err != nil {
		return nil, err
	}
	health := newHealthCheck(w.member.service.Container, image)
	if health == nil && w.ready.NeedsHealth && w.ready.Probe == nil {
		return nil, fault.Newf("%s has no health check, but another service waits for it to be healthy", w.member).
			Fixf("Give it a healthcheck, or a probe under provision.ready.%s.", w.check.Name)
	}
	return health, nil
}

func newHealthCheck(container runners.Container, image runners.Image) *healthCheck {
	own, inherited := cmp.Or(container.Health, &runners.Health{}), cmp.Or(image.Health, &runners.Health{})
	test := own.Test
	if len(test) == 0 {
		test = inherited.Test
	}
	if len(test) < 2 || test[0] == "NONE" {
		return nil
	}
	h := &healthCheck{args: test[1:], ports: exposedPorts(container, image)}
	if test[0] == "CMD-SHELL" {
		h.args = append([]string{"/bin/sh", "-c"}, h.args...)
	}
	h.Interval = cmp.Or(own.Interval, inherited.Interval, 30*time.Second)
	h.Timeout = cmp.Or(own.Timeout, inherited.Timeout, 30*time.Second)
	h.StartPeriod = cmp.Or(own.StartPeriod, inherited.StartPeriod)
	h.StartInterval = cmp.Or(own.StartInterval, inherited.StartInterval, min(h.Interval, 5*time.Second))
	h.Retries = cmp.Or(own.Retries, inherited.Retries, 3)
	return h
}

func exposedPorts(container runners.Container, image runners.Image) []int {
	var ports []int
	for _, exposed := range slices.Concat(image.Exposed, container.Networking.Expose) {
		if port, err := strconv.Atoi(strings.TrimSuffix(exposed, "/tcp")); err == nil {
			ports = append(ports, port)
		}
	}
	for _, published := range container.Networking.Ports {
		if published.Protocol == "tcp" {
			ports = append(ports, published.Container)
		}
	}
	return ports
}

// patience is how long the engine itself could take to call the container unhealthy.
func (h *healthCheck) patience() time.Duration {
	if h == nil {
		return 0
	}
	return h.StartPeriod + time.Duration(h.Retries+1)*(h.Interval+h.Timeout)
}

func (h *healthCheck) pause(age time.Duration) time.Duration {
	if age < h.StartPeriod {
		return h.StartInterval
	}
	return h.Interval
}

// awaitHealthy runs the health check on the engine's schedule and, in between,
// as soon as the container serves the network.
//
// An early pass alone proves little: PostgreSQL, MySQL and MongoDB initialise on
// a temporary server that only its own container can reach, and their usual checks pass
// against it. So the sockets are read first, and early failures count for nothing.
func (w *wait) awaitHealthy(ctx context.Context, health *healthCheck) error {
	var (
		started  = w.member.started
		due      = started.Add(health.pause(0))
		failures int
		restarts int
		// recheck: the check passed while no port was open, and is run once more, as a temporary server may have just come up.
		// deferred: it passed against a temporary server, and the real one has been given time.
		recheck, deferred bool
	)
	for {
		scheduled, again := !time.Now().Before(due), recheck
		recheck = false
		seen, _ := w.member.service.Instance.Sockets(ctx) // sockets that cannot be read are no evidence
		if serving := serves(seen, health.ports); scheduled || serving {
			passed, err := w.runHealthCheck(ctx, health)
			switch {
			case err != nil:
				return err
			case passed && (serving || deferred || len(health.ports) == 0):
				return nil
			case passed && initialising(seen, health.ports):
				// The schedule itself can hit the temporary server; give the real one time, and more on a slow machine.
				deferred, due = true, time.Now().Add(max(health.Interval, 10*time.Second, time.Since(started)))
			case passed && again:
				return nil
			case passed:
				recheck = true
			case again:
				due = time.Now().Add(health.Interval)
			case scheduled:
				if state := w.member.lastStatus(); state.Restarts != restarts {
					restarts, failures, started = state.Restarts, 0, time.Now()
				}
				if time.Since(started) >= health.StartPeriod {
					failures++
				}
				if failures >= health.Retries {
					return fault.Newf("%s is unhealthy: its health check failed %d times in a row", w.member, failures)
				}
				due = time.Now().Add(health.pause(time.Since(started)))
			}
		}
		if err := sleep(ctx, min(backoff(started), time.Until(due))); err != nil {
			return err
		}
	}
}

func (w *wait) runHealthCheck(ctx context.Context, health *healthCheck) (bool, error) {
	attempt, cancel := context.WithTimeout(ctx, health.Timeout)
	defer cancel()
	var tail fault.Tail
	output := w.supervisor.mask.Writer(&tail)
	check := runners.Exec{Args: health.args, Check: true, Streams: runners.Streams{Stdout: output, Stderr: output}}
	exit, err := w.member.service.Instance.Exec(attempt, check)
	output.Close()
	switch {
	case errors.Is(err, runners.ErrHung):
		return false, err
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case errors.Is(attempt.Err(), context.DeadlineExceeded) && err != nil:
		w.remember("the health check took longer than its timeout of %s\n%s", health.Timeout, &tail)
	case err != nil:
		// Most likely the container has just died, which its watcher is about to tell.
		w.remember("the health check could not run: %v", err)
	default:
		w.remember("%s: exit status %d\n%s", strings.TrimPrefix(strings.Join(health.args, " "), "/bin/sh -c "), exit, &tail)
	}
	return err == nil && exit == 0, nil
}

// serves reports whether another container could connect, to one of ports if any are named.
func serves(seen runners.Sockets, ports []int) bool {
	return len(seen.Open) > 0 && len(ports) == 0 || overlap(seen.Open, ports)
}

// initialising reports whether a server that is meant to serve ports can so far be reached only from inside.
func initialising(seen runners.Sockets, ports []int) bool {
	return len(ports) > 0 && !serves(seen, ports) && (seen.Unix || overlap(seen.Loopback, ports))
}

func overlap(a, b []int) bool {
	return slices.ContainsFunc(a, func(port int) bool { return slices.Contains(b, port) })
}
