package engine

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
)

// output takes what one operation prints, masked, to its log, its tail and the event stream.
type output struct {
	sandbox *sandbox
	id      string
	tail    fault.Tail

	mu     sync.Mutex
	masker io.WriteCloser
	closed bool
	// log is opened by the first write, since most operations print nothing.
	log    *os.File
	logErr error
}

func (s *sandbox) newOutput(id string) *output {
	o := &output{sandbox: s, id: id}
	o.masker = s.mask.Writer(writerFunc(o.publish))
	return o
}

// Write never fails, so that a child left in the background is not killed for it.
func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		_, _ = o.masker.Write(p)
	}
	return len(p), nil
}

func (o *output) publish(p []byte) (int, error) {
	if o.log == nil && o.logErr == nil {
		o.log, o.logErr = createFile(o.sandbox.store.Logs(o.sandbox.id, "steps", logName(o.id)))
	}
	if o.logErr == nil {
		_, o.logErr = o.log.Write(p)
	}
	_, _ = o.tail.Write(p)
	o.sandbox.emit(event.Output{ID: o.id, Data: p})
	return len(p), nil
}

// close returns the path of the log, if there is one.
func (o *output) close() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	_ = o.masker.Close()
	if o.logErr != nil {
		o.sandbox.warnf("the log of %s is incomplete: %v", o.id, o.logErr)
	}
	if o.log == nil {
		return ""
	}
	o.log.Close()
	return o.log.Name()
}

func createFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.Create(path)
}

// logName makes a file name of an operation's id, which may hold an image's name.
func logName(id string) string {
	return strings.NewReplacer(":", "-", "/", "_", `\`, "_").Replace(strings.TrimPrefix(id, "step:")) + ".log"
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
