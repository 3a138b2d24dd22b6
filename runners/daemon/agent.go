package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cuebox/cuebox/runners"
)

// idleScript keeps a container running. Unlike sleep alone, a shell collects the processes that commands leave behind.
const idleScript = "while sleep 86400; do :; done"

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

// ownName names a container or a volume that cuebox makes for itself.
func ownName(sandbox, role string) string { return runners.ProjectName(sandbox) + "_cuebox." + role }

// newAgent adds to container what all agents have.
func newAgent(p place, image string, identity runners.Identity, container runners.Container) *agent {
	container.Image, container.Labels = image, map[string]string{runners.Label: identity.ID}
	container.Entrypoint = []string{"sh", "-c", idleScript}
	container.Isolation.ReadOnlyRoot = true
	return &agent{engine: p.engine, name: container.Name, create: func(ctx context.Context) error {
		if err := requireHelperImage(ctx, p, image); err != nil {
			return err
		}
		return pendingIn(identity.Scratch).createContainer(ctx, p.engine, container)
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
func (a *agent) start(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.retired {
		return fmt.Errorf("the sandbox is being removed: %w", runners.ErrNotFound)
	} else if a.running {
		return nil
	}
	state, err := a.engine.Inspect(ctx, a.name)
	if errors.Is(err, runners.ErrNotFound) && a.create != nil {
		err = a.create(ctx)
	}
	if err == nil && !state.Running {
		err = a.engine.Start(ctx, a.name)
	}
	a.running = err == nil
	return err
}

// exec starts the container again if it has stopped, as it does with the engine.
func (a *agent) exec(ctx context.Context, args []string, streams runners.Streams) (exit int, err error) {
	for range 2 {
		if err := a.start(ctx); err != nil {
			return 0, err
		}
		exit, err = a.engine.Exec(ctx, a.name, runners.Exec{Args: args, Dir: "/", Streams: streams})
		if err == nil {
			break
		}
		a.mu.Lock()
		a.running = false
		a.mu.Unlock()
		if !errors.Is(err, runners.ErrNotRunning) {
			break
		}
	}
	return exit, err
}

// retire keeps the container from coming back once it is removed.
func (a *agent) retire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.retired = true
}
