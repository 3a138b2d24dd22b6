package podman

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/containers/podman/v5/pkg/bindings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// api makes calls to the libpod API.
type api struct{ conn *bindings.Connection }

func newAPI(link *endpoint.Link) *api {
	return &api{&bindings.Connection{URI: &url.URL{Scheme: "unix"}, Client: &http.Client{Transport: sendOnce{link.Transport}}}}
}

// request is one call. Its path has a %s if the call is about something with a name.
type request struct {
	method, path, name string
	query              url.Values
	header             http.Header
	// The body is a value to encode, a stream, or neither.
	json   any
	stream io.Reader
}

func get(path, name string) request  { return request{method: http.MethodGet, path: path, name: name} }
func post(path, name string) request { return request{method: http.MethodPost, path: path, name: name} }
func remove(path, name string) request {
	return request{method: http.MethodDelete, path: path, name: name}
}

func (r request) with(query url.Values) request { r.query = query; return r }
func (r request) carrying(value any) request    { r.json = value; return r }

// call makes a request and decodes the answer into result, unless that is nil.
func (a *api) call(ctx context.Context, r request, result any) error {
	answer, err := a.open(ctx, r)
	if err != nil {
		return err
	}
	defer answer.Close()
	body, err := io.ReadAll(answer)
	if err != nil || result == nil {
		return err
	}
	if err := json.Unmarshal(body, result); err != nil {
		return fmt.Errorf("unexpected answer from Podman: %w", err)
	}
	return nil
}

// open makes a request and returns the body of a successful answer.
func (a *api) open(ctx context.Context, r request) (io.ReadCloser, error) {
	var body io.Reader
	switch {
	case r.stream != nil:
		body = io.NopCloser(r.stream) // It is the caller's to close.
	case r.json != nil:
		encoded, err := json.Marshal(r.json)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(encoded)
	}
	var names []string
	if r.name != "" {
		names = []string{r.name}
	}
	response, err := a.conn.DoRequest(ctx, body, r.method, r.path, r.query, r.header, names...)
	if err != nil {
		return nil, err
	}
	return bodyOf(response.Response)
}

// openCompatible is like open, on the routes that imitate Docker's.
func (a *api) openCompatible(ctx context.Context, r request) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, r.method, "http://d/v1.41"+r.path+"?"+r.query.Encode(), io.NopCloser(r.stream))
	if err != nil {
		return nil, err
	}
	request.Header = r.header
	response, err := a.conn.Client.Do(request)
	if err != nil {
		return nil, err
	}
	return bodyOf(response)
}

func bodyOf(response *http.Response) (io.ReadCloser, error) {
	if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil {
		return nil, err
	}
	var problem struct{ Message, Error string }
	if json.Unmarshal(text, &problem) != nil {
		// Also a plain 404, which is about the route and not about a resource.
		return nil, fmt.Errorf("%s from Podman: %s", response.Status, text)
	}
	var kind error
	if response.StatusCode == http.StatusNotFound {
		kind = runners.ErrNotFound
	}
	return nil, engineapi.Fail(kind, "%s", cmp.Or(problem.Message, problem.Error, response.Status))
}

// sendOnce hides transport errors in the body of an answer. The bindings would otherwise send
// the request twice more, a create too, and sleep in between whatever the context says.
type sendOnce struct{ http.RoundTripper }

func (s sendOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.RoundTripper.RoundTrip(request)
	if err == nil {
		return response, nil
	}
	body, writer := io.Pipe()
	writer.CloseWithError(cmp.Or(request.Context().Err(), fmt.Errorf("no answer from Podman: %w", err)))
	return &http.Response{StatusCode: http.StatusBadGateway, Body: body, Request: request}, nil
}
