package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// maxHead bounds the head of an HTTP request.
const maxHead = 128 << 10

var errMalformed = errors.New("the request is malformed")

// Send copies what a client sends to the real host. It ends with an error, before the host
// has it, at a TLS hello or an HTTP request that names a host which is not allowed.
func (g *Gateway) Send(outer, inner net.Conn) error {
	from, to := ends(inner)
	dialled := g.nameOf(to.Addr())
	err := inspect(outer, inner, func(authority string) bool {
		name, port := splitAuthority(authority, to.Port())
		return name == dialled || name == to.Addr().String() || g.report(from, name, port, judge(g.config.Rules, name, port))
	})
	if errors.Is(err, errMalformed) {
		g.report(from, dialled, to.Port(), runners.HostUnclear)
	}
	if tcp, ok := inner.(*net.TCPConn); ok && (errors.Is(err, errRefused) || errors.Is(err, errMalformed)) {
		_ = tcp.SetLinger(0) // An orderly end could pass for an empty answer.
		tcp.Close()
	}
	return err
}

func splitAuthority(authority string, usual uint16) (name string, port uint16) {
	parts := url.URL{Host: authority}
	if number, err := strconv.ParseUint(parts.Port(), 10, 16); err == nil && number > 0 {
		usual = uint16(number)
	}
	if address, err := netip.ParseAddr(parts.Hostname()); err == nil {
		return address.String(), usual
	}
	return canonical(parts.Hostname()), usual
}

// inspector passes one direction of a connection on. It holds nothing back from a protocol that it does not know.
type inspector struct {
	to     io.Writer
	from   *bufio.Reader
	allows func(authority string) bool
}

func inspect(to io.Writer, from io.Reader, allows func(authority string) bool) error {
	i := inspector{to, bufio.NewReader(from), allows}
	for {
		switch again, err := i.next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !again:
			_, err := i.from.WriteTo(to) // It leaves the copying to the kernel.
			return err
		}
	}
}

// next passes a hello or a request on, and reports whether another may follow.
func (i inspector) next() (again bool, err error) {
	if _, err := i.from.Peek(1); err != nil {
		return false, err
	}
	if i.beginsHello() {
		return false, i.hello()
	}
	line, err := i.requestLine()
	if err != nil || line == nil {
		return false, err
	}
	return true, i.request(line)
}

func (i inspector) buffered() []byte {
	data, _ := i.from.Peek(i.from.Buffered())
	return data
}

// beginsHello waits for more only while what has come could be a handshake record that holds a ClientHello.
func (i inspector) beginsHello() bool {
	for n, fits := range []func(byte) bool{
		func(kind byte) bool { return kind == 22 },
		func(major byte) bool { return major == 3 },
		func(minor byte) bool { return minor <= 4 },
		func(length byte) bool { return length <= 0x48 },
		func(byte) bool { return true },
		func(message byte) bool { return message == 1 },
	} {
		if data, err := i.from.Peek(n + 1); err != nil || !fits(data[n]) {
			return false
		}
	}
	return true
}

// hello checks a TLS ClientHello and passes it on. crypto/tls reads it, in however many pieces it comes.
func (i inspector) hello() error {
	var seen bytes.Buffer
	verdict := errMalformed
	_ = tls.Server(readOnlyConn{Reader: io.TeeReader(i.from, &seen)}, &tls.Config{ //nolint:noctx // it ends with the connection
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			verdict = nil
			if hello.ServerName != "" && !i.allows(hello.ServerName) {
				verdict = errRefused
			}
			return nil, io.EOF
		},
	}).Handshake()
	if verdict != nil {
		return verdict
	}
	_, err := seen.WriteTo(i.to)
	return err
}

// readOnlyConn discards what is written to it.
type readOnlyConn struct {
	net.Conn
	io.Reader
}

func (c readOnlyConn) Read(p []byte) (int, error) { return c.Reader.Read(p) }
func (readOnlyConn) Write(p []byte) (int, error)  { return len(p), nil }

func isRequestLine(line []byte) bool {
	words := bytes.Fields(line)
	return len(words) >= 3 && bytes.HasPrefix(bytes.ToUpper(words[len(words)-1]), []byte("HTTP/1."))
}

// requestLine passes on all but the end of an HTTP request's first line, and returns that line. For other protocols it returns nil.
func (i inspector) requestLine() (line []byte, err error) {
	for {
		if _, err := i.from.Peek(1); err != nil {
			return nil, err
		}
		data := i.buffered()
		if len(line) == 0 { // A server passes over empty lines.
			if blank := len(data) - len(bytes.TrimLeft(data, "\r\n")); blank > 0 {
				if _, err := io.CopyN(i.to, i.from, int64(blank)); err != nil {
					return nil, err
				}
				continue
			}
		}
		data, _, whole := bytes.Cut(data, []byte("\n"))
		line = append(line, data...)
		method, _, _ := bytes.Cut(line[:min(len(line), 33)], []byte(" "))
		switch {
		case len(method) > 32 || bytes.ContainsFunc(method, func(r rune) bool { return r != '-' && r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }):
			return nil, nil
		case len(line) > maxHead && bytes.HasPrefix(line[len(method):], []byte(" /")):
			return nil, errMalformed
		case len(line) > maxHead, whole && !isRequestLine(line):
			return nil, nil
		}
		if _, err := io.CopyN(i.to, i.from, int64(len(data))); err != nil || whole {
			return line, err
		}
	}
}

// request checks the rest of a request's head, and passes it on with the body.
func (i inspector) request(line []byte) error {
	head, err := i.untilBlankLine(line)
	if err != nil {
		return err
	}
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	if err != nil {
		return errMalformed
	}
	// Where the first line names a host too, net/http drops the header.
	headers, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(head[len(line)+1:]))).ReadMIMEHeader()
	for _, authority := range []string{request.Host, headers.Get("Host")} {
		if authority = strings.TrimSpace(authority); authority != "" && !i.allows(authority) {
			return errRefused
		}
	}
	if _, err := i.to.Write(head[len(line):]); err != nil {
		return err
	}
	if request.ContentLength < 0 {
		return i.chunks()
	}
	_, err = io.CopyN(i.to, i.from, request.ContentLength)
	return err
}

// untilBlankLine appends to text up to the end of the first empty line.
func (i inspector) untilBlankLine(text []byte) ([]byte, error) {
	for !bytes.HasSuffix(text, []byte("\n\n")) && !bytes.HasSuffix(text, []byte("\n\r\n")) {
		more, err := i.from.ReadSlice('\n')
		text = append(text, more...)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		} else if len(text) > maxHead {
			return nil, errMalformed
		}
	}
	return text, nil
}

// chunks passes a body on in chunks of its own, so that the host cannot take it to end elsewhere.
func (i inspector) chunks() error {
	chunked := httputil.NewChunkedWriter(i.to)
	if _, err := io.Copy(chunked, httputil.NewChunkedReader(i.from)); err != nil {
		return err
	}
	trailer, err := i.untilBlankLine([]byte("0\r\n"))
	if err == nil {
		_, err = i.to.Write(trailer)
	}
	return err
}
