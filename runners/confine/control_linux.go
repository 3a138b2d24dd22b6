package confine

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

const (
	packets          = "unixpacket"
	addressVariable  = "CUEBOX_CONFINE_ADDRESS"
	passwordVariable = "CUEBOX_CONFINE_PASSWORD"
)

// request is all that the helper's stages are told. It travels as a file, since it may be large.
type request struct {
	Helper []string
	// Args is empty for a rehearsal.
	Args, Env    []string
	Dir          string
	Terminal     bool
	Limits       runners.Confinement
	Landlock     int
	Cgroups      int // how many cgroup.procs files follow the request
	PidsByRlimit bool
	Gateway      bool
}

// files returns the request, and then the files that let a process into the cgroup.
func (r request) files(group cgroup) ([]*os.File, error) {
	fd, err := unix.MemfdCreate("request", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	files := []*os.File{os.NewFile(uintptr(fd), "request")}
	for _, dir := range group {
		members, err := os.OpenFile(filepath.Join(dir, "cgroup.procs"), os.O_WRONLY, 0)
		if err != nil {
			return files, err
		}
		files = append(files, members)
	}
	// Unlike JSON, gob keeps arguments that are not UTF-8.
	return files, gob.NewEncoder(files[0]).Encode(r)
}

func readRequest(file *os.File) (r request, err error) {
	err = gob.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&r)
	return r, err
}

// message is one packet between the caller and the helper.
type message struct {
	Password string `json:",omitempty"`
	// Port comes with a listener to relay or, from the caller, asks for a connection.
	Port    uint16 `json:",omitempty"`
	Started bool   `json:",omitempty"`
	Error   string `json:",omitempty"`
	// Gateway comes with the channel to a link. On that, Link describes it, Listen asks for a listener, and an empty message for a bare socket.
	Gateway bool           `json:",omitempty"`
	Link    *link          `json:",omitempty"`
	Listen  netip.AddrPort `json:",omitzero"`

	files []*os.File
}

type channel struct{ *net.UnixConn }

func (c channel) send(m message, files ...*os.File) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err = c.WriteMsgUnix(data, rights, nil)
	return err
}

func (c channel) receive() (m message, err error) {
	const maxFiles = 4 // a request and three cgroups
	data, rights := make([]byte, 16<<10), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLen, _, _, err := c.ReadMsgUnix(data, rights)
	if err != nil {
		return m, err
	}
	controls, err := unix.ParseSocketControlMessage(rights[:rightsLen])
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control) // No other kind is ever asked for.
		for _, fd := range fds {
			m.files = append(m.files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	err = errors.Join(err, json.Unmarshal(data[:n], &m))
	return m, err
}

// hand sends a socket, which it closes, or else why there is none.
func (c channel) hand(socket *os.File, err error) {
	if err != nil {
		_ = c.send(message{Error: err.Error()}) // If that fails, nobody is waiting.
		return
	}
	defer socket.Close()
	_ = c.send(message{}, socket)
}

// take receives what the other side hands over.
func take[Socket any](c channel, open func(*os.File) (Socket, error)) (none Socket, err error) {
	m, err := c.receive()
	defer closeAll(m.files)
	if err == nil && len(m.files) == 0 {
		err = errors.New(m.Error)
	}
	if err != nil {
		return none, err
	}
	return open(m.files[0])
}

// fileOf turns a socket that was just opened into a file.
func fileOf(socket interface {
	io.Closer
	File() (*os.File, error)
}, err error,
) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return socket.File()
}

func channelPair() (ours channel, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return channel{}, nil, err
	}
	own, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	defer own.Close()
	if ours, err = channelOf(own); err != nil {
		theirs.Close()
	}
	return ours, theirs, err
}

// acceptHelper turns away whoever else finds the socket, whose name any user can list.
func acceptHelper(listener *net.UnixListener, password string) (channel, error) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return channel{}, err
		}
		_ = conn.SetReadDeadline(time.Now().Add(30 * time.Second))
		m, err := channel{conn}.receive()
		closeAll(m.files)
		if err == nil && m.Password == password {
			return channel{conn}, conn.SetReadDeadline(time.Time{})
		}
		conn.Close()
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
