package report

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

const (
	defaultHubURL = "http://127.0.0.1:8000"
	hubAuthor     = "cuebox"
	// hubPatience is how long a post, and Close, may take. It leaves room within 2 s for giving up.
	hubPatience = 1800 * time.Millisecond
	// hubTurn is how long a post keeps the next waiting. A quick hub gets them in order, a slow one gets them all.
	hubTurn = 200 * time.Millisecond
	// hubLastTurns is how long posts still take turns after Close. Then all that are left go at once, the result among them.
	hubLastTurns = 400 * time.Millisecond
	hubQueue     = 1024
)

var errHubSlow = errors.New("no answer in time")

// Hub posts the results of runs, and the moves of sandboxes, to a State Hub.
// Its troubles cost one warning and never reach the verdict.
type Hub struct {
	endpoint, workstream string

	warn   func(string)
	warned sync.Once
	client *http.Client
	cancel context.CancelCauseFunc
	posts  sync.WaitGroup
	hurry  chan struct{}

	mu    sync.Mutex
	queue chan hubEvent // nil once closed, or if there is no hub
}

type hubEvent struct {
	Summary    string    `json:"summary"`
	Type       string    `json:"event_type"`
	Author     string    `json:"author"`
	Detail     hubDetail `json:"detail"`
	Workstream string    `json:"workstream_id,omitempty"`
}

type hubDetail struct {
	Profile    string        `json:"profile"`
	SandboxID  string        `json:"sandbox_id"`
	From       string        `json:"from,omitempty"`
	To         string        `json:"to,omitempty"`
	Verdict    event.Verdict `json:"verdict,omitempty"`
	Cached     bool          `json:"cached,omitempty"`
	Partial    bool          `json:"partial,omitempty"`
	Dir        string        `json:"dir,omitempty"`
	Runner     string        `json:"runner,omitempty"`
	Digest     string        `json:"digest,omitempty"`
	DurationMS int64         `json:"duration_ms,omitempty"`
	Steps      []jsonStep    `json:"steps,omitempty"`
	Failures   []string      `json:"failures,omitempty"`
}

// NewHub returns a Hub that must be closed. With a workstream and no url it uses the
// usual local address; with neither it does nothing. warn is called at most once, from any goroutine.
func NewHub(url, workstream string, warn func(string)) *Hub {
	h := &Hub{endpoint: hubEndpoint(url), workstream: workstream, warn: warn}
	if url == "" && workstream == "" {
		return h
	}
	// Following a redirect would turn the post into a GET, and its loss into a success.
	h.client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	ctx, cancel := context.WithCancelCause(context.Background())
	queue := make(chan hubEvent, hubQueue)
	h.cancel, h.queue, h.hurry = cancel, queue, make(chan struct{})
	h.posts.Go(func() { h.send(ctx, queue) })
	return h
}

func hubEndpoint(url string) string {
	return strings.TrimRight(cmp.Or(strings.TrimSpace(url), defaultHubURL), "/") + "/progress/"
}

// Handle queues what the hub should hear of, and never waits for it. It is an event.Sink.
func (h *Hub) Handle(e event.Event) {
	var post hubEvent
	switch body := e.Body.(type) {
	case event.Moved:
		post = movedPost(e.Sandbox, body)
	case event.RunFinished:
		post = resultPost(body.Result)
	default:
		return
	}
	post.Author, post.Workstream = hubAuthor, h.workstream
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.queue == nil {
		return
	}
	select {
	case h.queue <- post:
	default:
		h.fail(errHubSlow)
	}
}

// Close waits for what is queued, for less than 2 s.
func (h *Hub) Close() {
	h.mu.Lock()
	queue := h.queue
	h.queue = nil
	h.mu.Unlock()
	if queue == nil {
		return
	}
	close(queue)
	defer time.AfterFunc(hubLastTurns, func() { close(h.hurry) }).Stop()
	deadline := time.AfterFunc(hubPatience, func() { h.cancel(errHubSlow) })
	h.posts.Wait()
	deadline.Stop()
	h.cancel(nil)
}

func movedPost(sandbox string, m event.Moved) hubEvent {
	post := hubEvent{
		Summary: cleanLine(fmt.Sprintf("sandbox %s (%s): %s", sandbox, m.Profile, m.To)),
		Type:    "note",
		Detail:  hubDetail{Profile: m.Profile, SandboxID: sandbox, From: m.From, To: m.To},
	}
	if m.To == "expired" {
		post.Type = "milestone"
	}
	return post
}

// resultPost leaves the evidence out: output stays on this machine.
func resultPost(r event.Result) hubEvent {
	return hubEvent{
		Summary: joinNonEmpty(": ", runName(r.Profile, r.Dir, []string{""})+" "+conclusion(r), tally(r)),
		Type:    "e2e_result",
		Detail: hubDetail{
			Profile: r.Profile, SandboxID: r.SandboxID, Verdict: r.Verdict, Cached: r.Cached, Dir: r.Dir, Runner: r.Runner, Digest: r.Digest,
			Partial:    r.Partial,
			DurationMS: r.Duration.Milliseconds(),
			Steps:      each(steps(r), newJSONStep),
			Failures:   each(r.Failures, func(f event.Failure) string { return Clean(f.Message) }),
		},
	}
}

func (h *Hub) send(ctx context.Context, queue <-chan hubEvent) {
	for post := range queue {
		done := make(chan struct{})
		h.posts.Go(func() {
			defer close(done)
			if err := h.post(ctx, post); err != nil {
				h.fail(err)
			}
		})
		select {
		case <-done:
		case <-h.hurry:
		case <-time.After(hubTurn):
		}
	}
}

func (h *Hub) post(ctx context.Context, post hubEvent) error {
	ctx, cancel := context.WithTimeoutCause(ctx, hubPatience, errHubSlow)
	defer cancel()
	body, err := json.Marshal(post)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.endpoint, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" { // The error would quote any password in the URL.
		return errors.New("its URL is not of the form http://HOST:PORT")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := h.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answered %s", request.URL.Redacted(), joinNonEmpty(": ", response.Status, string(answer)))
	}
	return nil
}

func (h *Hub) fail(err error) {
	h.warned.Do(func() {
		h.warn("the State Hub missed an event: " + cleanLine(err.Error()) + "; check STATE_HUB_URL and WORKSTREAM_ID")
	})
}
