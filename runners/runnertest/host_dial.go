package runnertest

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"strings"
	"time"

	"gotest.tools/v3/assert"
)

// echoServer runs on the host, whose loopback need not be ours. It prints its address.
const echoServer = `
use IO::Socket;
my $path = shift;
my $server = $path ? IO::Socket::UNIX->new(Local => $path, Listen => 9) : IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 9);
syswrite STDOUT, ($path || "127.0.0.1:" . $server->sockport) . "\n";
while (my $client = $server->accept) {
	while (sysread $client, my $data, 4096) { print $client $data }
	print $client "bye";
}`

func dials(c *hostCase) {
	// The path of a socket must be short.
	socket := "/tmp/cuebox-test-" + rand.Text()
	defer c.run(c.command("rm", "-f", socket))
	for network, argument := range map[string]string{"tcp": "", "unix": socket} {
		server, output := c.watch(c.command("perl", "-e", echoServer, argument), 1)
		address := strings.TrimSpace(output.String())
		c.talk(network, address)
		assert.NilError(c, server.Kill(c.ctx))
		_, err := c.host.Dial(c.ctx, network, address)
		assert.ErrorContains(c, err, "refused", network)
	}
}

func (c *hostCase) talk(network, address string) {
	conn, err := c.host.Dial(c.ctx, network, address)
	assert.NilError(c, err)
	defer conn.Close()
	assert.NilError(c, conn.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorIs(c, err, os.ErrDeadlineExceeded)
	assert.NilError(c, conn.SetDeadline(time.Now().Add(hostPatience)))

	_, err = conn.Write([]byte{0xff})
	assert.NilError(c, err)
	_, err = io.ReadFull(conn, make([]byte, 1))
	assert.NilError(c, err)

	sent := make([]byte, 1<<20)
	rand.Read(sent)
	half, ok := conn.(interface{ CloseWrite() error })
	assert.Assert(c, ok, "an exec's input ends with a half-close")
	go func() {
		_, _ = conn.Write(sent)
		_ = half.CloseWrite()
	}()
	received, err := io.ReadAll(conn)
	assert.NilError(c, err)
	assert.Check(c, bytes.Equal(received, append(sent, "bye"...)), "got %d bytes", len(received))
}
