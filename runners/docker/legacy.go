package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// legacyFields are what daemons before API 1.44 need in a request, and the client no longer sends.
type legacyFields struct {
	CheckDuplicate bool   `json:",omitempty"`
	MacAddress     string `json:",omitempty"`
}

type legacyKey struct{}

// withLegacy has fields added to the request that is made with the returned context, if the daemon needs them.
func (e *engine) withLegacy(ctx context.Context, fields legacyFields) context.Context {
	if e.speaks("1.44") || fields == (legacyFields{}) {
		return ctx
	}
	return context.WithValue(ctx, legacyKey{}, fields)
}

func addLegacyFields(request *http.Request) error {
	fields, ok := request.Context().Value(legacyKey{}).(legacyFields)
	if !ok {
		return nil
	}
	var object map[string]json.RawMessage
	extra, _ := json.Marshal(fields) // A bool and a string always encode.
	decoder := json.NewDecoder(io.MultiReader(request.Body, bytes.NewReader(extra)))
	for decoder.More() {
		if err := decoder.Decode(&object); err != nil {
			return err
		}
	}
	body, err := json.Marshal(object)
	request.Body, request.GetBody, request.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	return err
}
