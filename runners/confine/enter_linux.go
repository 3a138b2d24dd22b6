package confine

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// enterProgram joins the namespaces, since a program with threads, as every Go program is, may not
// join a user namespace.
const enterProgram = "nsenter"

func entry() runners.Mechanism {
	if _, err := exec.LookPath(enterProgram); err != nil {
		return runners.Mechanism{WhyNot: "nsenter, from util-linux, is not installed"}
	}
	return runners.Mechanism{Means: enterProgram}
}

// DialWithin has a helper connect from inside and hand the socket over, so no data passes through it.
func (h *host) DialWithin(ctx context.Context, pid int, address string) (net.Conn, error) {
	control, theirs, err := channelPair()
	if err != nil {
		return nil, err
	}
	defer control.Close()
	var said bytes.Buffer
	helper := h.entering(ctx, pid, stageDial)
	helper.Env, helper.ExtraFiles, helper.Stderr = []string{addressVariable + "=" + address}, []*os.File{theirs}, &said
	err = helper.Run()
	theirs.Close()
	if err != nil && said.Len() > 0 {
		return nil, errors.New(strings.TrimSpace(said.String()))
	} else if err != nil {
		return nil, err
	}
	return take(control, net.FileConn)
}

// entering returns the command that runs a stage of the helper in the network namespace of a process.
func (h *host) entering(ctx context.Context, pid int, stage string) *exec.Cmd {
	args := []string{"--target", strconv.Itoa(pid), "--net"}
	if os.Geteuid() != 0 {
		args = append(args, "--user", "--preserve-credentials")
	}
	return exec.CommandContext(ctx, enterProgram, slices.Concat(args, []string{"--"}, h.helper, []string{stage})...)
}

func handOverConnection(address string) error {
	control, err := channelOf(inherit(reportFD))
	if err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", address, dialPatience)
	if err != nil {
		return err
	}
	socket, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	return control.send(message{}, socket)
}

func channelOf(socket *os.File) (channel, error) {
	conn, err := net.FileConn(socket)
	if unixConn, ok := conn.(*net.UnixConn); ok {
		return channel{unixConn}, nil
	}
	return channel{}, errors.Join(errors.New("no channel was inherited"), err)
}
