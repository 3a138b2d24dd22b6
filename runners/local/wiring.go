package local

import (
	"bufio"
	"crypto/rand"
	"io"
	"os"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/fence"
)

// wiring joins a process to its caller's streams. The process's ends are files or nil,
// so os/exec has nothing of its own to wait for.
type wiring struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	terminal       bool

	onStart, onFinish []func()
}

func connect(streams runners.Streams) (*wiring, error) {
	w := &wiring{}
	attach := w.attachPipes
	if streams.Terminal != nil {
		attach = w.attachTerminal
	}
	if err := attach(streams); err != nil {
		w.finish()
		return nil, err
	}
	return w, nil
}

// started begins to feed the process.
func (w *wiring) started() {
	for _, f := range w.onStart {
		f()
	}
}

// finish returns once all that the process wrote has been passed on.
func (w *wiring) finish() {
	for _, f := range w.onFinish {
		f()
	}
}

func (w *wiring) attachPipes(streams runners.Streams) (err error) {
	if w.stdin, err = w.input(streams.Stdin); err != nil {
		return err
	}
	if w.stdout, err = w.output(streams.Stdout); err != nil {
		return err
	}
	if fence.SameWriter(streams.Stdout, streams.Stderr) {
		w.stderr = w.stdout
		return nil
	}
	w.stderr, err = w.output(streams.Stderr)
	return err
}

func (w *wiring) input(src io.Reader) (io.Reader, error) {
	if _, isFile := src.(*os.File); isFile || src == nil {
		return src, nil
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	w.onStart = append(w.onStart, func() {
		theirs.Close()
		go func() {
			_, _ = io.Copy(ours, src) // A process need not read its input.
			ours.Close()
		}()
	})
	w.onFinish = append(w.onFinish, func() {
		theirs.Close()
		go ours.Close() // On Windows this waits for a write that is under way.
	})
	return theirs, nil
}

func (w *wiring) output(dst io.Writer) (io.Writer, error) {
	if _, isFile := dst.(*os.File); isFile || dst == nil {
		return dst, nil
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	mark, copied := fence.Mark(rand.Text()), make(chan struct{})
	go func() {
		defer ours.Close()
		_ = fence.Copy(dst, bufio.NewReaderSize(ours, 32<<10), mark)
		close(copied)
		// Children in the background would die of SIGPIPE if nobody read.
		_, _ = io.Copy(io.Discard, ours)
	}()
	w.onFinish = append(w.onFinish, func() {
		_, _ = theirs.Write(mark)
		theirs.Close()
		<-copied
	})
	return theirs, nil
}
