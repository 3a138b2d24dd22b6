package confine

import (
	"context"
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
	maxConnections = 1024
	// drainPatience is how long what an ended process sent may take to be delivered.
	drainPatience = 5 * time.Second
)

// relay accepts connections on listeners that were made inside a private network. A socket stays
// in its namespace whoever holds it, so no interface or route is needed.
type relay struct {
	forwards []runners.Forward
	slots    chan struct{}
	ended    context.Context
	close    context.CancelFunc
}

func newRelay(forwards []runners.Forward) *relay {
	r := &relay{forwards: forwards, slots: make(chan struct{}, maxConnections)}
	r.ended, r.close = context.WithCancel(context.Background())
	return r
}

func (r *relay) serve(port uint16, sockets []*os.File) error {
	defer closeAll(sockets)
	forward := r.forwards[slices.IndexFunc(r.forwards, func(f runners.Forward) bool { return f.Port == port })]
	for _, socket := range sockets {
		listener, err := net.FileListener(socket)
		if err != nil {
			return err
		}
		context.AfterFunc(r.ended, func() { listener.Close() })
		go r.accept(listener, forward)
	}
	return nil
}

func (r *relay) accept(listener net.Listener, forward runners.Forward) {
	for r.ended.Err() == nil {
		inner, err := listener.Accept()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // Descriptors may have run out for a moment.
			continue
		}
		r.slots <- struct{}{}
		go func() {
			r.join(inner, forward)
			<-r.slots
		}()
	}
}

func (r *relay) join(inner net.Conn, forward runners.Forward) {
	defer inner.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(r.ended, func() { time.AfterFunc(drainPatience, cancel) })()
	outer, err := forward.Dial(ctx)
	if err != nil {
		if tcp, ok := inner.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // A reset is the nearest thing to a refusal.
		}
		return
	}
	context.AfterFunc(ctx, func() { outer.Close() })
	var wg sync.WaitGroup
	wg.Go(func() { pass(outer, inner) })
	pass(inner, outer)
	wg.Wait()
}

// pass copies one direction, and ends only that one: a reply may still be on its way.
func pass(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil {
		to.Close()
	} else if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = to.SetReadDeadline(time.Now().Add(drainPatience))
	}
}
