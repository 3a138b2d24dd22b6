package docker

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// Field numbers of BuildKit's StatusResponse, Vertex, VertexLog and VertexWarning.
const (
	statusVertexes = 1
	statusLogs     = 3
	statusWarnings = 4

	vertexDigest  = 1
	vertexName    = 3
	vertexCached  = 4
	vertexStarted = 5
	vertexError   = 7

	logVertex = 1
	logText   = 4

	warningText = 3
)

// trace prints BuildKit's progress as plain lines. Steps run side by side, so each line has its step's number.
type trace struct {
	log   io.Writer
	steps map[string]*step
	// open is the step whose last line has not ended.
	open *step
}

type step struct {
	number         int
	cached, failed bool
}

func newTrace(log io.Writer) *trace { return &trace{log: log, steps: map[string]*step{}} }

func (t *trace) print(aux json.RawMessage) {
	var status protoMessage
	if json.Unmarshal(aux, &status) != nil {
		return
	}
	vertexes := status.all(statusVertexes)
	for _, vertex := range vertexes {
		t.announce(vertex)
	}
	for _, entry := range status.all(statusLogs) {
		if s := t.steps[entry.text(logVertex)]; s != nil {
			t.write(s, entry.text(logText))
		}
	}
	for _, vertex := range vertexes {
		t.conclude(vertex)
	}
	for _, warning := range status.all(statusWarnings) {
		t.flush()
		fmt.Fprintf(t.log, "WARNING: %s\n", warning.text(warningText))
	}
}

func (t *trace) announce(vertex protoMessage) {
	digest := vertex.text(vertexDigest)
	if t.steps[digest] == nil && (vertex.has(vertexStarted) || vertex.has(vertexCached)) {
		t.steps[digest] = &step{number: len(t.steps) + 1}
		t.write(t.steps[digest], vertex.text(vertexName)+"\n")
	}
}

func (t *trace) conclude(vertex protoMessage) {
	switch s, problem := t.steps[vertex.text(vertexDigest)], vertex.text(vertexError); {
	case s == nil:
	case vertex.has(vertexCached) && !s.cached:
		s.cached = true
		t.write(s, "CACHED\n")
	case problem != "" && !s.failed && !strings.HasSuffix(problem, "context canceled"):
		s.failed = true
		t.flush()
		t.write(s, "ERROR: "+problem+"\n")
	}
}

func (t *trace) write(s *step, text string) {
	for line := range strings.Lines(text) {
		if t.open != s {
			t.flush()
			line = fmt.Sprintf("#%d %s", s.number, line)
		}
		fmt.Fprint(t.log, line)
		if t.open = s; strings.HasSuffix(line, "\n") {
			t.open = nil
		}
	}
}

// flush ends a line that a step left open.
func (t *trace) flush() {
	if t.open != nil {
		fmt.Fprintln(t.log)
		t.open = nil
	}
}
