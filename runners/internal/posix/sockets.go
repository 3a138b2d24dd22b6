package posix

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// ParseSockets reads any mix of the kernel's tcp, tcp6 and unix tables.
func ParseSockets(tables string) runners.Sockets {
	const (
		tcpListening  = "0A"
		unixListening = "00010000"
	)
	var found runners.Sockets
	for line := range strings.Lines(tables) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		at, ok := parseAddress(fields[1])
		switch {
		case fields[3] == unixListening:
			found.Unix = true
		case fields[3] != tcpListening || !ok:
		case at.Addr().IsLoopback():
			found.Loopback = append(found.Loopback, int(at.Port()))
		default:
			found.Open = append(found.Open, int(at.Port()))
		}
	}
	return found
}

// parseAddress reads "0100007F:1538", whose address is in little-endian words of four bytes.
func parseAddress(text string) (netip.AddrPort, bool) {
	address, portText, _ := strings.Cut(text, ":")
	raw, hexErr := hex.DecodeString(address)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	ip, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), ok && hexErr == nil && portErr == nil
}
