package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func TestWhichNamesAreAllowed(t *testing.T) {
	listed := runners.HostRules{Allowed: runners.HostList{"a.test", "b.test:22", "*.c.test"}}
	audit := runners.HostRules{Audit: true, Ceilings: []runners.HostList{{"*.test"}, {"a.test", "d.test:1"}}}
	for _, c := range []struct {
		rules runners.HostRules
		name  string
		port  uint16
		want  runners.HostRefusal
	}{
		{listed, "a.test", 1, ""},
		{listed, "b.test", 22, ""},
		{listed, "b.test", 0, ""},
		{listed, "x.y.c.test", 1, ""},
		{listed, "b.test", 2, runners.HostNotListed},
		{listed, "x.a.test", 1, runners.HostNotListed},
		{listed, "c.test", 1, runners.HostNotListed},
		{listed, "xc.test", 1, runners.HostNotListed},
		{listed, "a.test.evil", 1, runners.HostNotListed},
		{listed, ".c.test", 1, runners.HostNoName},
		{listed, "evil/.c.test", 1, runners.HostNoName},
		{listed, "*.c.test", 1, runners.HostNoName},
		{runners.HostRules{Audit: true}, "x.test", 1, ""},
		{runners.HostRules{Audit: true}, "203.0.113.1", 1, runners.HostNoName},
		{runners.HostRules{Audit: true}, "2001:db8::a", 1, runners.HostNoName},
		{runners.HostRules{Audit: true, Closed: true}, "x.test", 1, runners.HostClosed},
		{audit, "a.test", 1, ""},
		{audit, "b.test", 1, runners.HostForbidden},
		{audit, "d.test", 2, runners.HostForbidden},
	} {
		assert.Check(t, is.Equal(judge(c.rules, c.name, c.port), c.want), "%+v", c)
	}
}

