package runners

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"
)

// Host is a machine that runs a sandbox's processes. It is safe for concurrent use.
type Host interface {
	// Info describes the host as it was when it was opened.
	Info() HostInfo
	// Start starts a process. ctx bounds only the start: the process lives until
	// it exits, is killed, or its sandbox is cleared, even if the caller dies.
	// A program that is missing or not executable exits with 127 or 126, as in a shell.
	Start(ctx context.Context, cmd Command) (Process, error)

	// Push makes the sandbox's folder on the host equal to the local folder dir
	// and returns its path there. A host that can use dir in place returns dir.
	// If paths are given (slash-separated, relative to dir) only they are brought up to date.
	Push(ctx context.Context, sandbox, dir string, paths ...string) (string, error)
	// Pull brings what changed in the pushed folder back into dir. If it
	// could bring all but other users' files, the error is a [*ForeignError];
	// if the host has no whole copy, it is [ErrNotFound].
	Pull(ctx context.Context, sandbox, dir string) error
	// ReadFile reads a small file, such as one under /proc. For a missing one the error is [io/fs.ErrNotExist].
	ReadFile(ctx context.Context, path string) ([]byte, error)

	// Dial connects to a "tcp" or "unix" address, or on Windows an "npipe", as a process on the
	// host would. A TCP or Unix connection has a method CloseWrite() error, as a [net.TCPConn] has.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	// Lock takes a lock that is shared by all users of the host, without waiting.
	// It returns [ErrConflict] if the lock is held.
	Lock(ctx context.Context, name string) (Lock, error)

	// Clear kills every process of the sandbox, whichever program started it, and
	// removes what Start and Push left on the host. It is idempotent.
	// If other users' files stay, the error is a [*ForeignError].
	Clear(ctx context.Context, sandbox string) error
	// Close releases the connection to the host, and leaves its sandboxes alone.
	Close() error
}

// Stopper is a [Host] that can end a process gently, whichever program started it.
type Stopper interface {
	// StopProcess sends SIGTERM to the processes with this [Command.Name] and to their descendants, and kills those that
	// are left after grace. An empty name stands for all that have none. If none was started the error is [ErrNotFound].
	StopProcess(ctx context.Context, sandbox, name string, grace time.Duration) error
}

// HostInfo is what a plan needs to know of a host.
type HostInfo struct {
	// OS is spelt as in GOOS.
	OS string
	// Remote is set where the host does not share this machine's files and network.
	Remote bool
	// Env holds, as NAME=value, what every process on the host should get: PATH,
	// HOME, USER, LANG, TERM, the temp-folder variables, and their Windows kin.
	Env []string
	// Login holds, on a remote host, the environment of a login there. It says where that
	// host's container engines are and how they are configured. No step is given it.
	Login []string
	// Sandboxes is, on a remote host, the folder in which each sandbox has one of its own name.
	Sandboxes string
	// UID and GID identify the user that processes run as; -1 on Windows.
	UID, GID int
	// Sh, Bash and PowerShell are the paths of those shells, or empty.
	Sh, Bash, PowerShell string
}

// ForeignError names what a container has written on a remote host as another
// user, and the host's own user cannot read or remove.
type ForeignError struct {
	// Dir is a folder on the host. Folders and Files are relative to it.
	Dir            string
	Folders, Files []string
	// Deep asks [Files.Reclaim] for the folders inside Folders too.
	Deep bool
}

func (e *ForeignError) Error() string {
	names := slices.Concat(e.Folders, e.Files)
	return fmt.Sprintf("files of another user are in the way in %s, such as %q", e.Dir, names[:min(3, len(names))])
}

// Command is a process to start on a [Host].
type Command struct {
	// Sandbox names the owner of the process, for [Host.Clear].
	Sandbox string
	// Name is set for a long-running process, for [Stopper.StopProcess].
	Name string
	// Args holds the program and its arguments. The program is looked up in the
	// PATH of Env or, if it has a separator, relative to Dir.
	Args []string
	// Dir is the working folder on the host. It must exist.
	Dir string
	// Env is the whole environment, as NAME=value. It never shows on a command line.
	Env []string
	Streams
}

// Process is a started [Command].
type Process interface {
	// Wait returns the exit status, 128+n for signal n, once the process has ended
	// and its output is written. It does not wait for children left in the
	// background. An error means that the status is unknown.
	Wait() (int, error)
	// Kill ends the process and all its descendants, those in new sessions too.
	Kill(ctx context.Context) error
}

// Lock is a held [Host.Lock]. It is released by Close, or when its holder dies.
type Lock interface {
	// File returns a descriptor that keeps the lock held, after the holder's death,
	// for as long as a child that inherited it lives. It is nil where there is none.
	File() *os.File
	// Close releases the lock, for such children too. It may be called again.
	Close() error
}

// Finder finds the processes of a sandbox that another program started. A [Host] may be one.
type Finder interface {
	// Mark returns what any program can find a started process by. It is empty if none can.
	Mark(process Process) string
	// Running reports whether the process itself still runs.
	Running(ctx context.Context, sandbox, mark string) (bool, error)
	// Kill ends the process and all its descendants. One that is gone is no error.
	Kill(ctx context.Context, sandbox, mark string) error
}

// AwaitLock takes a machine-wide lock, and calls waiting once if somebody has it.
func AwaitLock(ctx context.Context, machine Machine, name string, waiting func()) (Lock, error) {
	for first := true; ; first = false {
		lock, err := machine.Lock(ctx, name)
		if !errors.Is(err, ErrConflict) {
			return lock, err
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
