package stack

import (
	"bytes"
	"context"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
)

// Member is a started container or process, as a report shows it.
type Member struct {
	Name     string
	Restarts int
	// CopyOutput writes all that it has printed, with secrets masked, and with follow all that it prints.
	CopyOutput func(ctx context.Context, w io.Writer, follow bool) error
}

// Members returns what was started, sorted by name.
func (s *Stack) Members() []Member {
	var members []Member
	for _, m := range s.all() {
		copyOutput := func(ctx context.Context, w io.Writer, follow bool) error { return s.copyMasked(ctx, m, w, follow) }
		members = append(members, Member{Name: m.name, Restarts: m.snapshot().Restarts, CopyOutput: copyOutput})
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}

// Recorded is a container or, without one, a process that a plan starts.
type Recorded struct {
	Name, Container string
}

// Adopt makes members of those that another program did start, so that their output can be read. It does not watch them.
func (s *Stack) Adopt(ctx context.Context, recorded []Recorded) {
	var lookups sync.WaitGroup
	for _, r := range recorded {
		lookups.Go(func() {
			m := &member{key: r.Container, name: r.Name, role: excused, ended: make(chan struct{})}
			var err error
			if r.Container == "" {
				m.key, m.output = processKey(r.Name), s.processOutput(r.Name)
				_, err = os.Stat(m.output)
			} else {
				m.state, err = s.Engine.Inspect(ctx, r.Container)
			}
			if err == nil {
				s.add(m)
			}
		})
	}
	lookups.Wait()
}

func (s *Stack) copyMasked(ctx context.Context, m *member, w io.Writer, follow bool) error {
	stdout, stderr := s.Mask.Writer(w), s.Mask.Writer(w)
	defer stderr.Close()
	defer stdout.Close()
	return s.copyOutput(ctx, m, follow, stdout, stderr)
}

func (s *Stack) copyOutput(ctx context.Context, m *member, follow bool, stdout, stderr io.Writer) error {
	if !m.isProcess() {
		return s.Engine.Logs(ctx, m.key, follow, stdout, stderr)
	}
	return copyFile(ctx, stdout, m.output, func() bool {
		_, err := os.Stat(m.output) // it goes with the sandbox
		return follow && !m.hasEnded() && err == nil
	})
}

// copyFile writes a file to w, and goes on with what is added to it for as long as more says so.
func copyFile(ctx context.Context, w io.Writer, path string, more func() bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for began, copied := time.Now(), int64(0); ; {
		again := more()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		// Only up to its present size: a process may write as fast as this reads.
		n, err := io.Copy(w, io.LimitReader(file, info.Size()-copied))
		if copied += n; err != nil || !again {
			return err
		}
		if err := sleep(ctx, min(backoff(began), 100*time.Millisecond)); err != nil {
			return err
		}
	}
}

// withLog adds the end of a member's output to a failure.
func (s *Stack) withLog(ctx context.Context, m *member, failure *fault.Error) *fault.Error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var tail fault.Tail
	_ = s.copyMasked(ctx, m, &tail, false) // the failure stands without it
	return failure.With("last output of "+m.name, tail.String())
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
