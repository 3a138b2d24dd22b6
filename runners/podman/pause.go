package podman

import (
	"context"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) SetPaused(ctx context.Context, name string, paused bool) error {
	verb := "unpause"
	if paused {
		verb = "pause"
	}
	return engineapi.During(e.api.call(ctx, post("/containers/%s/"+verb, name), nil), verb, name)
}
