//go:build !linux

package podman

import "net"

// peerTraits finds nothing: Podman itself runs only on Linux.
func peerTraits(net.Conn) (traits, bool) { return traits{}, false }
