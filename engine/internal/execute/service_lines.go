package execute

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/internal/supervise"
)

const (
	// The last maxFollowed lines of each service are held, and maxShown of them stand beside a test.
	maxFollowed  = 20_000
	maxShown     = 20
	maxLineBytes = 500
	// linesLate is how long a line may take to arrive, and linesPatience how long those in flight are waited for.
	linesLate     = 300 * time.Millisecond
	linesPatience = 2 * time.Second
)

// serviceLines notes when each line that the services print during a command arrives. All times are this machine's.
type serviceLines struct {
	services     []*followed
	began, ended time.Time
	cancel       context.CancelFunc
	followers    sync.WaitGroup
	caughtUp     bool
}

// followed takes one service's output.
type followed struct {
	output supervise.Output

	mu sync.Mutex
	// seen counts its lines, of which the first earlier came before the command.
	seen, earlier int
	partial       []byte
	lines         []timedLine
}

type timedLine struct {
	at   time.Time
	text string
}

func followServices(ctx context.Context, outputs []supervise.Output) *serviceLines {
	l := &serviceLines{}
	ctx, l.cancel = context.WithCancel(ctx)
	var counting sync.WaitGroup
	for _, output := range outputs {
		service := &followed{output: output}
		l.services = append(l.services, service)
		counting.Add(1)
		l.followers.Go(func() {
			service.earlier = countLines(ctx, output)
			counting.Done()
			_ = output.Copy(ctx, service, true, nil) // a failed test stands without them
		})
	}
	counting.Wait()
	l.began = time.Now()
	return l
}

func countLines(ctx context.Context, output supervise.Output) int {
	counter := &followed{earlier: math.MaxInt}
	_ = output.Copy(ctx, counter, false, nil) // too few only shows some older lines
	return counter.count()
}

func (f *followed) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for piece := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(piece, []byte("\n"))
		if f.seen >= f.earlier {
			f.partial = append(f.partial, text[:min(len(text), maxLineBytes-len(f.partial))]...)
		}
		if !ended {
			break
		}
		if f.seen >= f.earlier {
			f.lines, f.partial = append(f.lines, timedLine{time.Now(), string(f.partial)}), f.partial[:0]
		}
		f.seen++
		if len(f.lines) == 2*maxFollowed {
			f.lines = slices.Delete(f.lines, 0, maxFollowed)
		}
	}
	return len(p), nil
}

func (f *followed) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (l *serviceLines) end() { l.ended = time.Now() }

func (l *serviceLines) stop() {
	l.cancel()
	l.followers.Wait()
}

// catchUp waits for the lines that are on their way, and stops following.
func (l *serviceLines) catchUp(ctx context.Context) {
	var waits sync.WaitGroup
	for _, service := range l.services {
		waits.Go(func() {
			printed := countLines(ctx, service.output)
			for deadline := time.Now().Add(linesPatience); service.count() < printed && time.Now().Before(deadline) && ctx.Err() == nil; {
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	waits.Wait()
	l.stop()
	l.caughtUp = true
}

// during returns the last lines of each service from the time of a case.
func (l *serviceLines) during(ctx context.Context, c *suite.Case) (evidence []event.Evidence) {
	if !l.caughtUp {
		l.catchUp(ctx)
	}
	from, to, exact := c.Window(l.began, l.ended)
	when := " during the test"
	if !exact {
		when = " around the time of the test (approximate)"
	}
	to = to.Add(linesLate)
	for _, service := range l.services {
		var texts []string
		for _, line := range slices.Backward(service.lines) {
			// What came after the command's end was most likely printed before it.
			if inTime := !line.at.After(to) || to.After(l.ended); inTime && !line.at.Before(from) && len(texts) < maxShown {
				texts = append(texts, line.text)
			}
		}
		if slices.Reverse(texts); len(texts) > 0 {
			evidence = append(evidence, event.Evidence{Title: service.output.Name + when, Text: strings.ToValidUTF8(strings.Join(texts, "\n"), "\uFFFD")})
		}
	}
	return evidence
}
