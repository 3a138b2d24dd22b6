package posix

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func TestReadingTheKernelsSocketTables(t *testing.T) {
	const unix = "0000000000000000: 00000002 00000000 00010000 0001 01 4242 /run/postgresql/.s.PGSQL.5432\n"
	port := []int{5432}
	for _, c := range []struct {
		name, tables string
		want         runners.Sockets
	}{
		{"Docker's resolver", "0: 0B00007F:A1B3 00000000:0000 0A 00000000:00000000\n", runners.Sockets{Loopback: []int{0xA1B3}}},
		{"every IPv4 address", "1: 00000000:1538 00000000:0000 0A\n" + unix, runners.Sockets{Open: port, Unix: true}},
		{"every IPv6 address", "1: 00000000000000000000000000000000:1538 0:0000 0A\n", runners.Sockets{Open: port}},
		{"IPv4 loopback", "1: 0100007F:1538 00000000:0000 0A\n", runners.Sockets{Loopback: port}},
		{"IPv6 loopback", "1: 00000000000000000000000001000000:1538 0:0000 0A\n", runners.Sockets{Loopback: port}},
		{"IPv4 loopback mapped into IPv6", "1: 0000000000000000FFFF00000100007F:1538 0:0000 0A\n", runners.Sockets{Loopback: port}},
		{"a connection", "1: 0200C80A:1538 0300C80A:9C40 01\n", runners.Sockets{}},
		{"a torn line", "1: 00000:15 38 0A\n1: 0000", runners.Sockets{}},
	} {
		t.Run(c.name, func(t *testing.T) { assert.DeepEqual(t, ParseSockets(c.tables), c.want) })
	}
}
