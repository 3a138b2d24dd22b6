package timeline

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// longestLine is where a line is cut, so that one without end takes no more memory.
const longestLine = 64 << 10

// Log is one log, and where its lines go.
type Log struct {
	Copy Copy
	To   io.Writer
}

// Options says which lines are wanted.
type Options struct {
	Follow bool
	// Tail, unless it is negative, is how many of each log's lines so far.
	Tail int
	// Since leaves out the lines that are known to be older.
	Since time.Time
	// Timestamps puts its time before each line.
	Timestamps bool
}

type line struct {
	// at is zero if it is not known.
	at   time.Time
	text []byte
	// continued is set for the further pieces of a line that was cut.
	continued bool
}

// reader reads one log: first what it has so far, and then what follows.
type reader struct {
	log     Log
	options Options
	// seen counts the lines of the first reading.
	seen int
	err  error
}

// Merge writes the lines so far in the order of their times. With Follow it then writes to the logs' writers side by side.
func Merge(ctx context.Context, logs []Log, options Options) error {
	type head struct {
		reader *reader
		line   line
		next   func() (line, bool)
	}
	var (
		readers []*reader
		heads   []head
	)
	for _, log := range logs {
		r := &reader{log: log, options: options}
		next, stop := iter.Pull(r.soFar(ctx))
		defer stop()
		if first, ok := next(); ok {
			heads = append(heads, head{r, first, next})
		}
		readers = append(readers, r)
	}
	for len(heads) > 0 {
		earliest := 0
		for i, h := range heads {
			if h.line.at.Before(heads[earliest].line.at) {
				earliest = i
			}
		}
		h := &heads[earliest]
		if err := h.reader.write(h.line); err != nil {
			return err
		}
		var more bool
		if h.line, more = h.next(); !more {
			heads = slices.Delete(heads, earliest, earliest+1)
		}
	}
	var rest errgroup.Group
	for _, r := range readers {
		rest.Go(func() error {
			if r.err != nil || !options.Follow {
				return r.err
			}
			return r.follow(ctx)
		})
	}
	return rest.Wait()
}

var errEnough = errors.New("no more lines are wanted")

func (r *reader) soFar(ctx context.Context) iter.Seq[line] {
	return func(yield func(line) bool) {
		var tail []line
		s := &splitter{emit: func(l line) error {
			switch r.seen++; {
			case r.isOld(l):
			case r.options.Tail >= 0:
				tail = append(tail, l)
				tail = tail[max(0, len(tail)-r.options.Tail):]
			case !yield(l):
				return errEnough
			}
			return nil
		}}
		r.err = r.log.Copy(ctx, s, false, s.setTime)
		if r.err == nil && !r.options.Follow { // a follower gets the unfinished line once it is whole
			r.err = s.flush()
		}
		for _, l := range tail {
			if !yield(l) {
				return
			}
		}
	}
}

func (r *reader) follow(ctx context.Context) error {
	s := &splitter{emit: func(l line) error {
		if r.seen--; r.seen >= 0 || r.isOld(l) {
			return nil
		}
		if l.at.IsZero() {
			l.at = time.Now()
		}
		return r.write(l)
	}}
	return errors.Join(r.log.Copy(ctx, s, true, s.setTime), s.flush())
}

func (r *reader) isOld(l line) bool { return !l.at.IsZero() && l.at.Before(r.options.Since) }

func (r *reader) write(l line) error {
	const layout = "2006-01-02T15:04:05.000Z "
	if r.options.Timestamps && !l.continued {
		stamp := "-" + string(bytes.Repeat([]byte(" "), len(layout)-1))
		if !l.at.IsZero() {
			stamp = l.at.UTC().Format(layout)
		}
		l.text = append([]byte(stamp), l.text...)
	}
	_, err := r.log.To.Write(l.text)
	return err
}

// splitter cuts a log into lines, at the same places however it is written. After an error it emits no more.
type splitter struct {
	emit func(line) error
	now  time.Time
	line line
	err  error
}

func (s *splitter) setTime(at time.Time) { s.now = at }

func (s *splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && s.err == nil; {
		piece := rest[:min(len(rest), longestLine-len(s.line.text))]
		end := bytes.IndexByte(piece, '\n')
		if end >= 0 {
			piece = piece[:end+1]
		}
		s.line.at, s.line.text, rest = s.now, append(s.line.text, piece...), rest[len(piece):]
		if end >= 0 || len(s.line.text) == longestLine {
			_ = s.flush() // it is returned below
			s.line.continued = end < 0
		}
	}
	return len(p), s.err
}

func (s *splitter) flush() error {
	if len(s.line.text) > 0 && s.err == nil {
		s.err = s.emit(s.line)
	}
	s.line = line{}
	return s.err
}
