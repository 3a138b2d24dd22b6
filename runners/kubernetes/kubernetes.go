// Package kubernetes is a runner whose sandboxes are pods in one namespace.
//
// Each container is a pod, which is created at once and then holds its service back: a BusyBox shell is process 1, and
// cuebox starts, stops and watches the service through another. So a pod's start is paid once whatever depends on what,
// files last through restarts, and no command or variable stands in a pod's spec. A Job that runs nothing owns all, and
// ends when its deadline is no longer moved.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// Options is what the runner needs from the program around it.
type Options struct {
	// StateDir and Environ are the engine's.
	StateDir string
	Environ  []string
	// Machine runs host steps. Builders are the engines that may build images, in order. The runner closes them all.
	Machine  runners.Runner
	Builders []runners.Runner
	// HelperImage stands in for busybox:musl. Its /bin/busybox must be static.
	HelperImage string
	// Forwarder is a command that calls [Forward]. Without it, a sandbox's ports close when this program ends.
	Forwarder []string
	// Trace, if set, logs every request to the API server.
	Trace *slog.Logger
}

type runner struct {
	options Options
	// life ends with Close, and with it all that the sandboxes do in the background.
	life context.Context
	end  context.CancelFunc

	mu       sync.Mutex
	clusters map[runners.Locator]*cluster
}

// New returns the runner. It reads no kubeconfig until it is asked to.
func New(options Options) runners.Runner {
	r := &runner{options: options, clusters: map[runners.Locator]*cluster{}}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

func (*runner) Traits() runners.Traits {
	return runners.Traits{Name: "kubernetes", Containers: true, OnlyByName: true, InCluster: true}
}

func (r *runner) Close() error {
	r.end()
	errs := []error{r.options.Machine.Close()}
	for _, builder := range r.options.Builders {
		errs = append(errs, builder.Close())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.clusters {
		c.client.Close()
	}
	return errors.Join(errs...)
}

// connect returns a cluster that has answered.
func (r *runner) connect(ctx context.Context, at runners.Locator) (*cluster, error) {
	if at.Host != "" {
		return nil, &runners.UnavailableError{Reason: "a cluster is reached from this machine, not from the host " + at.Host}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.clusters[at]; known != nil {
		return known, nil
	}
	c, err := openCluster(ctx, r.options, at)
	if err == nil {
		r.clusters[at] = c
	}
	return c, err
}

func (r *runner) Probe(ctx context.Context, to runners.Connection) (runners.Capabilities, error) {
	offered, err := r.options.Machine.Probe(ctx, runners.Connection{})
	if err != nil || !to.Containers {
		return offered, err
	}
	c, err := r.connect(ctx, to.Locator)
	if err != nil {
		return runners.Capabilities{}, err
	}
	offered.Engine = c.info()
	offered.Refuser, err = c.examine(ctx, to.Passive)
	return offered, err
}

func (r *runner) Open(ctx context.Context, to runners.Connection, identity runners.Identity) (runners.Sandbox, error) {
	machine, err := r.options.Machine.Open(ctx, runners.Connection{}, identity)
	if err != nil || !to.Containers {
		return machine, err
	}
	c, err := r.connect(ctx, to.Locator)
	if err != nil {
		return nil, err
	}
	return newSandbox(r.life, r.options, c, identity, machine), nil
}

func (r *runner) Images(ctx context.Context, to runners.Connection) (runners.ImageStore, error) {
	c, err := r.connect(ctx, to.Locator)
	if err != nil {
		return nil, err
	}
	return newImages(c.registries, nil), nil
}

func (*runner) RemovalCommands(at runners.Locator, id string) []string {
	place, err := parseEndpoint(at.Endpoint)
	if err != nil || at.Endpoint == "" {
		return nil
	}
	command := "kubectl"
	if place.context != "" {
		command += " --context " + posix.Quote(place.context)
	}
	return []string{fmt.Sprintf("%s --namespace %s delete job %s", command, posix.Quote(place.namespace), runners.ProjectName(id))}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
