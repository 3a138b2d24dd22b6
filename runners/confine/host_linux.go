package confine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

type host struct {
	wrapped
	helper   []string
	landlock int // the ABI to use; 0 for none

	mu      sync.Mutex
	support *runners.ConfinementSupport
}

func newHost(local runners.Host, helper []string) *host {
	return &host{wrapped: wrap(local), helper: helper, landlock: landlockABI()}
}

func (h *host) Confines(ctx context.Context) runners.ConfinementSupport {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.support != nil {
		return *h.support
	}
	support := h.presumedSupport(findCgroups())
	if support.Isolation.Enforced() {
		if withGateway := h.rehearse(ctx, new(runners.Gateway)); withGateway != nil {
			support.Gateway = runners.Mechanism{WhyNot: withGateway.Error()}
			if err := h.rehearse(ctx, nil); err != nil {
				support = runners.NoConfinement(h.explain(ctx, err))
			}
		}
	}
	if ctx.Err() == nil {
		h.support = &support
	}
	return support
}

// rehearse goes through a whole start but for the command. Nothing less tells whether the
// namespaces work: a security module may grant them and then deny what is done inside.
func (h *host) rehearse(ctx context.Context, gateway *runners.Gateway) error {
	limits := runners.Confinement{ListedOnly: true, Network: runners.NetworkPrivate, Gateway: gateway}
	command := runners.Command{Sandbox: fmt.Sprintf("confinement-probe-%d-%p", os.Getpid(), h), Dir: "/"}
	_, err := h.start(ctx, command, limits, nil)
	return errors.Join(err, h.Host.Clear(context.WithoutCancel(ctx), command.Sandbox))
}

// explain words a failed rehearsal. Under Ubuntu's restriction the namespaces are made, and then any step in them may fail.
func (h *host) explain(ctx context.Context, err error) string {
	restricted, _ := h.ReadFile(ctx, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns") // Other kernels lack the file.
	if strings.TrimSpace(string(restricted)) != "1" || h.Info().UID == 0 {
		return err.Error()
	}
	return "AppArmor restricts user namespaces; allow them with " +
		"`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, or run the step in a container"
}

// presumedSupport is what holds if the namespaces work.
func (h *host) presumedSupport(cgroups hierarchies) runners.ConfinementSupport {
	switch {
	case h.Info().Remote:
		return runners.NoConfinement("processes are confined only on the machine that cuebox runs on")
	case len(h.helper) == 0:
		return runners.NoConfinement("no helper program was given")
	}
	support := runners.ConfinementSupport{
		Isolation:   runners.Mechanism{Means: "user, pid and mount namespaces"},
		Paths:       runners.Mechanism{Means: "a mount namespace"},
		Network:     runners.Mechanism{Means: "a network namespace"},
		Gateway:     runners.Mechanism{Means: "a gateway for each command"},
		MaxFileSize: runners.Mechanism{Means: "RLIMIT_FSIZE"},
		CPUs:        cgroups.enforcement(cpu),
		Memory:      cgroups.enforcement(memory),
		Pids:        cgroups.enforcement(pids),
		Entry:       entry(),
	}
	if h.landlock >= landlockRefer {
		support.Paths.Means = "Landlock and a mount namespace"
	}
	if !support.Pids.Enforced() && processLimitBinds() {
		support.Pids = runners.Mechanism{Means: "RLIMIT_NPROC in a user namespace"}
	}
	return support
}

// processLimitBinds reports whether RLIMIT_NPROC bounds one tree. Root is exempt from it, and
// before Linux 5.14 it counts the user's processes in all namespaces.
func processLimitBinds() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && os.Getuid() != 0 && (major > 5 || major == 5 && minor >= 14)
}

func (h *host) StartConfined(ctx context.Context, command runners.Command, limits runners.Confinement) (runners.ConfinedProcess, error) {
	cgroups := cgroupsFor(ctx, limits)
	if err := errors.Join(validate(command, limits), checkSupport(h.presumedSupport(cgroups), limits)); err != nil {
		return nil, err
	}
	p, err := h.start(ctx, command, limits, cgroups)
	if err != nil {
		return nil, fmt.Errorf("confine %s: %w", command.Args[0], err)
	}
	return p, nil
}

func validate(command runners.Command, limits runners.Confinement) error {
	switch {
	case len(command.Args) == 0:
		return errors.New("the command is empty")
	case limits.CPUs < 0 || limits.Memory < 0 || limits.Pids < 0 || limits.MaxFileSize < 0:
		return errors.New("a limit cannot be negative")
	case !slices.Contains([]runners.NetworkAccess{runners.NetworkOpen, runners.NetworkNone, runners.NetworkPrivate}, limits.Network):
		return fmt.Errorf("unknown network %q", limits.Network)
	case len(limits.Forwards) > 0 && limits.Network != runners.NetworkPrivate:
		return errors.New("ports are forwarded only into a private network")
	case limits.Gateway != nil && limits.Network != runners.NetworkPrivate:
		return errors.New("only a private network has a gateway")
	}
	for _, path := range slices.Concat(limits.Read, limits.Write, limits.Hide) {
		if !filepath.IsAbs(path) {
			return fmt.Errorf("cannot confine to %q: the path is not absolute", path)
		}
	}
	return nil
}

func (h *host) Clear(ctx context.Context, sandbox string) error {
	if err := h.Host.Clear(ctx, sandbox); err != nil {
		return err
	}
	return findCgroups().of(sandbox).remove(ctx)
}
