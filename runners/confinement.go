package runners

import (
	"context"
	"net"
)

// Confiner is a [Host] that can hold a process to limits. It is found by type assertion, and a host
// that is not one enforces nothing.
type Confiner interface {
	// Confines reports what can be enforced here. The first call may start a process to find out.
	Confines(ctx context.Context) ConfinementSupport
	// StartConfined is like [Host.Start]. If a limit cannot be enforced, or setting it up fails,
	// it returns an error and the command has not run.
	StartConfined(ctx context.Context, cmd Command, limits Confinement) (ConfinedProcess, error)
	// DialWithin connects to a TCP address from the network namespace of a process of the host,
	// such as a rootless container's.
	DialWithin(ctx context.Context, pid int, address string) (net.Conn, error)
}

// ConfinedProcess is a [Process] that is held to a [Confinement].
type ConfinedProcess interface {
	Process
	// OutOfMemory reports, once Wait has returned, whether the memory limit killed any process of the tree.
	OutOfMemory() bool
	// Dial connects to a TCP port on the process's own 127.0.0.1.
	Dial(ctx context.Context, port uint16) (net.Conn, error)
}

// Confinement is what a process and its descendants are held to. Even under the zero value they
// see no other process, gain no privilege, have only the basic devices, and reach none of the
// host's Unix sockets outside Write. All paths are absolute.
type Confinement struct {
	// Write holds the paths that stay writable whatever else is set, the workspace among them.
	// They must exist.
	Write []string
	// Read holds further paths that are readable. Those that do not exist are left out.
	Read []string
	// ReadOnlyRoot makes everything else read-only, but for an empty /tmp of the process's own.
	ReadOnlyRoot bool
	// ListedOnly is like ReadOnlyRoot, and leaves nothing else in sight but the system's folders.
	ListedOnly bool
	// Hide holds files, sockets and folders to keep out of reach, even within Read and Write.
	// What Read or Write names inside a hidden folder stays.
	Hide []string

	Network NetworkAccess
	// Forwards and Gateway, which may be nil, are the only ways out of a private network.
	Forwards []Forward
	Gateway  *Gateway

	// CPUs, Memory (bytes) and Pids (threads count) bound the whole tree. Zero is no limit.
	CPUs   float64
	Memory int64
	Pids   int64
	// MaxFileSize bounds each file that is written, in bytes.
	MaxFileSize int64
}

// NetworkAccess is the network that a confined process has.
type NetworkAccess string

const (
	// NetworkOpen is the host's network, and the zero value.
	NetworkOpen NetworkAccess = ""
	// NetworkNone is a loopback interface of the process's own, and nothing else.
	NetworkNone NetworkAccess = "none"
	// NetworkPrivate is the same, with [Confinement.Forwards] answering on it.
	NetworkPrivate NetworkAccess = "private"
)

// Forward relays a TCP port of a private localhost, for as long as the program that started the
// process lives.
type Forward struct {
	Port uint16
	// Dial makes the connection that each one to Port is joined to.
	Dial func(context.Context) (net.Conn, error)
}

// ConfinementSupport says how a host enforces each part of a [Confinement].
type ConfinementSupport struct {
	// Isolation is what every confined process gets. Without it nothing else is enforced.
	Isolation   Mechanism `json:"isolation"`
	Paths       Mechanism `json:"paths"`
	Network     Mechanism `json:"network"`
	CPUs        Mechanism `json:"cpus"`
	Memory      Mechanism `json:"memory"`
	Pids        Mechanism `json:"pids"`
	MaxFileSize Mechanism `json:"max_file_size"`
	// Entry is what [Confiner.DialWithin] takes.
	Entry   Mechanism `json:"entry"`
	Gateway Mechanism `json:"gateway"`
}

// Mechanism says by what means a limit is enforced, or else why it is not.
type Mechanism struct {
	Means  string `json:"means,omitempty"`
	WhyNot string `json:"why_not,omitempty"`
}

// Enforced reports whether the limit holds.
func (m Mechanism) Enforced() bool { return m.Means != "" }

// NoConfinement is the support of a host that enforces nothing.
func NoConfinement(why string) ConfinementSupport {
	no := Mechanism{WhyNot: why}
	return ConfinementSupport{no, no, no, no, no, no, no, no, no}
}
