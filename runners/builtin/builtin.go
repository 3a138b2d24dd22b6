// Package builtin is the list of the runners that come with cuebox.
package builtin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/confine"
	"github.com/cuebox/cuebox/runners/daemon"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/kubernetes"
	"github.com/cuebox/cuebox/runners/local"
	"github.com/cuebox/cuebox/runners/podman"
	"github.com/cuebox/cuebox/runners/ssh"
	"github.com/cuebox/cuebox/runners/wsl2"
)

// Options is what the runners need from the program around them.
type Options struct {
	// StateDir and Environ are the engine's.
	StateDir string
	Environ  []string
	// SSHUser and SSHKey, if set, override ssh's configuration.
	SSHUser, SSHKey string
	// Confiner is a command that calls [confine.Main]. Without it no host process can be confined.
	Confiner []string
	// Carrier is a command that calls [Carry]. Without it no container can be held to allowed
	// hosts, and ports that are carried from an engine close when this program ends.
	Carrier []string
	// HelperImage stands in for busybox, from which cuebox makes its own containers.
	HelperImage string
	// Sharing, if set, says what to carry, in place of a test.
	Sharing *runners.Sharing
	// Retest tests anew whether an engine sees this machine's files and ports, where the answer is given or remembered.
	Retest bool
	// Trace, if set, logs every call to a host or an engine.
	Trace *slog.Logger
}

// Runners returns them in order of preference. They connect to nothing until they are asked to.
func Runners(o Options) []runners.Runner {
	machines, distros := daemon.NewHosts(o.openMachine), daemon.NewHosts(o.openDistro)
	inDistro := runners.Traits{Name: "wsl2", Containers: true, OffHost: true, OS: "windows", Caveat: "a shared distro is not a security boundary"}
	carrying := &daemon.Carrying{StateDir: o.StateDir, Environ: o.Environ, Command: o.Carrier, Image: cmp.Or(o.HelperImage, "busybox"), Given: o.Sharing, Retest: o.Retest}
	return []runners.Runner{
		daemon.New(daemon.Config{Traits: runners.Traits{Name: "podman", Containers: true}, Hosts: machines, Containers: o.openPodman, Carrying: carrying, Trace: o.Trace}),
		daemon.New(daemon.Config{Traits: runners.Traits{Name: "docker", Containers: true}, Hosts: machines, Containers: o.openDocker, Carrying: carrying, Trace: o.Trace}),
		daemon.New(daemon.Config{Traits: inDistro, Hosts: distros, Containers: o.openEither, Trace: o.Trace}),
		daemon.New(daemon.Config{Traits: runners.Traits{Name: "local"}, Hosts: machines, Trace: o.Trace}),
		kubernetes.New(kubernetes.Options{
			StateDir: o.StateDir, Environ: o.Environ, HelperImage: o.HelperImage, Forwarder: o.Carrier, Trace: o.Trace,
			Machine: daemon.New(daemon.Config{Hosts: machines, Trace: o.Trace}),
			Builders: []runners.Runner{
				daemon.New(daemon.Config{Traits: runners.Traits{Name: "docker"}, Hosts: machines, Containers: o.openDocker, Trace: o.Trace}),
				daemon.New(daemon.Config{Traits: runners.Traits{Name: "podman"}, Hosts: machines, Containers: o.openPodman, Trace: o.Trace}),
			},
		}),
	}
}

// Carry is the work of the command [Options.Carrier], whose last argument is task. It answers on out.
// For the gateway of a network, o needs its Confiner.
func Carry(ctx context.Context, o Options, task string, out io.Writer) error {
	if kubernetes.IsTask(task) {
		return kubernetes.Forward(ctx, o.Environ, task, out)
	}
	return daemon.Carry(ctx, Runners(o), task, out)
}

func (o Options) openMachine(ctx context.Context, at runners.Locator) (runners.Host, error) {
	if at.Host != "" {
		return ssh.Open(ctx, ssh.Options{Host: at.Host, User: o.SSHUser, Key: o.SSHKey, StateDir: o.StateDir, Environ: o.Environ})
	}
	host, err := local.Open(o.StateDir, o.Environ)
	if err != nil {
		return nil, err
	}
	return confine.Wrap(host, o.Confiner), nil
}

func (o Options) openDistro(ctx context.Context, at runners.Locator) (runners.Host, error) {
	return wsl2.Open(ctx, wsl2.Options{Distro: at.Distro, User: at.User, StateDir: o.StateDir, Environ: o.Environ})
}

func (o Options) openDocker(ctx context.Context, host runners.Host, to runners.Connection) (runners.Containers, error) {
	return docker.Open(ctx, host, docker.Options{Environ: o.Environ, Endpoint: to.Endpoint})
}

func (o Options) openPodman(ctx context.Context, host runners.Host, to runners.Connection) (runners.Containers, error) {
	return podman.Open(ctx, host, podman.Options{Environ: o.Environ, Endpoint: to.Endpoint, StateDir: o.StateDir, NoStart: to.Passive, IfRunning: to.IfRunning})
}

// openEither takes the engine of a distro that [runners.EngineInfo.Outranks] the other.
func (o Options) openEither(ctx context.Context, host runners.Host, to runners.Connection) (runners.Containers, error) {
	running := to
	running.IfRunning = true
	first, podmanErr := o.openPodman(ctx, host, running)
	if podmanErr == nil && (first.Info().Explicit || to.Endpoint != "") {
		return first, nil
	}
	second, dockerErr := o.openDocker(ctx, host, to)
	switch idle, _ := errors.AsType[*runners.UnavailableError](podmanErr); {
	case podmanErr == nil && dockerErr == nil:
		if second.Info().Outranks(first.Info()) {
			first, second = second, first
		}
		second.Close()
		return first, nil
	case podmanErr == nil:
		return first, nil
	case dockerErr == nil:
		return second, nil
	case idle != nil && idle.Dormant:
		return o.openPodman(ctx, host, to)
	}
	return nil, &runners.UnavailableError{
		Reason: "no container engine answers in the distro: " + podmanErr.Error() + "; " + dockerErr.Error(),
		Fix:    "install Podman or Docker inside it",
	}
}
