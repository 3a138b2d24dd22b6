package report

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// writePatience is how long a write waits for the reader.
	writePatience = 250 * time.Millisecond
	// drainPatience is how long a reader may take over one piece once [Spool.Drain] is to give up.
	drainPatience = 2 * time.Second
	spoolPiece    = 32 << 10
)

// Spool is a writer that does not wait for a reader that has stalled, such as a pager.
// What that has not taken goes to a temporary file meanwhile, and follows in order.
type Spool struct {
	to io.Writer

	mu sync.Mutex
	// sent is closed when all has been passed on. It is nil while there is nothing to pass on.
	sent chan struct{}
	// backlog holds what waits, from head to tail.
	backlog    *os.File
	head, tail int64
	pieces     int
	err        error
}

// NewSpool returns a spool that writes to w.
func NewSpool(w io.Writer) *Spool { return &Spool{to: w} }

// Write returns the error of this or an earlier write, as far as it is known.
func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.sent != nil {
		if s.store(p) == nil {
			return len(p), s.err
		}
		s.await(nil) // with no room on disk, only the reader can make some
	}
	s.sent = make(chan struct{})
	go s.send(bytes.Clone(p))
	s.await(time.After(writePatience))
	return len(p), s.err
}

// await gives up the lock until all has been passed on, or until timeout.
func (s *Spool) await(timeout <-chan time.Time) {
	sent := s.sent
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-sent:
	case <-timeout:
	}
}

func (s *Spool) store(p []byte) (err error) {
	if s.backlog == nil {
		if s.backlog, err = os.CreateTemp("", "cuebox-output-"); err != nil {
			return err
		}
		_ = os.Remove(s.backlog.Name()) // where an open file can go, not even a kill leaves it
	}
	if _, err = s.backlog.WriteAt(p, s.tail); err == nil {
		s.tail += int64(len(p))
	}
	return err
}

func (s *Spool) send(piece []byte) {
	for more := true; more; {
		_, err := s.to.Write(piece)
		piece, more = s.next(err)
	}
}

// next notes how a piece went, and returns the one after it.
func (s *Spool) next(err error) (piece []byte, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pieces++
	if err == nil && s.head < s.tail {
		piece = make([]byte, min(spoolPiece, s.tail-s.head))
		if _, err = s.backlog.ReadAt(piece, s.head); err == nil {
			s.head += int64(len(piece))
			return piece, true
		}
	}
	s.discard()
	close(s.sent)
	s.sent, s.err = nil, err
	return nil, false
}

func (s *Spool) discard() {
	if s.backlog != nil {
		s.backlog.Close()
		_ = os.Remove(s.backlog.Name())
	}
	s.backlog, s.head, s.tail = nil, 0, 0
}

// Drain waits until the reader has taken everything, and reports whether it has.
// Once ctx has ended it waits only for a reader that keeps reading.
func (s *Spool) Drain(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.sent != nil {
		before := s.pieces
		s.await(time.After(drainPatience))
		if ctx.Err() != nil && s.pieces == before {
			s.discard()
			return false
		}
	}
	return true
}
