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
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/cuebox/cuebox/runners/internal/credentials"
)

// The gRPC methods that a session answers.
const (
	methodCredentials = "/moby.filesync.v1.Auth/Credentials"
	methodSecret      = "/moby.buildkit.secrets.v1.Secrets/GetSecret"
	methodHealth      = "/grpc.health.v1.Health/Check"
)

// session is the connection over which BuildKit calls back, in gRPC, for registry logins and secrets.
// Without one it cannot fetch even a public image.
type session struct {
	id     string
	conn   net.Conn
	server *http.Server
}

func openSession(ctx context.Context, api *client.Client, handler http.Handler) (*session, error) {
	id := rand.Text()
	conn, err := api.DialHijack(ctx, "http://"+client.DummyHost+"/session", "h2c", http.Header{
		"X-Docker-Expose-Session-Uuid":        {id},
		"X-Docker-Expose-Session-Name":        {"cuebox"},
		"X-Docker-Expose-Session-Grpc-Method": {methodCredentials, methodSecret, methodHealth},
	})
	if err != nil {
		return nil, fmt.Errorf("open a BuildKit session: %w", err)
	}
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetUnencryptedHTTP2(true)
	// Serve returns as soon as the listener has no more to give, and the connection is served on.
	_ = server.Serve(&oneConn{conn: conn})
	return &session{id, conn, server}, nil
}

func (s *session) close() {
	s.server.Close()
	s.conn.Close()
}

func sessionHandler(logins credentials.Store, secrets map[string]string) http.Handler {
	const (
		headerSize                                    = 5 // A flag for compression, and the length.
		statusOK, statusNotFound, statusUnimplemented = "0", "5", "12"
		fieldHost, fieldUsername, fieldPassword       = 1, 1, 2
		fieldID, fieldData                            = 1, 1
		fieldHealth, serving                          = 1, 1
	)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		asked := func(field protowire.Number) string {
			request, _ := io.ReadAll(io.LimitReader(r.Body, 4096))
			return protoMessage(request[min(headerSize, len(request)):]).text(field)
		}
		var reply protoMessage
		switch r.URL.Path {
		case methodHealth:
			reply = reply.withNumber(fieldHealth, serving)
		case methodCredentials:
			// With no login to give, BuildKit tries without.
			login, _ := logins.Lookup(r.Context(), asked(fieldHost))
			if login.IdentityToken == "" {
				reply = reply.withText(fieldUsername, login.Username)
			}
			reply = reply.withText(fieldPassword, cmp.Or(login.IdentityToken, login.Password))
		case methodSecret:
			secret, known := secrets[asked(fieldID)]
			if !known {
				w.Header().Set("Grpc-Status", statusNotFound)
				return
			}
			reply = reply.withText(fieldData, secret)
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
