//go:build unix

package local

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

const (
	// A terminal that a child in the background keeps open counts as drained
	// once it has been quiet for terminalQuiet, or has yielded terminalBacklog.
	terminalQuiet   = 200 * time.Millisecond
	terminalBacklog = 256 << 10
	endOfInput      = 'D' & 0x1f
)

func (w *wiring) attachTerminal(streams runners.Streams) error {
	ours, theirs, err := openTerminal()
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	resize(ours, streams.Terminal.Size)
	w.stdin, w.stdout, w.stderr, w.terminal = theirs, theirs, theirs, true
	exited, copied := make(chan struct{}), make(chan struct{})
	go func() {
		defer ours.Close()
		showTerminal(streams.Stdout, ours, exited)
		close(copied)
		_ = ours.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, ours)
	}()
	w.onStart = append(w.onStart, func() {
		go typeInto(ours, streams.Stdin)
		go followSize(ours, streams.Terminal.Resized, exited)
	})
	w.onFinish = append(w.onFinish, func() {
		theirs.Close()
		_ = ours.SetReadDeadline(time.Now().Add(terminalQuiet))
		close(exited)
		<-copied
	})
	return nil
}

// openTerminal returns our end in non-blocking mode, which deadlines need.
func openTerminal() (ours, theirs *os.File, err error) {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	_ = unix.SetNonblock(fd, true) // It fails only for a bad descriptor.
	return os.NewFile(uintptr(fd), blocking.Name()), theirs, nil
}

func showTerminal(dst io.Writer, terminal *os.File, exited <-chan struct{}) {
	buffer := make([]byte, 32<<10)
	for late := 0; late < terminalBacklog; {
		draining := false
		select {
		case <-exited:
			draining = true
			_ = terminal.SetReadDeadline(time.Now().Add(terminalQuiet))
		default:
		}
		n, err := terminal.Read(buffer)
		if n > 0 && dst != nil {
			_, _ = dst.Write(buffer[:n])
		}
		if err != nil && (draining || !os.IsTimeout(err)) {
			return
		}
		if draining {
			late += n
		}
	}
}

func typeInto(terminal *os.File, keys io.Reader) {
	if keys != nil {
		_, _ = io.Copy(terminal, keys)
	}
	// The first may only end an unfinished line.
	_, _ = terminal.Write([]byte{endOfInput, endOfInput})
}

func followSize(terminal *os.File, sizes <-chan runners.WindowSize, exited <-chan struct{}) {
	for {
		select {
		case size, ok := <-sizes:
			if !ok {
				return
			}
			resize(terminal, size)
		case <-exited:
			return
		}
	}
}

func resize(terminal *os.File, size runners.WindowSize) {
	if conn, err := terminal.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
}
