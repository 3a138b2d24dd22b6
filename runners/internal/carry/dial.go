package carry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// connectScript reads an address, so that it can be started before that is known.
// nc only connects: the one in most BusyBox builds would not tell when the server has closed.
// Standard error stays open as 7 until the server closes, since containerd ends a command's input as soon as one of its outputs is closed.
const connectScript = `
read -r host port || exit 0
exec 7>&2 8<&0 9>&1
exec nc "$host" "$port" -e sh -c "$0"
`

// relayScript has the socket as its standard streams, and ours as 8 and 9. It says "+" for "connected".
//
// A shell cannot shut down the writing half of a socket. httpd does so after a CGI program, and writes nothing if that
// program does not, which is checked first. Where the connection stays established (01), it is closed after a second.
const relayScript = `
exec 2>/dev/null
printf + >&9
shut() { printf 'GET /cgi-bin/true HTTP/1.0\r\n\r\n' | httpd -i -h "$site"; }
{
	dd bs=64k <&8
	kill -0 $$ || exit
	site=$(mktemp -d) && mkdir "$site/cgi-bin" && ln -s /bin/true "$site/cgi-bin" && [ -z "$(shut)" ] && shut
	rm -rf "$site"
	sleep 1
	socket=$(readlink /proc/$$/fd/0) && grep -q " 01 .* $(echo "$socket" | tr -cd 0-9) " /proc/net/tcp /proc/net/tcp6 && kill $$
} 7>&- 9>&- &
exec dd bs=64k >&9
`

// Dialer makes TCP connections from the far place, each through a command of its own. It is safe for concurrent use.
type Dialer struct {
	exec Exec

	mu    sync.Mutex
	spare *relay
}

// NewDialer starts nothing. The commands need a writable /tmp.
func NewDialer(exec Exec) *Dialer { return &Dialer{exec: exec} }

// Prepare starts the command for the next connection, which then need not wait for it.
func (d *Dialer) Prepare() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spare == nil || d.spare.hasEnded() {
		d.spare = startRelay(d.exec)
	}
}

func (d *Dialer) takeSpare() *relay {
	d.mu.Lock()
	defer d.mu.Unlock()
	spare := d.spare
	d.spare = nil
	if spare == nil || spare.hasEnded() {
		return nil
	}
	return spare
}

// Close ends the prepared command, and leaves open connections alone.
func (d *Dialer) Close() {
	if spare := d.takeSpare(); spare != nil {
		spare.Close()
	}
}

// Conn is a connection whose writing half can be closed.
type Conn = posix.Conn

// Dial connects to an address as the far place sees it.
func (d *Dialer) Dial(ctx context.Context, address netip.AddrPort) (Conn, error) {
	r := d.takeSpare()
	if r == nil {
		r = startRelay(d.exec)
	}
	far := posix.Address{Net: "tcp", Name: address.String()}
	if err := r.connect(ctx, address); err != nil {
		r.Close()
		return nil, &net.OpError{Op: "dial", Net: far.Net, Addr: far, Err: cmp.Or(context.Cause(ctx), err)}
	}
	return relayed{posix.NewConn(r, far), r}, nil
}

// relayed is a connection that tells a relay that broke from a server that closed.
type relayed struct {
	Conn
	relay *relay
}

func (c relayed) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) && c.relay.hasEnded() {
		err = cmp.Or(c.relay.broken, err)
	}
	return n, err
}

// relay is the standard streams of a far [connectScript].
type relay struct {
	input  *io.PipeWriter
	output *io.PipeReader
	// These are set when ended is closed: broken if the command was cut off, and failure in case the script never connected.
	ended           chan struct{}
	broken, failure error
}

// startRelay gives the command no context: the end of its input ends it, at no cost.
func startRelay(exec Exec) *relay {
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	r := &relay{input: input, output: output, ended: make(chan struct{})}
	go func() {
		var stderr strings.Builder
		_, err := exec(context.Background(), []string{"sh", "-c", connectScript, relayScript}, runners.Streams{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		r.broken = err
		r.failure = cmp.Or(err, errors.New(cmp.Or(strings.TrimSpace(stderr.String()), "connection refused")))
		close(r.ended)
		stdin.Close()
		stdout.CloseWithError(err)
	}()
	return r
}

func (r *relay) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (r *relay) connect(ctx context.Context, address netip.AddrPort) error {
	defer context.AfterFunc(ctx, func() { r.Close() })()
	go fmt.Fprintln(r.input, address.Addr(), address.Port())
	var answer [1]byte
	_, err := io.ReadFull(r.output, answer[:])
	switch {
	case err == nil && answer[0] == '+':
		return nil
	case err == nil:
		rest, _ := io.ReadAll(io.LimitReader(r.output, 500)) // It is how Docker tells of a command that cannot start.
		return errors.New(strings.TrimSpace(string(answer[:]) + string(rest)))
	case r.hasEnded():
		return r.failure
	}
	return err
}

func (r *relay) Read(p []byte) (int, error)  { return r.output.Read(p) }
func (r *relay) Write(p []byte) (int, error) { return r.input.Write(p) }
func (r *relay) CloseWrite() error           { return r.input.Close() }
func (r *relay) Close() error                { return errors.Join(r.input.Close(), r.output.Close()) }
