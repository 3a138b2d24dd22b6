package podman

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// SaveImage writes Docker's format, which both engines load.
func (e *engine) SaveImage(ctx context.Context, ref string, archive io.Writer) error {
	saved, err := e.api.open(ctx, get("/images/%s/get", ref).with(url.Values{"format": {"docker-archive"}}))
	if err == nil {
		defer saved.Close()
		err = engineapi.CopyArchive(archive, saved)
	}
	return engineapi.During(err, "save", ref)
}

func (e *engine) LoadImage(ctx context.Context, archive io.Reader) error {
	return engineapi.During(e.api.call(ctx, request{method: http.MethodPost, path: "/images/load", stream: archive}, nil), "load", "an image")
}
