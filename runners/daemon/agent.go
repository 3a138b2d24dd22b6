package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cuebox/cuebox/runners"
)

// agent is a BusyBox container of a sandbox, which only waits for commands.
type agent struct {
	engine runners.Containers
	name   string
	// create is nil where the container is another program's to create.
	create func(context.Context) error

	mu      sync.Mutex
	running bool
	retired bool
}

func agentName(sandbox, job string) string { return runners.ProjectName(sandbox) + "_cuebox." + job }

// newAgent adds to container what all agents have.
func newAgent(p place, image string, identity runners.Identity, container runners.Container) *agent {
	container.Image, container.Labels = image, map[string]string{runners.Label: identity.ID}
	// Unlike sleep, a shell collects the processes that commands leave behind.
	container.Entrypoint = []string{"sh", "-c", "while sleep 86400; do :; done"}
	container.Isolation.ReadOnlyRoot = true
	return &agent{engine: p.engine, name: container.Name, create: func(ctx context.Context) error {
		if err := requireHelperImage(ctx, p, image); err != nil {
			return err
		}
		return pendingIn(identity.Scratch).during(container.Name, func() error {
			_, err := p.engine.CreateContainer(ctx, container)
			return err
		})
	}}
}

func requireHelperImage(ctx context.Context, p place, image string) error {
	_, err := newImages(p).Image(ctx, runners.ImageRequest{Ref: image, Policy: "missing"})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if failure, ok := errors.AsType[*runners.Failure](err); ok {
		err = errors.New(failure.Message)
	}
	return &runners.Failure{
		Message: fmt.Sprintf("the engine cannot get the helper image %s: %v", image, err),
		Fix:     "Set CUEBOX_HELPER_IMAGE to a BusyBox image that it has or can pull.",
	}
}

// start makes sure that the container runs.
func (h *agent) start(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.retired {
		return fmt.Errorf("the sandbox is being removed: %w", runners.ErrNotFound)
	} else if h.running {
		return nil
	}
	state, err := h.engine.Inspect(ctx, h.name)
	if errors.Is(err, runners.ErrNotFound) && h.create != nil {
		err = h.create(ctx)
	}
	if err == nil && !state.Running {
		err = h.engine.Start(ctx, h.name)
	}
	h.running = err == nil
	return err
}

// exec starts the container again if it has stopped, as it does with the engine.
func (h *agent) exec(ctx context.Context, args []string, streams runners.Streams) (exit int, err error) {
	for range 2 {
		if err := h.start(ctx); err != nil {
			return 0, err
		}
		exit, err = h.engine.Exec(ctx, h.name, runners.Exec{Args: args, Dir: "/", Streams: streams})
		if err == nil {
			break
		}
		h.mu.Lock()
		h.running = false
		h.mu.Unlock()
		if !errors.Is(err, runners.ErrNotRunning) {
			break
		}
	}
	return exit, err
}

// retire keeps the container from coming back once it is removed.
func (h *agent) retire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retired = true
}
