package docker

import (
	"context"

	"github.com/moby/moby/client"
)

func (e *engine) TagImage(ctx context.Context, ref, tag string) error {
	_, err := e.api.ImageTag(ctx, client.ImageTagOptions{Source: ref, Target: tag})
	return failed(err, "tag", ref)
}
