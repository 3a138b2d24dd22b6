package podman

import (
	"context"
	"net/url"

	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) TagImage(ctx context.Context, ref, tag string) error {
	image, err := e.findImage(ctx, ref)
	if err != nil {
		return engineapi.During(err, "tag", ref)
	}
	named, err := reference.ParseDockerRef(tag)
	if tagged, ok := named.(reference.Tagged); ok {
		err = e.api.call(ctx, post("/images/%s/tag", image.ID).with(url.Values{"repo": {named.Name()}, "tag": {tagged.Tag()}}), nil)
	} else if err == nil {
		err = engineapi.Fail(nil, "%s is not a tag", tag)
	}
	return engineapi.During(err, "tag", ref)
}
