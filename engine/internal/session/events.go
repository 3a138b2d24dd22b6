package session

import (
	"fmt"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/state"
)

// Events sends one sandbox's events, one at a time.
type Events struct {
	// Sandbox is its id.
	Sandbox string
	Mask    *mask.Masker

	mu   sync.Mutex
	sink event.Sink
}

// Emit sends an event whose text is masked already.
func (e *Events) Emit(body event.Body) {
	if e.sink == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sink(event.Event{Time: time.Now(), Sandbox: e.Sandbox, Body: body})
}

// Notef tells the user something.
func (e *Events) Notef(format string, args ...any) {
	e.Emit(event.Notice{Text: e.Mask.String(fmt.Sprintf(format, args...))})
}

// Warnf tells the user something that may need mending.
func (e *Events) Warnf(format string, args ...any) {
	e.Emit(event.Notice{Text: e.Mask.String(fmt.Sprintf(format, args...)), Warning: true})
}

func (e *Events) moved(record state.Record, from state.State) {
	e.Emit(event.Moved{Profile: record.Profile, From: string(from), To: string(record.State)})
}
