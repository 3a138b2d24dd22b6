package testbed

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"testing"

	"gotest.tools/v3/assert"
)

// Relay returns engine behind a socket at which meddle answers each request, or passes it on.
func Relay(t testing.TB, engine Engine, meddle func(w http.ResponseWriter, r *http.Request, engine http.Handler)) Engine {
	behind := engine.Socket
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", behind)
	}}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "d" },
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}
	dir, err := os.MkdirTemp("", "relay") // short enough for a socket
	assert.NilError(t, err)
	engine.Socket = dir + "/relay.sock"
	listener, err := net.Listen("unix", engine.Socket)
	assert.NilError(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { meddle(w, r, proxy) })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
		os.RemoveAll(dir)
	})
	return engine
}
