package docker

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/moby/moby/client"
)

// legacyFields are what daemons before API 1.44 need in a request, and the client no longer sends.
type legacyFields struct {
	CheckDuplicate bool   `json:",omitempty"`
	MacAddress     string `json:",omitempty"`
}

// sending returns a client that adds fields to each request, if the daemon needs them.
func (e *engine) sending(fields legacyFields) (*client.Client, error) {
	if e.speaks("1.44") || fields == (legacyFields{}) {
		return e.api, nil
	}
	return newClient(legacyTransport{e.link.Transport, fields}, client.WithAPIVersion(e.api.ClientVersion()))
}

type legacyTransport struct {
	next   http.RoundTripper
	fields legacyFields
}

func (t legacyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	defer request.Body.Close()
	var object map[string]json.RawMessage
	if err := json.NewDecoder(request.Body).Decode(&object); err != nil {
		return nil, err
	}
	extra, _ := json.Marshal(t.fields) // A bool and a string always encode.
	if err := json.Unmarshal(extra, &object); err != nil {
		return nil, err
	}
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Body, request.GetBody, request.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	return t.next.RoundTrip(request)
}
