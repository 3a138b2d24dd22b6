package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	methodSecret      = "/moby.buildkit.secrets.v1.Secrets/GetSecret"
	methodFiles       = "/moby.filesync.v1.FileSync/DiffCopy"
	methodHealth      = "/grpc.health.v1.Health/Check"
)

// session is the connection over which BuildKit calls back, in gRPC, for registry logins, secrets and files.
// Without one it cannot fetch even a public image.
type session struct {
	id     string
	conn   net.Conn
	server *http.Server
}

func openSession(ctx context.Context, api *client.Client, offered offer) (*session, error) {
	id := rand.Text()
	conn, err := api.DialHijack(ctx, "http://"+client.DummyHost+"/session", "h2c", http.Header{
		"X-Docker-Expose-Session-Uuid": {id},
		"X-Docker-Expose-Session-Name": {"cuebox"},
		// Under a key that it knows, BuildKit takes a file of the same size and time to be unchanged.
		"X-Docker-Expose-Session-Sharedkey":   {id},
		"X-Docker-Expose-Session-Grpc-Method": {methodCredentials, methodSecret, methodFiles, methodHealth},
	})
	if err != nil {
		return nil, fmt.Errorf("open a BuildKit session: %w", err)
	}
	server := &http.Server{Handler: rpcHandler(offered.answer), Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetUnencryptedHTTP2(true)
	// Serve returns as soon as the listener has no more to give, and the connection is served on.
	_ = server.Serve(&oneConn{conn: conn})
	return &session{id, conn, server}, nil
}

func (s *session) close() {
	s.server.Close()
	s.conn.Close()
}

// offer is what a session gives BuildKit.
type offer struct {
	logins  credentials.Store
	secrets map[string]string
	// files is nil if the context is uploaded.
	files *servedContext
}

func (o offer) answer(call rpc) error {
	const (
		fieldHost, fieldUsername, fieldPassword = 1, 1, 2
		fieldID, fieldData                      = 1, 1
		fieldHealth, serving                    = 1, 1
	)
	method := call.request.URL.Path
	if method == methodFiles && o.files != nil {
		return o.files.send(call)
	}
	request, err := call.receive()
	if err != nil {
		return err
	}
	var reply protoMessage
	switch method {
	case methodHealth:
		reply = reply.withNumber(fieldHealth, serving)
	case methodCredentials:
		// With no login to give, BuildKit tries without.
		login, _ := o.logins.Lookup(call.request.Context(), request.text(fieldHost))
		if login.IdentityToken == "" {
			reply = reply.withText(fieldUsername, login.Username)
		}
		reply = reply.withText(fieldPassword, cmp.Or(login.IdentityToken, login.Password))
	case methodSecret:
		secret, known := o.secrets[request.text(fieldID)]
		if !known {
			return fs.ErrNotExist
		}
		reply = reply.withText(fieldData, secret)
	default:
		return errors.ErrUnsupported
	}
	call.send(reply)
	return nil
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