func TestOnlyAnExactNameLeadsToAPrivateAddress(t *testing.T) {
	rules := runners.HostRules{Allowed: runners.HostList{"*.test", "a.test:1"}}
	underPolicy := runners.HostRules{Allowed: rules.Allowed, Ceilings: []runners.HostList{{"*.test"}}}
	public := netip.MustParseAddr("203.0.113.1")
	for text := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.169.254 100.100.100.200
		168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 ff02::1
		::ffff:127.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 2002:a00:1::`) {
		private := []netip.Addr{netip.MustParseAddr(text)}
		refusal := func(rules runners.HostRules, name string, port uint16) runners.HostRefusal {
			_, refusal := usable(rules, name, port, private)
			return refusal
		}
		assert.Check(t, refusal(rules, "a.test", 1) == "", text)
		assert.Check(t, refusal(rules, "a.test", 2) == runners.HostPrivate, text)
		assert.Check(t, refusal(rules, "b.test", 1) == runners.HostPrivate, text)
		assert.Check(t, refusal(underPolicy, "a.test", 1) == runners.HostForbidden, text)
		left, _ := usable(rules, "b.test", 1, append(private, public))
		assert.Check(t, len(left) == 1 && left[0] == public, text)
	}
	for _, text := range []string{"::ffff:203.0.113.1", "2001:db8::1", "64:ff9b::203.0.113.1"} {
		assert.Check(t, !isPrivate(netip.MustParseAddr(text)), text)
	}
}

// world is a gateway whose outside is made up.
type world struct {
	*Gateway
	address string
	log     []string
}

func newWorld(subnet string) *world {
	w := &world{address: "203.0.113.1"}
	w.Gateway = New(Config{
		Rules: runners.HostRules{Allowed: runners.HostList{"*.test"}}, Range: netip.MustParsePrefix(subnet),
		Report: func(_ netip.Addr, r runners.HostRequest) {
			if r.Refusal != "" {
				w.log = append(w.log, fmt.Sprint(r.Name, ": ", r.Refusal))
			}
		},
		Resolve: func(_ context.Context, name string) ([]netip.Addr, error) {
			w.log = append(w.log, "resolve "+name)
			if name == "missing.test" {
				return nil, &net.DNSError{IsNotFound: true}
			}
			return []netip.Addr{netip.MustParseAddr(w.address)}, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			w.log = append(w.log, "dial "+to.String())
			return nil, io.EOF
		},
	})
	return w
}

func (w *world) ask(name string, kind dnsmessage.Type) *dnsmessage.Message {
	return w.answer(context.Background(), netip.Addr{}, dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind}}})
}

func standInOf(reply *dnsmessage.Message) netip.Addr {
	return netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A)
}

type connectionTo struct {
	net.Conn
	address netip.Addr
}

func (c connectionTo) LocalAddr() net.Addr  { return &net.TCPAddr{IP: c.address.AsSlice(), Port: 80} }
func (c connectionTo) RemoteAddr() net.Addr { return c.LocalAddr() }

func TestANameThatTurnsPrivateIsNotDialled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld("198.18.0.0/20")
		inner := connectionTo{address: standInOf(w.ask("A.test.", dnsmessage.TypeA))}
		w.address = "169.254.169.254"
		for range 2 {
			_, _ = w.Dial(t.Context(), inner)
			time.Sleep(2 * freshFor)
		}
		assert.DeepEqual(t, w.log, []string{"resolve a.test", "dial 203.0.113.1:80", "resolve a.test", "a.test: " + string(runners.HostPrivate)})
	})
}

func TestOnlyAllowedNamesAreAskedOutside(t *testing.T) {
	w := newWorld("198.18.0.0/20")
	for _, kind := range []dnsmessage.Type{dnsmessage.TypeAAAA, dnsmessage.TypeTXT} {
		reply := w.ask("a.test.", kind)
		assert.Check(t, reply.RCode == dnsmessage.RCodeSuccess && len(reply.Answers) == 0)
	}
	for _, name := range []string{"other.example.", "1.0.0.10.in-addr.arpa.", "missing.test."} {
		assert.Check(t, is.Equal(w.ask(name, dnsmessage.TypeTXT).RCode, dnsmessage.RCodeNameError))
	}
	assert.DeepEqual(t, w.log, []string{"resolve a.test", "other.example: " + string(runners.HostNotListed), "resolve missing.test"})
}

func TestEachNameHasAStandInOfItsOwn(t *testing.T) {
	for subnet, room := range map[string]int{"10.0.0.48/28": 11, "198.18.3.0/24": 251, "10.0.192.0/18": 4091} {
		w := newWorld(subnet)
		for i := range room {
			name := fmt.Sprint("n", i, ".test")
			standIn := standInOf(w.ask(name+".", dnsmessage.TypeA))
			assert.Assert(t, w.Range().Contains(standIn.Next()) && standIn.Compare(Address(w.Range()).Next()) > 0, standIn)
			assert.Equal(t, w.nameOf(standIn), name)
		}
		assert.Equal(t, len(w.names), room)
		assert.Equal(t, w.ask("more.test.", dnsmessage.TypeA).RCode, dnsmessage.RCodeNameError)
		assert.Equal(t, w.log[len(w.log)-1], "more.test: "+string(runners.HostTooMany))
		assert.Equal(t, w.nameOf(standInOf(w.ask("n0.test.", dnsmessage.TypeA))), "n0.test")
	}
}

func TestAnAddressThatHangsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		addresses := []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("203.0.113.2")}
		began := time.Now()
		conn, err := dialFirst(t.Context(), func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if to.Addr() == addresses[0] {
				<-ctx.Done()
			} else if to.Addr() == addresses[2] {
				return connectionTo{address: to.Addr()}, nil
			}
			return nil, io.EOF
		}, addresses, 80)
		assert.NilError(t, err)
		assert.Equal(t, conn.LocalAddr().String(), "203.0.113.2:80")
		assert.Equal(t, time.Since(began), headStart)
	})
}

type recording struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recording) Write(p []byte) (int, error) { return r.sent.Write(p) }
func (*recording) Read([]byte) (int, error)      { return 0, io.EOF }

func helloTo(name string) string {
	var conn recording
	_ = tls.Client(&conn, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	return conn.sent.String()
}

// inTwoRecords cuts a hello before its name.
func inTwoRecords(hello string) string {
	rest := len(hello) - 15
	return hello[:3] + "\x00\x0a" + hello[5:15] + hello[:3] + string([]byte{byte(rest >> 8), byte(rest)}) + hello[15:]
}

func TestWhatNamesAnotherHostDoesNotArrive(t *testing.T) {
	const (
		good   = "GET / HTTP/1.1\r\nHost: good\r\n\r\n"
		bad    = "GET / HTTP/1.1\r\nhOsT:  bad \r\n\r\n"
		post   = "POST / HTTP/1.1\r\nHost: good\r\nContent-Length: 31\r\n\r\n"
		chunks = "POST / HTTP/1.1\r\nHost: good\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nTrailing: 1\r\n\r\n"
		opened = "GET / HTTP/1.1\r\nHost: good\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	)
	for _, c := range []struct {
		// passes arrives whole, and the end of stopped does not.
		passes, stopped string
		err             error
	}{
		{passes: good + good + "GET / HTTP/1.0\n\n"},
		{passes: post + bad + good},
		{passes: chunks + opened + "\x81\x01x" + bad},
		{passes: "SSH-2.0-OpenSSH\r\n" + bad},
		{passes: "GET key\r\n\x16\x03"},
		{passes: "\x16\x03\x00\x00\x01\x00 is a length"},
		{passes: "GET /" + strings.Repeat("x", 9000) + " HTTP/1.1\r\nCookie: " + strings.Repeat("x", 9000) + "\r\n\r\n"},
		{passes: helloTo("good") + bad},
		{passes: helloTo("")},
		{passes: inTwoRecords(helloTo("good"))},

		{"", bad, errRefused},
		{good + "\r\n", bad, errRefused},
		{post + strings.Repeat("x", 31), bad, errRefused},
		{chunks, bad, errRefused},
		{opened, bad, errRefused},
		{"", "GET http://bad/ HTTP/1.1\r\nHost: good\r\n\r\n", errRefused},
		{"", "GET http://good/ HTTP/1.1\r\nHost: bad\r\n\r\n", errRefused},
		{"", "CONNECT bad:443 HTTP/1.1\r\n\r\n", errRefused},
		{"CONNECT good:443 HTTP/1.1\r\n\r\n", helloTo("bad"), errRefused},
		{"", helloTo("bad"), errRefused},
		{"", inTwoRecords(helloTo("bad")), errRefused},
		{"", "GET / HTTP/1.1\r\nHost: good\r\nHost: bad\r\n\r\n", errMalformed},
		{"", "GET  /  http/1.1\r\nHost: bad\r\n\r\n", errMalformed},
		{"", "GET / HTTP/1.1\r\nPadding: " + strings.Repeat("x", maxHead) + "\r\nHost: bad\r\n\r\n", errMalformed},
		{"", "GET /" + strings.Repeat("x", maxHead) + " HTTP/1.1\r\nHost: bad\r\n\r\n", errMalformed},
		{"", "\x16\x03\x01\x00\x05\x01\x00\x00\x01bad", errMalformed},
	} {
		for _, deliver := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			var arrived strings.Builder
			err := inspect(&arrived, deliver(strings.NewReader(c.passes+c.stopped)), func(authority string) bool { return strings.HasPrefix(authority, "good") })
			assert.Check(t, errors.Is(err, c.err), "%v for %.80q", err, c.passes+c.stopped)
			rest, whole := strings.CutPrefix(arrived.String(), c.passes)
			assert.Check(t, whole && strings.HasPrefix(c.stopped, rest) && !strings.Contains(rest, "\n"), "%.80q arrived of %.80q", &arrived, c.passes+c.stopped)
		}
	}
}

func TestAClientThatWaitsForAnAnswerIsNotHeldUp(t *testing.T) {
	for _, first := range []string{"ping", "GET key", "\x00", "\r\n", "POST / HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			from, client := io.Pipe()
			defer client.Close()
			var arrived strings.Builder
			go inspect(&arrived, from, nil) //nolint:errcheck // it ends with the pipe
			fmt.Fprint(client, first)
			synctest.Wait()
			assert.Equal(t, arrived.String(), first)
		})
	}
}
