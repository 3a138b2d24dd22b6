package engine

import (
	"fmt"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// emit sends an event whose text is masked already.
func (s *sandbox) emit(body event.Body) {
	if s.options.Events == nil {
		return
	}
	s.emitting.Lock()
	defer s.emitting.Unlock()
	s.options.Events(event.Event{Time: time.Now(), Sandbox: s.id, Body: body})
}

func (s *sandbox) notef(format string, args ...any) {
	s.emit(event.Notice{Text: s.mask.String(fmt.Sprintf(format, args...))})
}

func (s *sandbox) warnf(format string, args ...any) {
	s.emit(event.Notice{Text: s.mask.String(fmt.Sprintf(format, args...)), Warning: true})
}

func (s *sandbox) masked(failure event.Failure) event.Failure {
	clean := event.Failure{Operation: failure.Operation, Message: s.mask.String(failure.Message), Fix: s.mask.String(failure.Fix)}
	for _, evidence := range failure.Evidence {
		clean.Evidence = append(clean.Evidence, event.Evidence{Title: evidence.Title, Text: s.mask.String(evidence.Text)})
	}
	return clean
}
