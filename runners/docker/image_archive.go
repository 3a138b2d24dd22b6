package docker

import (
	"context"
	"io"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) SaveImage(ctx context.Context, ref string, archive io.Writer) error {
	saved, err := e.api.ImageSave(ctx, []string{ref})
	if err == nil {
		defer saved.Close()
		err = engineapi.CopyArchive(archive, saved)
	}
	return failed(err, "save", ref)
}

func (e *engine) LoadImage(ctx context.Context, archive io.Reader) error {
	answer, err := e.api.ImageLoad(ctx, io.NopCloser(archive))
	if err == nil {
		defer answer.Close()
		err = engineapi.ReadLoad(answer)
	}
	return failed(err, "load", "an image")
}
