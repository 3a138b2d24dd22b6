// Package api speaks to one namespace of a Kubernetes API server. Of client-go it takes only the transport.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/cuebox/cuebox/runners"
)

const (
	// Patience is how long an outage of the API server is waited out.
	Patience = 45 * time.Second
	// answerTimeout bounds one request.
	answerTimeout = 20 * time.Second
)

// Resource is a kind of object, as in a URL.
type Resource string

// The resources that cuebox uses.
const (
	Pods    Resource = "pods"
	Claims  Resource = "persistentvolumeclaims"
	Secrets Resource = "secrets"
	Events  Resource = "events"
	Jobs    Resource = "jobs"
)

// Client is safe for concurrent use.
type Client struct {
	config    *rest.Config
	http      *http.Client
	server    string
	namespace string
	trace     *slog.Logger
	// answered is set once the server has. Until then nothing is tried twice.
	answered atomic.Bool
	// ahead is how far the server's clock is ahead of ours, in whole seconds.
	ahead atomic.Int64

	mu sync.Mutex
	// untilOutage is ended, and replaced, by each attempt that gets no answer.
	untilOutage context.Context
	outage      context.CancelFunc
}

// New connects to nothing yet. trace may be nil.
func New(config *rest.Config, namespace string, trace *slog.Logger) (*Client, error) {
	config.UserAgent = "cuebox"
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	trace = cmp.Or(trace, slog.New(slog.DiscardHandler))
	c := &Client{config: config, http: client, server: strings.TrimSuffix(server.String(), "/"), namespace: namespace, trace: trace}
	c.untilOutage, c.outage = context.WithCancel(context.Background())
	return c, err
}

// UntilOutage returns a context that ends when any request next finds the server away.
func (c *Client) UntilOutage() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.untilOutage
}

func (c *Client) noteOutage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage()
	c.untilOutage, c.outage = context.WithCancel(context.Background())
}

// Close releases the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Now returns the time by the server's clock.
func (c *Client) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Path returns that of a resource in the namespace, and below it an object and a part of that.
func (c *Client) Path(resource Resource, below ...string) string {
	group := "/api/v1"
	if resource == Jobs {
		group = "/apis/batch/v1"
	}
	return strings.Join(append([]string{group, "namespaces", url.PathEscape(c.namespace), string(resource)}, below...), "/")
}

// RefusalError is an answer of the server's that is no success.
type RefusalError struct {
	Explanation
	Code int `json:"code"`
}

func (r *RefusalError) Error() string { return r.Message }

// Refused reports whether err is a [RefusalError] with one of these HTTP statuses.
func Refused(err error, codes ...int) bool {
	refusal, ok := errors.AsType[*RefusalError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

func refusalOf(response *http.Response) error {
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // the status says enough
	refusal := &RefusalError{}
	if json.Unmarshal(text, refusal) != nil || refusal.Message == "" {
		refusal.Message = cmp.Or(strings.TrimSpace(string(text)), response.Status)
	}
	refusal.Code = response.StatusCode
	return refusal
}

// retry calls try until it has an answer that is no sign of an outage, or patience ends.
func (c *Client) retry(ctx context.Context, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if Refused(err, http.StatusUnauthorized) && c.config.ExecProvider != nil {
			err = try() // client-go has asked the plugin for a new credential
		}
		refusal, refused := errors.AsType[*RefusalError](err)
		switch {
		case err == nil || refused && refusal.Code < http.StatusInternalServerError && refusal.Code != http.StatusTooManyRequests:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !c.answered.Load() || time.Since(began) > Patience:
			if failed, ok := errors.AsType[*url.Error](err); ok {
				err = failed.Err
			}
			return &runners.UnavailableError{
				Reason: fmt.Sprintf("cannot use the API server at %s: %v", c.server, err), Fix: "see whether `kubectl get pods` works",
			}
		case !refused || refusal.Code > http.StatusInternalServerError: // with 500 it passes on a node's errors
			c.noteOutage()
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(50*time.Millisecond+time.Since(began)/4, 2*time.Second)):
		}
	}
}

// send makes one attempt.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	began := time.Now()
	response, err := c.http.Do(request)
	if err != nil {
		c.trace.Info("kubernetes", "method", method, "path", path, "took", time.Since(began), "error", err)
		return nil, err
	}
	c.trace.Info("kubernetes", "method", method, "path", path, "took", time.Since(began), "status", response.StatusCode)
	c.answered.Store(true)
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.ahead.Store(int64(time.Until(date).Truncate(time.Second)))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, refusalOf(response)
	}
	return response, nil
}

// Do sends a request that may safely arrive twice, and decodes its answer. body may be nil.
func Do[Answer any](ctx context.Context, c *Client, method, path string, body []byte) (answer Answer, err error) {
	err = c.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		response, err := c.send(ctx, method, path, body)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return json.NewDecoder(response.Body).Decode(&answer)
	})
	return answer, err
}

// Get reads an object or a list.
func Get[Answer any](ctx context.Context, c *Client, path string) (Answer, error) {
	return Do[Answer](ctx, c, http.MethodGet, path, nil)
}

// Post creates an object, and returns what the server made of it.
func Post[Object any](ctx context.Context, c *Client, path string, object Object) (Object, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return object, err
	}
	for began := time.Now(); ; {
		created, err := Do[Object](ctx, c, http.MethodPost, path, body)
		// Creates that meet in a quota's bookkeeping are told to try again.
		if refusal, ok := errors.AsType[*RefusalError](err); !ok || refusal.Reason != "Conflict" || time.Since(began) > Patience {
			return created, err
		}
	}
}

// Create is [Post] for an object whose name only the caller uses. If it exists, an earlier attempt has made it.
func Create[Object any](ctx context.Context, c *Client, resource Resource, name string, object Object) (Object, error) {
	created, err := Post(ctx, c, c.Path(resource), object)
	if Refused(err, http.StatusConflict) {
		return Get[Object](ctx, c, c.Path(resource, name))
	}
	return created, err
}

// Delete deletes at once, and leaves what the object owns to the cluster. One that is gone is no error.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := Do[struct{}](ctx, c, http.MethodDelete, path, []byte(`{"gracePeriodSeconds":0,"propagationPolicy":"Background"}`))
	if Refused(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// Open returns an answer that may go on for ever.
func (c *Client) Open(ctx context.Context, path string) (body io.ReadCloser, err error) {
	err = c.retry(ctx, func() error {
		response, err := c.send(ctx, http.MethodGet, path, nil) //nolint:bodyclose // the caller does
		if err == nil {
			body = response.Body
		}
		return err
	})
	return body, err
}
