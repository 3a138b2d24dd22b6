package confine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	// maxConnections keeps a confined process from using up the caller's descriptors.
	maxConnections = 2048
	// drainPatience is how long what an ended process sent may take to be delivered.
	drainPatience = 5 * time.Second
)

// relay accepts connections on listeners that were made inside a private network. A socket stays
// in its namespace whoever holds it, so no interface or route is needed.
type relay struct {
	forwards []runners.Forward
	slots    chan struct{}
	ended    context.Context
	end      context.CancelCauseFunc
}

// route is what becomes of a listener's connections.
type route struct {
	dial func(ctx context.Context, inner net.Conn) (net.Conn, error)
	// send copies what the inner side sends.
	send func(outer, inner net.Conn) error
}

func newRelay(forwards []runners.Forward) *relay {
	r := &relay{forwards: forwards, slots: make(chan struct{}, maxConnections)}
	r.ended, r.end = context.WithCancelCause(context.Background())
	return r
}

func (r *relay) close() { r.end(nil) }

// fail closes the relay, if it is still open, because a part of it has broken.
func (r *relay) fail(err error) { r.end(err) }

func (r *relay) failure() error {
	if err := context.Cause(r.ended); err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the gateway to the allowed hosts broke: %w", err)
	}
	return nil
}

func (r *relay) serve(port uint16, sockets []*os.File) error {
	defer closeAll(sockets)
	forward := r.forwards[slices.IndexFunc(r.forwards, func(f runners.Forward) bool { return f.Port == port })]
	for _, socket := range sockets {
		listener, err := net.FileListener(socket)
		if err != nil {
			return err
		}
		r.accept(listener, route{dial: func(ctx context.Context, _ net.Conn) (net.Conn, error) { return forward.Dial(ctx) }, send: copyAll})
	}
	return nil
}

// accept serves a listener in the background, and closes it with the relay.
func (r *relay) accept(listener net.Listener, to route) {
	context.AfterFunc(r.ended, func() { listener.Close() })
	go func() {
		for r.ended.Err() == nil {
			inner, err := listener.Accept()
			if err != nil {
				time.Sleep(10 * time.Millisecond) // Descriptors may have run out for a moment.
				continue
			}
			r.slots <- struct{}{}
			go func() {
				r.join(inner, to)
				<-r.slots
			}()
		}
	}()
}

func (r *relay) join(inner net.Conn, to route) {
	defer inner.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(r.ended, func() { time.AfterFunc(drainPatience, cancel) })()
	outer, err := to.dial(ctx, inner)
	if err != nil {
		if tcp, ok := inner.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // A reset is the nearest thing to a refusal.
		}
		return
	}
	// Once a link is gone, the end of its connections no longer arrives.
	context.AfterFunc(ctx, func() { outer.Close(); inner.Close() })
	var wg sync.WaitGroup
	wg.Go(func() { finish(outer, to.send(outer, inner)) })
	finish(inner, copyAll(inner, outer))
	wg.Wait()
}

func copyAll(to, from net.Conn) error {
	_, err := io.Copy(to, from)
	return err
}

// finish ends the one direction that was copied: a reply may still be on its way.
func finish(to net.Conn, copied error) {
	if copied != nil {
		to.Close()
	} else if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = to.SetReadDeadline(time.Now().Add(drainPatience))
	}
}
