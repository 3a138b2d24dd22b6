package posix

import (
	"errors"
	"io"
	"net"
	"time"
)

// Stream is a connection without deadlines.
type Stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Address is a [net.Addr] at the far end.
type Address struct{ Net, Name string }

func (a Address) Network() string { return a.Net }
func (a Address) String() string  { return a.Name }

// conn gives a stream deadlines by putting a [net.Pipe] in each direction.
type conn struct {
	in, out net.Conn
	stream  Stream
	address Address
	sent    chan struct{}
}

// Conn is a connection whose writing half can be closed.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// NewConn makes a whole connection of a stream.
func NewConn(stream Stream, address Address) Conn {
	in, received := net.Pipe()
	out, toSend := net.Pipe()
	c := &conn{in: in, out: out, stream: stream, address: address, sent: make(chan struct{})}
	go func() {
		_, _ = io.Copy(received, stream)
		received.Close()
	}()
	go func() {
		_, _ = io.Copy(stream, toSend)
		toSend.Close()
		_ = stream.CloseWrite()
		close(c.sent)
	}()
	return c
}

func (c *conn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.out.Write(p) }
func (c *conn) CloseWrite() error           { return c.out.Close() }
func (c *conn) LocalAddr() net.Addr         { return Address{Net: c.address.Net} }
func (c *conn) RemoteAddr() net.Addr        { return c.address }

// Close lets what was written go out first, as a socket does.
func (c *conn) Close() error {
	go func() {
		select {
		case <-c.sent:
		case <-time.After(lastWords):
		}
		c.stream.Close()
	}()
	return errors.Join(c.in.Close(), c.out.Close())
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// The pipes refuse a deadline once either end is closed, and by then nothing can block.

func (c *conn) SetReadDeadline(t time.Time) error {
	_ = c.in.SetReadDeadline(t)
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t)
	return nil
}
