package execute

import (
	"io"
	"os"
	"sync"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
)

// output takes what one operation prints, masked, to its log, its tail and the event stream.
type output struct {
	events *session.Events
	id     string
	path   string
	mask   *mask.Masker
	// tail holds the end of the latest attempt.
	tail *fault.Tail

	mu     sync.Mutex
	masker io.WriteCloser
	closed bool
	// log is opened by the first write, since most operations print nothing.
	log    *os.File
	logErr error
}

// LogPath returns where the output of a sandbox's operation is saved.
func LogPath(store state.Store, sandbox string, p *index.Plan, operation string) string {
	return store.Logs(sandbox, "steps", p.LogName(operation))
}

func newOutput(s *session.Session, id string) *output {
	o := &output{events: s.Events, id: id, path: LogPath(s.Env.Store, s.ID, s.Plan, id), mask: s.Secrets.Mask, tail: &fault.Tail{}}
	o.masker = s.Secrets.Mask.Writer(writerFunc(o.publish))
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
	o.save(p)
	_, _ = o.tail.Write(p)
	o.events.Emit(event.Output{ID: o.id, Data: p})
	return len(p), nil
}

func (o *output) save(p []byte) {
	if o.log == nil && o.logErr == nil {
		o.log, o.logErr = state.CreateFile(o.path)
	}
	if o.logErr == nil {
		_, o.logErr = o.log.Write(p)
	}
}

// separate ends one attempt's output, and puts a heading in the log before the next.
func (o *output) separate(heading string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.masker.Close()
	o.masker, o.tail = o.mask.Writer(writerFunc(o.publish)), &fault.Tail{}
	o.save([]byte("\n--- cuebox: " + heading + " ---\n"))
}

// close returns the path of the log, if there is one.
func (o *output) close() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	_ = o.masker.Close()
	if o.logErr != nil {
		o.events.Warnf("the log of %s is incomplete: %v", o.id, o.logErr)
	}
	if o.log == nil {
		return ""
	}
	o.log.Close()
	return o.path
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
