package stack

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// attemptTimeout bounds one try, so that a hung connection does not use up the whole wait.
const attemptTimeout = 30 * time.Second

// awaitProbe repeats the spec's probe until it passes.
func (w *wait) awaitProbe(ctx context.Context) error {
	var try func(context.Context) error
	switch probe := w.Probe; {
	case probe.Log != "":
		w.Waiting("waiting for a line like " + probe.Log)
		return w.awaitLine(ctx)
	case probe.HTTP != "":
		w.Waiting("waiting for " + probe.HTTP)
		try = w.tryHTTP
	case probe.Run != nil:
		w.Waiting("waiting for " + probe.Run.Text)
		try = w.tryCommand
	default:
		w.Waiting("waiting for its port")
		try = w.portProbe(*probe.Endpoint)
	}
	for began := time.Now(); ; {
		err := w.attempt(ctx, try)
		_, refused := errors.AsType[spec.Problems](err)
		if _, hopeless := errors.AsType[*fault.Error](err); err == nil || hopeless || refused {
			return err
		}
		if ctx.Err() == nil || w.last == "" {
			w.remember("%v", err)
		}
		if err := sleep(ctx, backoff(began)); err != nil {
			return err
		}
	}
}

// attempt lets a command take as long as it needs.
func (w *wait) attempt(ctx context.Context, try func(context.Context) error) error {
	if w.Probe.Run != nil {
		return try(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return try(ctx)
}

func (w *wait) tryCommand(ctx context.Context) error {
	exit, output, err := w.Run(ctx)
	if err == nil && exit != 0 {
		return fmt.Errorf("%s: exit status %d\n%s", w.Probe.Run.Text, exit, output)
	}
	return err
}

func (w *wait) tryHTTP(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.Probe.HTTP, http.NoBody)
	if err != nil {
		return fault.From(err)
	}
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return w.dial(ctx, *w.Probe.Endpoint) },
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // a test stack signs its own certificates
		DisableKeepAlives: true,
	}
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return nil
	}
	var body fault.Tail
	masked := w.Mask.Writer(&body)
	_, _ = io.CopyN(masked, response.Body, 1<<20)
	masked.Close()
	return fmt.Errorf("GET %s: %s\n%s", w.Probe.HTTP, response.Status, &body)
}

func (s *Stack) dial(ctx context.Context, to plan.Endpoint) (net.Conn, error) {
	if s.Inside(to) {
		return s.DialInside(ctx, to)
	}
	if address, ok := s.Published(to.Container, to.Port); ok {
		return s.Host.Dial(ctx, "tcp", address)
	}
	if m := s.member(processKey(to.Process)); m != nil && to.Port == 0 {
		to.Port = m.port
	}
	return dialLoopback(ctx, s.Host, to.Port)
}

// portProbe looks at a container's sockets rather than connect, because the
// engine's proxy accepts connections while nothing listens behind it.
func (w *wait) portProbe(to plan.Endpoint) func(context.Context) error {
	m := w.Stack.member(to.Container)
	if m == nil {
		return func(ctx context.Context) error { return w.tryConnection(ctx, to) }
	}
	look := w.socketReader(m)
	return func(ctx context.Context) error {
		seen, err := look(ctx)
		switch _, published := w.Published(to.Container, to.Port); {
		case errors.Is(err, errBlind) && published:
			return w.tryConnection(ctx, to)
		case errors.Is(err, errBlind):
			return fault.Newf("cannot tell whether %s listens on port %d: %v from here", m, to.Port, err).
				Fixf("Publish the port, or use an http or log probe.")
		case err != nil || seen.serves([]int{to.Port}):
			return err
		case seen.initialising([]int{to.Port}):
			return fmt.Errorf("nothing listens on port %d, except on loopback or a Unix socket", to.Port)
		}
		return fmt.Errorf("nothing listens on port %d", to.Port)
	}
}

// tryConnection connects and, behind a proxy, checks that the connection is not dropped at once.
func (w *wait) tryConnection(ctx context.Context, to plan.Endpoint) error {
	conn, err := w.dial(ctx, to)
	if err != nil {
		return err
	}
	defer conn.Close()
	if to.Container == "" {
		return nil
	}
	dropped := make(chan error, 1)
	go func() {
		_, err := conn.Read(make([]byte, 1))
		dropped <- err
	}()
	select {
	case err := <-dropped:
		if err != nil {
			return fmt.Errorf("the engine's proxy answers, but nothing listens on port %d behind it", to.Port)
		}
	case <-time.After(300 * time.Millisecond):
	}
	return nil
}

// awaitLine follows the member's output until a line matches.
func (w *wait) awaitLine(ctx context.Context) error {
	pattern, err := regexp.Compile("(?m)" + w.Probe.Log)
	if err != nil {
		return err
	}
	w.remember("no line of output matched %s", w.Probe.Log)
	following, found := context.WithCancelCause(ctx)
	defer found(nil)
	errFound := errors.New("found")
	matcher := func() io.Writer { return &lineMatcher{pattern: pattern, matched: func() { found(errFound) }} }
	// Following ends with each life of a container that restarts.
	for began := time.Now(); ; {
		last := w.member.hasEnded()
		_ = w.copyOutput(following, w.member, true, matcher(), matcher())
		if !last {
			_ = sleep(following, backoff(began))
		}
		if cause := context.Cause(following); errors.Is(cause, errFound) {
			return nil
		} else if cause != nil {
			return cause
		} else if last {
			return errEnded
		}
	}
}
