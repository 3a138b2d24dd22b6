package confine

import (
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

const dialPatience = 5 * time.Second

// setUpNetwork brings up the private loopback interface, and hands the caller its listeners.
func setUpNetwork(forwards []runners.Forward, control channel) error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up a private localhost: %w", err)
	}
	// The command has no privilege over this network, and nobody to protect low ports from.
	_ = writeSetting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
	for _, forward := range forwards {
		socket, err := listen(net.IPv4(127, 0, 0, 1), forward.Port)
		if err != nil {
			return fmt.Errorf("forward port %d: %w", forward.Port, err)
		}
		sockets := []*os.File{socket}
		// Many clients try ::1 first for "localhost". A machine may have no IPv6.
		if socket, err := listen(net.IPv6loopback, forward.Port); err == nil {
			sockets = append(sockets, socket)
		}
		err = control.send(message{Port: forward.Port}, sockets...)
		closeAll(sockets)
		if err != nil {
			return err
		}
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback)
}

func listen(ip net.IP, port uint16) (*os.File, error) {
	return fileOf(net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: int(port)}))
}

// dialOnRequest connects to ports on the command's localhost for the caller.
func dialOnRequest(control channel, dialing *sync.Mutex) {
	for {
		m, err := control.receive()
		if err != nil {
			return
		}
		dialing.Lock()
		control.hand(dial(m.Port))
		dialing.Unlock()
	}
}

func dial(port uint16) (*os.File, error) {
	conn, err := net.DialTimeout("tcp", fmt.Sprintf("127.0.0.1:%d", port), dialPatience)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.(*net.TCPConn).File()
}
