package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners/internal/credentials"
)

// The gRPC methods that a session answers.
const (
	methodCredentials = "/moby.filesync.v1.Auth/Credentials"
	methodHealth      = "/grpc.health.v1.Health/Check"
)

// session is the connection over which BuildKit calls back, in gRPC, for registry logins.
// Without one it cannot fetch even a public image.
type session struct {
	id     string
	conn   net.Conn
	server *http.Server
}

func openSession(ctx context.Context, api *client.Client, logins credentials.Store) (*session, error) {
	id := rand.Text()
	conn, err := api.DialHijack(ctx, "http://"+client.DummyHost+"/session", "h2c", http.Header{
		"X-Docker-Expose-Session-Uuid":        {id},
		"X-Docker-Expose-Session-Name":        {"cuebox"},
		"X-Docker-Expose-Session-Grpc-Method": {methodCredentials, methodHealth},
	})
	if err != nil {
		return nil, fmt.Errorf("open a BuildKit session: %w", err)
	}
	server := &http.Server{Handler: sessionHandler(logins), Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetUnencryptedHTTP2(true)
	// Serve returns as soon as the listener has no more to give, and the connection is served on.
	_ = server.Serve(&oneConn{conn: conn})
	return &session{id, conn, server}, nil
}

func (s *session) close() {
	s.server.Close()
	s.conn.Close()
}

func sessionHandler(logins credentials.Store) http.Handler {
	const (
		headerSize                            = 5 // A flag for compression, and the length.
		statusOK, statusUnimplemented         = "0", "12"
		fieldHost, fieldUsername, fieldSecret = 1, 1, 2
		fieldHealth, serving                  = 1, 1
	)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		var reply protoMessage
		switch r.URL.Path {
		case methodHealth:
			reply = reply.withNumber(fieldHealth, serving)
		case methodCredentials:
			request, _ := io.ReadAll(io.LimitReader(r.Body, 4096))
			// With no login to give, BuildKit tries without.
			login, _ := logins.Lookup(r.Context(), protoMessage(request[min(headerSize, len(request)):]).text(fieldHost))
			if login.IdentityToken == "" {
				reply = reply.withText(fieldUsername, login.Username)
			}
			reply = reply.withText(fieldSecret, cmp.Or(login.IdentityToken, login.Password))
		default:
			w.Header().Set("Grpc-Status", statusUnimplemented)
			return
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", statusOK)
		_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(reply))), reply...))
	})
}

// oneConn is a listener for a connection that is already open.
type oneConn struct {
	conn net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
func (*oneConn) Close() error     { return nil }
