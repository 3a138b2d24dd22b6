package podman

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"strconv"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) Logs(ctx context.Context, name string, follow bool, stdout, stderr io.Writer) error {
	out, errOut := &resumingWriter{to: engineapi.OrDiscard(stdout)}, &resumingWriter{to: engineapi.OrDiscard(stderr)}
	err := e.readLogs(ctx, name, follow, out, errOut)
	// Podman stops following when the container exits, even if it has not yet sent all.
	if follow && err == nil {
		out.rewind()
		errOut.rewind()
		if err = e.readLogs(ctx, name, false, out, errOut); engineapi.Says(err, "no such container", "has already been removed") {
			err = nil
		}
	}
	return engineapi.During(cmp.Or(ctx.Err(), err), "read the logs of", name)
}

func (e *engine) readLogs(ctx context.Context, name string, follow bool, stdout, stderr io.Writer) error {
	query := url.Values{"stdout": {"true"}, "stderr": {"true"}, "follow": {strconv.FormatBool(follow)}}
	logs, err := e.api.open(ctx, get("/containers/%s/logs", name).with(query))
	if err != nil {
		return err
	}
	defer logs.Close()
	return engineapi.CopyOutput(logs, true, stdout, stderr)
}

// resumingWriter takes a stream from its beginning again after rewind, and passes on only what is new.
type resumingWriter struct {
	to              io.Writer
	written, repeat int64
}

func (w *resumingWriter) rewind() { w.repeat = w.written }

func (w *resumingWriter) Write(p []byte) (int, error) {
	known := int(min(w.repeat, int64(len(p))))
	if w.repeat -= int64(known); known == len(p) {
		return known, nil
	}
	n, err := w.to.Write(p[known:])
	w.written += int64(n)
	return known + n, err
}
