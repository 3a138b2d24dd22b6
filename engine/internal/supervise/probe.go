package supervise

import (
	"bytes"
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
	switch probe := w.ready.Probe; {
	case probe.Log != "":
		w.check.Waiting("waiting for a line like " + probe.Log)
		return w.awaitLine(ctx)
	case probe.HTTP != "":
		w.check.Waiting("waiting for " + probe.HTTP)
		try = w.tryHTTP
	case probe.Run != nil:
		w.check.Waiting("waiting for " + probe.Run.Text)
		try = w.tryCommand
	default:
		w.check.Waiting("waiting for its port")
		try = w.portProbe(*probe.Endpoint)
	}
	for began := time.Now(); ; {
		err := w.attempt(ctx, try)
		_, refused := errors.AsType[spec.Problems](err)
		if err == nil || fault.Explained(err) || refused {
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
	if w.ready.Probe.Run != nil {
		return try(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return try(ctx)
}

func (w *wait) tryCommand(ctx context.Context) error {
	exit, output, err := w.check.Run(ctx)
	if err == nil && exit != 0 {
		return fmt.Errorf("%s: exit status %d\n%s", w.ready.Probe.Run.Text, exit, output)
	}
	return err
}

func (w *wait) tryHTTP(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.ready.Probe.HTTP, http.NoBody)
	if err != nil {
		return fault.From(err)
	}
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return w.check.Dial(ctx, *w.ready.Probe.Endpoint)
		},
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
	masked := w.supervisor.mask.Writer(&body)
	_, _ = io.CopyN(masked, response.Body, 1<<20)
	masked.Close()
	return fmt.Errorf("GET %s: %s\n%s", w.ready.Probe.HTTP, response.Status, &body)
}

// portProbe looks at a container's sockets rather than connect, because the
// engine's proxy accepts connections while nothing listens behind it.
func (w *wait) portProbe(to plan.Endpoint) func(context.Context) error {
	m := w.supervisor.member(to.Container)
	if m == nil {
		return func(ctx context.Context) error { return w.tryConnection(ctx, to) }
	}
	return func(ctx context.Context) error {
		seen, err := m.service.Instance.Sockets(ctx)
		switch _, published := m.service.Instance.Address(to.Port); {
		case errors.Is(err, errors.ErrUnsupported) && published:
			return w.tryConnection(ctx, to)
		case errors.Is(err, errors.ErrUnsupported):
			return fault.Newf("cannot tell whether %s listens on port %d: its sockets cannot be seen from here", m, to.Port).
				Fixf("Publish the port, or use an http or log probe.")
		case err != nil || serves(seen, []int{to.Port}):
			return err
		case initialising(seen, []int{to.Port}):
			return fmt.Errorf("nothing listens on port %d, except on loopback or a Unix socket", to.Port)
		}
		return fmt.Errorf("nothing listens on port %d", to.Port)
	}
}

// tryConnection connects and, behind a proxy, checks that the connection is not dropped at once.
func (w *wait) tryConnection(ctx context.Context, to plan.Endpoint) error {
	conn, err := w.check.Dial(ctx, to)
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
	pattern, err := regexp.Compile("(?m)" + w.ready.Probe.Log)
	if err != nil {
		return err
	}
	w.remember("no line of output matched %s", w.ready.Probe.Log)
	following, found := context.WithCancelCause(ctx)
	defer found(nil)
	errFound := errors.New("found")
	matcher := func() io.Writer { return &lineMatcher{pattern: pattern, matched: func() { found(errFound) }} }
	// Following ends with each run of a container that restarts.
	for began := time.Now(); ; {
		last := w.member.hasEnded()
		_ = w.member.service.Instance.Logs(following, true, matcher(), matcher())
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

// lineMatcher calls matched when a line matches, ended or not. Of a very long line it sees the end.
type lineMatcher struct {
	pattern *regexp.Regexp
	matched func()
	line    []byte
}

func (l *lineMatcher) Write(p []byte) (int, error) {
	const longest = 64 << 10
	for piece := range bytes.Lines(p) {
		l.line = append(l.line[max(0, len(l.line)-longest):], piece...)
		if l.pattern.Match(bytes.TrimRight(l.line, "\r\n")) {
			l.matched()
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			l.line = l.line[:0]
		}
	}
	return len(p), nil
}
