package daemon

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/cuebox/cuebox/runners"
)

// pool holds one connection for each place. Places connect side by side, and
// those who ask for the same one at the same time share one attempt.
type pool[Conn io.Closer] struct {
	mu       sync.Mutex
	users    int
	attempts map[runners.Locator]*attempt[Conn]
}

type attempt[Conn io.Closer] struct {
	passive bool
	// The rest is set when done is closed.
	done      chan struct{}
	conn      Conn
	err       error
	cancelled bool
}

func (p *pool[Conn]) get(ctx context.Context, at runners.Locator, passive bool, open func() (Conn, error)) (Conn, error) {
	for {
		a, first := p.join(at, passive)
		if first {
			a.conn, a.err = open()
			a.cancelled = ctx.Err() != nil
			p.finish(at, a)
			return a.conn, a.err
		}
		select {
		case <-a.done:
		case <-ctx.Done():
			var none Conn
			return none, context.Cause(ctx)
		}
		// Another's failure counts only if this caller would have failed alike.
		if a.err == nil || !a.cancelled && a.passive == passive {
			return a.conn, a.err
		}
	}
}

func (p *pool[Conn]) join(at runners.Locator, passive bool) (a *attempt[Conn], first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a, ok := p.attempts[at]; ok {
		return a, false
	}
	if p.attempts == nil {
		p.attempts = map[runners.Locator]*attempt[Conn]{}
	}
	p.attempts[at] = &attempt[Conn]{passive: passive, done: make(chan struct{})}
	return p.attempts[at], true
}

func (p *pool[Conn]) finish(at runners.Locator, a *attempt[Conn]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.err != nil {
		delete(p.attempts, at)
	}
	close(a.done)
}

func (p *pool[Conn]) retain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users++
}

// release closes the connections once the last user has called it.
func (p *pool[Conn]) release() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users--
	if p.users > 0 {
		return nil
	}
	var errs []error
	for at, a := range p.attempts {
		select {
		case <-a.done:
			errs = append(errs, a.conn.Close())
			delete(p.attempts, at)
		default:
		}
	}
	return errors.Join(errs...)
}
