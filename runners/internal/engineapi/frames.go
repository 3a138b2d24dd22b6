package engineapi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The streams that a frame can belong to.
const (
	frameStdout = 1
	frameStderr = 2
	frameError  = 3
)

// CopyOutput copies a container's output, which comes in frames unless it is a terminal's.
func CopyOutput(from io.Reader, framed bool, stdout, stderr io.Writer) error {
	stdout, stderr = OrDiscard(stdout), OrDiscard(stderr)
	buffer := make([]byte, 32<<10)
	if !framed {
		_, err := io.CopyBuffer(struct{ io.Writer }{stdout}, from, buffer)
		return err
	}
	for {
		var header [8]byte
		if _, err := io.ReadFull(from, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		frame := &io.LimitedReader{R: from, N: int64(binary.BigEndian.Uint32(header[4:]))}
		to := stdout
		switch header[0] {
		case frameStdout:
		case frameStderr:
			to = stderr
		case frameError:
			n, _ := io.ReadFull(frame, buffer)
			return errors.New(string(buffer[:n]))
		default:
			return fmt.Errorf("the engine sent %q in place of output", header)
		}
		if stamped, ok := to.(*stampedWriter); ok {
			stamped.beginFrame()
		}
		// Hiding ReadFrom keeps each frame from allocating a buffer of its own.
		if _, err := io.CopyBuffer(struct{ io.Writer }{to}, frame, buffer); err != nil {
			return err
		}
		if frame.N > 0 {
			return io.ErrUnexpectedEOF
		}
	}
}

// OrDiscard returns w, or in place of nil a writer that discards.
func OrDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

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
