package engineapi

import (
	"bytes"
	"io"
)

// OneStampALine is for the writers that [CopyOutput] gives output with times. An engine
// cuts a long line into frames that have a time each, and this drops all but the first.
func OneStampALine(to io.Writer) io.Writer { return &stampedWriter{to: OrDiscard(to)} }

type stampedWriter struct {
	to                io.Writer
	midLine, skipping bool
}

func (w *stampedWriter) beginFrame() { w.skipping = w.midLine }

func (w *stampedWriter) Write(p []byte) (int, error) {
	text := p
	if w.skipping {
		var found bool
		_, text, found = bytes.Cut(p, []byte(" "))
		w.skipping = !found
	}
	if len(text) == 0 {
		return len(p), nil
	}
	w.midLine = text[len(text)-1] != '\n'
	_, err := w.to.Write(text)
	return len(p), err
}
