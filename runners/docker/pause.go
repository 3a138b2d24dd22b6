package docker

import (
	"context"

	"github.com/moby/moby/client"
)

func (e *engine) SetPaused(ctx context.Context, name string, paused bool) error {
	if paused {
		_, err := e.api.ContainerPause(ctx, name, client.ContainerPauseOptions{})
		return failed(err, "pause", name)
	}
	_, err := e.api.ContainerUnpause(ctx, name, client.ContainerUnpauseOptions{})
	return failed(err, "unpause", name)
}
