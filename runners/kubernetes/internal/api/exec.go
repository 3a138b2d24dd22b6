package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/client-go/rest"

	"github.com/cuebox/cuebox/runners"
)

// protocol is the first that can tell a command of the end of its input.
const protocol = "v5.channel.k8s.io"

// Each message begins with its channel.
const (
	stdinChannel  = 0
	stdoutChannel = 1
	stderrChannel = 2
	statusChannel = 3
	resizeChannel = 4
	closeChannel  = 255
)

// pingInterval keeps a quiet connection open through load balancers. A busy one gets
// no ping: the server may have closed it already, and would answer with a reset that drops what is still under way.
const pingInterval = 15 * time.Second

// Exec runs a command in a container, and returns the status that the server reports. That is 0 too if the
// server has lost the node meanwhile, so the command must prove its own end. When ctx ends, the command is left running.
func (c *Client) Exec(ctx context.Context, pod, container string, args []string, streams runners.Streams) (int, error) {
	query := url.Values{"container": {container}, "command": args, "stdout": {"true"}}
	query.Set("stdin", strconv.FormatBool(streams.Stdin != nil))
	query.Set("tty", strconv.FormatBool(streams.Terminal != nil))
	query.Set("stderr", strconv.FormatBool(streams.Terminal == nil))
	var conn *websocket.Conn
	path, began := c.Path(Pods, pod, "exec"), time.Now()
	err := c.retry(ctx, func() (err error) {
		conn, err = c.upgrade(ctx, path+"?"+query.Encode())
		return err
	})
	c.trace.Info("kubernetes", "method", "EXEC", "path", path, "container", container, "took", time.Since(began), "error", err)
	if err != nil {
		return 0, err
	}
	running, end := context.WithCancel(ctx)
	defer end()
	context.AfterFunc(running, func() { conn.NetConn().Close() })
	s := &stream{conn: conn}
	go s.sendControls(running, streams.Terminal)
	if streams.Stdin != nil {
		go s.feed(streams.Stdin)
	}
	exit, err := s.read(cmp.Or(streams.Stdout, io.Discard), cmp.Or(streams.Stderr, io.Discard))
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return exit, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	return send(request)
}

// upgrade goes through client-go's wrappers, which add the credentials.
func (c *Client) upgrade(ctx context.Context, path string) (conn *websocket.Conn, err error) {
	dialer := websocket.Dialer{Subprotocols: []string{protocol}, HandshakeTimeout: answerTimeout, Proxy: c.config.Proxy, WriteBufferSize: 33 << 10}
	if dialer.Proxy == nil {
		dialer.Proxy = http.ProxyFromEnvironment
	}
	if dialer.TLSClientConfig, err = rest.TLSConfigFor(c.config); err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(c.config, roundTripper(func(request *http.Request) (response *http.Response, err error) {
		conn, response, err = dialer.DialContext(ctx, "ws"+strings.TrimPrefix(request.URL.String(), "http"), request.Header)
		if response != nil {
			return response, nil
		}
		return nil, err
	}))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err == nil && conn == nil {
		err = refusalOf(response)
	}
	return conn, err
}

// stream is the connection of one command.
type stream struct {
	conn    *websocket.Conn
	writing sync.Mutex
	// waiting is set while nothing has come, and heard is set by each message.
	waiting, heard atomic.Bool
}

func (s *stream) write(message []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.conn.WriteMessage(websocket.BinaryMessage, message)
}

func (s *stream) feed(input io.Reader) {
	message := make([]byte, 32<<10)
	for message[0] = stdinChannel; ; {
		n, err := input.Read(message[1:])
		if n > 0 && s.write(message[:1+n]) != nil {
			return
		}
		if err != nil {
			_ = s.write([]byte{closeChannel, stdinChannel}) // the reader tells of a connection that broke
			return
		}
	}
}

// sendControls sends pings, and the sizes of a terminal.
func (s *stream) sendControls(ctx context.Context, terminal *runners.Terminal) {
	resize := func(size runners.WindowSize) {
		_ = s.write(fmt.Appendf([]byte{resizeChannel}, `{"Width":%d,"Height":%d}`, size.Columns, size.Rows))
	}
	var resized <-chan runners.WindowSize
	if terminal != nil {
		resize(terminal.Size)
		resized = terminal.Resized
	}
	for {
		select {
		case size, open := <-resized:
			if open {
				resize(size)
			} else {
				resized = nil
			}
		case <-time.After(pingInterval):
			if !s.heard.Swap(false) && s.waiting.Load() {
				_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Time{})
			}
		case <-ctx.Done():
			return
		}
	}
}

// ErrBroken means that the connection to a command ended before its status came.
var ErrBroken = errors.New("the connection broke")

func (s *stream) read(stdout, stderr io.Writer) (int, error) {
	for {
		s.waiting.Store(true)
		_, message, err := s.conn.ReadMessage()
		s.waiting.Store(false)
		s.heard.Store(true)
		if err != nil {
			return 0, fmt.Errorf("%w: %w", ErrBroken, err)
		}
		if len(message) < 2 {
			continue
		}
		switch message[0] {
		case stdoutChannel:
			_, err = stdout.Write(message[1:])
		case stderrChannel:
			_, err = stderr.Write(message[1:])
		case statusChannel:
			return exitStatus(message[1:])
		}
		if err != nil {
			return 0, err
		}
	}
}

func exitStatus(message []byte) (int, error) {
	var status struct {
		Explanation
		Status  string
		Details struct{ Causes []Explanation }
	}
	if err := json.Unmarshal(message, &status); err != nil {
		return 0, fmt.Errorf("%w: %s", ErrBroken, message)
	}
	if status.Status == "Success" {
		return 0, nil
	}
	for _, cause := range status.Details.Causes {
		if exit, err := strconv.Atoi(cause.Message); err == nil && cause.Reason == "ExitCode" {
			return exit, nil
		}
	}
	return 0, fmt.Errorf("%w: %s", ErrBroken, status.Message)
}
