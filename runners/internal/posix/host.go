// Package posix is a [runners.Host] at the far end of a pipe: a Linux machine on which
// something, such as ssh or wsl.exe, can start /bin/sh.
//
// Every request is a script on that shell's standard input, so nothing of it shows on a
// command line and the user's login shell never sees it. A script reports its own start and
// exit status in the stream. What the carrier exits with is never taken for either.
package posix

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

// ErrBusy marks a failure to connect that is worth another try.
var ErrBusy = errors.New("the host refused the connection")

// Carrier runs programs at the far end.
type Carrier interface {
	// String names the far end for the user.
	String() string
	// Command returns the local command that runs args there. They need no quoting.
	Command(args ...string) *exec.Cmd
	// Explain says why such a command ended before its script began.
	Explain(stdout, stderr []byte) error
}

// Host implements [runners.Host].
type Host struct {
	carrier starter
	far     farEnd
	// manifests is the local folder that remembers what was pushed.
	manifests string
	// transfer lets one Push or Pull run at a time.
	transfer sync.Mutex

	mu     sync.Mutex
	idle   []*shell
	closed bool
}

// farEnd is what Open learns.
type farEnd struct {
	info runners.HostInfo
	// root holds all that is kept there. Its last element is the version of the layout.
	root           string
	path           string
	setsid, script string
	shIsBash       bool
}

// probeScript prints facts, an empty one, and the login's environment.
const probeScript = `
say() { printf '%s=%s\0' "$1" "$2"; }
missing=
for tool in cat du find flock grep id setsid stat tar; do command -v $tool >/dev/null || missing="$missing $tool"; done
say system "$(uname -s)"
say missing "$missing"
say uid "$(id -u)"
say gid "$(id -g)"
say state "${XDG_STATE_HOME:-$HOME/.local/state}"
say bash_version "$BASH_VERSION"
for name in PATH HOME USER LANG TERM TMPDIR TMP TEMP; do
	eval "[ -z \"\$$name\" ] || say $name \"\$$name\""
done
for tool in bash pwsh script setsid; do say $tool "$(command -v $tool)"; done
printf '\0'
cat /proc/self/environ 2>/dev/null || :
`

// Open connects through carrier. stateDir is the local state folder.
func Open(ctx context.Context, carrier Carrier, stateDir string) (*Host, error) {
	h := &Host{carrier: program{carrier}, manifests: filepath.Join(stateDir, "pushed")}
	answer, err := h.output(ctx, probeScript)
	if err == nil {
		h.far, err = readProbe(carrier.String(), answer)
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func readProbe(name, answer string) (farEnd, error) {
	far := farEnd{info: runners.HostInfo{OS: "linux", Remote: true, Sh: "/bin/sh"}}
	facts, login, _ := strings.Cut(answer, "\x00\x00")
	far.info.Login = strings.FieldsFunc(login, func(r rune) bool { return r == 0 })
	for fact := range strings.SplitSeq(facts, "\x00") {
		switch key, value, _ := strings.Cut(fact, "="); key {
		case "system":
			if value != "Linux" && value != "" {
				return far, &runners.UnavailableError{
					Reason: fmt.Sprintf("%s runs %s, and a remote host must run Linux", name, value),
					Fix:    "choose a Linux host, or run cuebox on that machine itself",
				}
			}
		case "missing":
			if value != "" {
				return far, &runners.UnavailableError{
					Reason: name + " lacks these programs:" + value,
					Fix:    "install coreutils, findutils, grep, tar and util-linux there, or BusyBox",
				}
			}
		case "uid":
			far.info.UID, _ = strconv.Atoi(value)
		case "gid":
			far.info.GID, _ = strconv.Atoi(value)
		case "state":
			far.root = path.Join("/", value, "cuebox/remote/1")
			far.info.Sandboxes = far.root + "/sandboxes"
		case "bash_version":
			far.shIsBash = value != ""
		case "bash":
			far.info.Bash = value
		case "pwsh":
			far.info.PowerShell = value
		case "script":
			far.script = value
		case "setsid":
			far.setsid = value
		case "PATH":
			far.path = value
			fallthrough
		default:
			far.info.Env = append(far.info.Env, fact)
		}
	}
	return far, nil
}

func (h *Host) Info() runners.HostInfo { return h.far.info }

func (h *Host) ReadFile(ctx context.Context, name string) ([]byte, error) {
	const absent, forbidden = 66, 77
	data, err := h.output(ctx, fmt.Sprintf("[ -e %s ] || exit %d\n[ -r %[1]s ] || exit %[3]d\ncat <%[1]s", Quote(name), absent, forbidden))
	if failure, ok := errors.AsType[*scriptError](err); ok && failure.status == absent {
		err = fs.ErrNotExist
	} else if ok && failure.status == forbidden {
		err = fs.ErrPermission
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return []byte(data), nil
}

func (h *Host) Clear(ctx context.Context, sandbox string) error {
	trees, err := h.readLedger(ctx, sandbox)
	if err == nil {
		err = h.killTrees(ctx, trees...)
	}
	if err == nil {
		err = h.removeSandbox(ctx, sandbox)
	}
	if err != nil {
		return fmt.Errorf("clear the sandbox on %s: %w", h.carrier, err)
	}
	return nil
}

func (h *Host) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, sh := range h.idle {
		sh.release()
	}
	h.idle, h.closed = nil, true
	return nil
}

// SandboxDir is the far folder that lives until the sandbox is cleared.
func (h *Host) SandboxDir(sandbox string) string {
	if !plainName.MatchString(sandbox) {
		sandbox = hostwide.FileName(sandbox)
	}
	return path.Join(h.far.info.Sandboxes, sandbox)
}

var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,39}$`)
