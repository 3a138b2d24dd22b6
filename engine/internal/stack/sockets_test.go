package stack

import (
	"testing"

	"gotest.tools/v3/assert"
)

func TestWhatSocketsSayOfAServerOnPort5432(t *testing.T) {
	const (
		dockerDNS = "0: 0B00007F:A1B3 00000000:0000 0A 00000000:00000000\n"
		unix      = "0000000000000000: 00000002 00000000 00010000 0001 01 4242 /run/postgresql/.s.PGSQL.5432\n"
	)
	for _, c := range []struct {
		name, tables         string
		serves, initialising bool
	}{
		{"nothing but Docker's resolver", dockerDNS, false, false},
		{"every IPv4 address", "1: 00000000:1538 00000000:0000 0A\n" + unix, true, false},
		{"every IPv6 address", "1: 00000000000000000000000000000000:1538 0:0000 0A\n", true, false},
		{"a Unix socket", dockerDNS + unix, false, true},
		{"IPv4 loopback", "1: 0100007F:1538 00000000:0000 0A\n", false, true},
		{"IPv6 loopback", "1: 00000000000000000000000001000000:1538 0:0000 0A\n", false, true},
		{"IPv4 loopback mapped into IPv6", "1: 0000000000000000FFFF00000100007F:1538 0:0000 0A\n", false, true},
		{"another port", "1: 00000000:0050 00000000:0000 0A\n", false, false},
		{"a connection", "1: 0200C80A:1538 0300C80A:9C40 01\n", false, false},
		{"a torn line", "1: 00000:15 38 0A\n1: 0000", false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			seen := parseSockets(c.tables)
			assert.Equal(t, seen.serves([]int{5432}), c.serves)
			assert.Equal(t, seen.initialising([]int{5432}), c.initialising)
		})
	}
}
