package confine

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func TestListedPaths(t *testing.T) {
	t.Parallel()
	onEachKernel(t, func(t *testing.T, b *box) {
		for _, name := range []string{"secret", "data/a", "data2/a", "out/a"} {
			b.file(name)
		}
		assert.NilError(t, os.Symlink("data", b.root+"/linked"))
		limits := runners.Confinement{ListedOnly: true, Read: []string{b.root + "/linked", "/no/such"}, Write: []string{b.root + "/out"}}
		b.allows(limits, `cat $ROOT/linked/a /etc/passwd >$ROOT/out/b; mkdir d; echo >f; mv f d; mktemp; ls / >/dev/null`)
		b.stops(limits,
			`cat $ROOT/secret`,
			`cat $ROOT/data2/a`,
			`cat $ROOT/data/../secret`,
			`ln -sf $ROOT/secret link; cat link`,
			`echo >$ROOT/data/a`,
			`echo >$ROOT/new`,
			`chmod 600 $ROOT/data/a`,
			`ln -f $ROOT/data/a hard`)
		_, err := os.Stat(b.root + "/out/b")
		assert.NilError(t, err)
	})
}

func TestReadOnlyRoot(t *testing.T) {
	t.Parallel()
	onEachKernel(t, func(t *testing.T, b *box) {
		b.file("outside")
		limits := runners.Confinement{ReadOnlyRoot: true}
		private := "/tmp/" + rand.Text()
		assert.Equal(t, b.allows(limits, `cat $ROOT/outside; echo >inside; echo >`+private), "contents")
		_, err := os.Stat(private)
		assert.ErrorIs(t, err, os.ErrNotExist)
		b.stops(limits, `echo >$ROOT/outside`, `rm $ROOT/outside`)
		b.allows(runners.Confinement{}, `echo >$ROOT/outside`)
	})
}

func TestTheCallerIsOutOfReach(t *testing.T) {
	t.Parallel()
	onEachKernel(t, func(_ *testing.T, b *box) {
		b.file("state/record")
		b.stops(runners.Confinement{},
			`cat ../record`,
			`echo >$ROOT/state/forged`,
			`umount -l $ROOT/state/work/.. 2>/dev/null || true; cat $ROOT/state/record`,
			`cat /proc/$PPID/root$ROOT/state/record`,
			fmt.Sprintf(`grep -qa PATH= /proc/%d/environ`, os.Getpid()),
			fmt.Sprintf(`kill -0 %d`, os.Getpid()),
			`grep -q 'NoNewPrivs:.0' /proc/self/status`)
		b.allows(runners.Confinement{}, `test ! -w /proc/sys/kernel/core_pattern; test -z "$(find /dev -type b)"; test ! -e /proc/$$/fd/3 -a ! -e /proc/$$/fd/5`)
	}, landlockScopes)
}

func TestUnixSockets(t *testing.T) {
	t.Parallel()
	onEachKernel(t, func(t *testing.T, b *box) {
		outside := serve(t, "unix", b.root+"/s", "")
		hidden := serve(t, "unix", b.workspace+"/s", "")
		abstract := serve(t, "unix", "@"+rand.Text(), "")
		for _, network := range []runners.NetworkAccess{runners.NetworkOpen, runners.NetworkNone} {
			b.stops(runners.Confinement{Network: network, Hide: []string{hidden}},
				`$SELF act dial unix `+outside, `$SELF act dial unix `+hidden, `$SELF act dial unix `+abstract)
		}
		b.stops(runners.Confinement{Network: runners.NetworkNone, ListedOnly: true}, `$SELF act dial unix `+outside)
		b.allows(runners.Confinement{Network: runners.NetworkNone}, `$SELF act dial unix `+hidden)
		b.allows(runners.Confinement{}, `$SELF act dial tcp `+serve(t, "tcp", "127.0.0.1:0", ""))
	}, landlockScopes)
}

func TestAnAllowedPathCannotBeRedirected(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	out := filepath.Join(b.workspace, "out")
	assert.NilError(t, os.Symlink(b.root, out))
	_, err := b.StartConfined(t.Context(), b.command("true", runners.Streams{}), b.complete(runners.Confinement{Write: []string{out}}))
	assert.ErrorContains(t, err, "list its target instead")
}

func TestPrivateLocalhost(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	web, other := serve(t, "tcp", "127.0.0.1:0", "web"), serve(t, "tcp", "127.0.0.1:0", "other")
	limits := runners.Confinement{Network: runners.NetworkPrivate, Forwards: []runners.Forward{
		{Port: 8080, Dial: func(ctx context.Context) (net.Conn, error) { return b.Dial(ctx, "tcp", web) }},
		{Port: 80, Dial: func(ctx context.Context) (net.Conn, error) { return b.Dial(ctx, "tcp", other) }},
		{Port: 81, Dial: func(context.Context) (net.Conn, error) { return nil, net.ErrClosed }},
	}}
	assert.Equal(t, b.allows(limits, `$SELF act dial tcp localhost:8080; $SELF act dial tcp 127.0.0.1:80`), "webother")
	b.stops(limits, `$SELF act dial tcp `+web)
	b.stops(runners.Confinement{Network: runners.NetworkNone}, `$SELF act dial tcp `+web)
	status, _ := b.run(limits, `$SELF act dial tcp 127.0.0.1:81`)
	assert.Equal(t, status, 1)
}

func TestTwoProcessesHaveTheSamePort(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	servers := map[string]runners.ConfinedProcess{}
	for _, name := range []string{"one", "two"} {
		output, stdout, err := os.Pipe()
		assert.NilError(t, err)
		defer output.Close()
		servers[name] = b.begin(runners.Confinement{Network: runners.NetworkPrivate},
			`$SELF act serve tcp 127.0.0.1:8080 `+name, runners.Streams{Stdout: stdout})
		stdout.Close()
		line, _ := bufio.NewReader(output).ReadString('\n')
		assert.Equal(t, line, "listening\n")
	}
	for name, server := range servers {
		_, err := server.Dial(t.Context(), 8081)
		assert.ErrorContains(t, err, "refused")
		conn, err := server.Dial(t.Context(), 8080)
		assert.NilError(t, err)
		answer, err := io.ReadAll(conn)
		conn.Close()
		assert.NilError(t, err)
		assert.Equal(t, string(answer), name)
		assert.Equal(t, b.wait(server), 0)
	}
}
