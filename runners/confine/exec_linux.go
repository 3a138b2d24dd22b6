package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

// confined is what the last stage reports once every limit holds. From then on, whatever goes
// wrong is the command's.
const confined = "\x00"

// rootKeeps holds the capabilities that root needs to unpack an archive or to become another user.
var rootKeeps = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
}

func runExec() int {
	// Landlock, seccomp and capabilities bind one thread, which must be the one that execs.
	runtime.LockOSThread()
	debug.SetGCPercent(-1)
	report := inherit(reportFD)
	r, files, err := inheritRequest()
	if err == nil {
		err = r.restrict()
	}
	program, missing := r.lookUp()
	if err == nil {
		err = r.limitResources(files[1:])
	}
	if err != nil {
		fmt.Fprint(report, err)
		return helperFailed
	}
	_ = rawWrite(reportFD, confined) // Init takes silence for failure.
	if len(r.Args) == 0 {
		return 0
	}
	if err = missing; err == nil {
		err = r.become(program)
	}
	runtime.KeepAlive(report)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(os.Stderr, "%s: not found\n", r.Args[0])
		return 127
	}
	fmt.Fprintf(os.Stderr, "%s: cannot be executed\n", r.Args[0])
	return 126
}

func (r request) restrict() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid new privileges: %w", err)
	}
	// A descriptor that leaked this far would lead out of the view.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close inherited files: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := r.applyLandlock(); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	if r.Landlock < landlockScopes && r.Limits.Network == runners.NetworkOpen {
		return forbidUnixSockets()
	}
	return nil
}

// dropCapabilities concerns root alone: any other user has lost them all by now.
func dropCapabilities() error {
	for capability := uintptr(0); os.Geteuid() == 0; capability++ {
		if slices.Contains(rootKeeps, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the kernel's last
		} else if err != nil {
			return err
		}
	}
	return nil
}

// limitResources comes last, and makes only raw calls: under a pid limit the runtime may be
// unable to start the thread that a blocking call asks for.
func (r request) limitResources(cgroups []*os.File) error {
	if err := lowerLimit(unix.RLIMIT_FSIZE, r.Limits.MaxFileSize); err != nil {
		return fmt.Errorf("limit file size: %w", err)
	}
	for _, members := range cgroups {
		if err := rawWrite(members.Fd(), "0"); err != nil {
			return fmt.Errorf("join the cgroup: %w", err)
		}
	}
	if r.PidsByRlimit {
		if err := lowerLimit(unix.RLIMIT_NPROC, r.Limits.Pids); err != nil {
			return fmt.Errorf("limit processes: %w", err)
		}
	}
	return nil
}

func lowerLimit(resource int, to int64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil || to == 0 {
		return err
	}
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Cur, uint64(to)), Max: min(limit.Max, uint64(to))})
}

func rawWrite(fd uintptr, text string) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(unsafe.StringData(text))), uintptr(len(text))); errno != 0 {
		return errno
	}
	return nil
}

func (r request) lookUp() (string, error) {
	if len(r.Args) == 0 {
		return "", exec.ErrNotFound
	}
	return environ.Env(r.Env).LookPath(r.Args[0], "")
}

// become returns only if the program cannot be run.
func (r request) become(program string) error {
	env := r.environment()
	err := syscall.Exec(program, r.Args, env)
	if errors.Is(err, unix.ENOEXEC) { // As in a shell, a script needs no #! line.
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, r.Args[1:]...), env)
	}
	return err
}

// environment keeps the last value of each variable, and points a temp folder that is not
// writable at the private one.
func (r request) environment() (env []string) {
	seen := map[string]bool{}
	for _, variable := range slices.Backward(r.Env) {
		name, value, _ := strings.Cut(variable, "=")
		if r.limitsWrites() && (name == "TMPDIR" || name == "TMP" || name == "TEMP") &&
			!slices.ContainsFunc(r.Limits.Write, func(dir string) bool { return within(value, dir) }) {
			variable = name + "=/tmp"
		}
		if !seen[name] {
			seen[name], env = true, append(env, variable)
		}
	}
	slices.Reverse(env)
	// .NET, and so PowerShell, keeps its code in one huge sparse file, and dies if it cannot.
	if name := "DOTNET_EnableWriteXorExecute"; r.Limits.MaxFileSize > 0 && !seen[name] {
		env = append(env, name+"=0")
	}
	return env
}
