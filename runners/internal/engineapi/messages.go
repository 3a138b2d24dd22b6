package engineapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// message is one item in the answer to a pull or a build.
type message struct {
	ID       string          `json:"id"`
	Stream   string          `json:"stream"`
	Status   string          `json:"status"`
	Aux      json.RawMessage `json:"aux"`
	Progress struct {
		Current, Total int64
	} `json:"progressDetail"`
	Error  string `json:"error"`
	Detail struct {
		Message string
	} `json:"errorDetail"`
}

// readMessages hands over each message, up to a failure that arrives inside the successful answer.
func readMessages(answer io.Reader, handle func(message)) error {
	decoder := json.NewDecoder(answer)
	for {
		var next message
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the engine's answer broke off: %w", err)
		}
		if text := cmp.Or(next.Detail.Message, next.Error); text != "" {
			return errors.New(text)
		}
		handle(next)
	}
}

// readPull follows a pull to its end, and reports the sum over its layers.
func readPull(answer io.Reader, report func(runners.Progress)) (digest string, err error) {
	layers := map[string]runners.Progress{}
	err = readMessages(answer, func(m message) {
		if told, ok := strings.CutPrefix(m.Status, "Digest: "); ok {
			digest = told
		}
		switch m.Status {
		case "Downloading":
			layers[m.ID] = runners.Progress{Done: m.Progress.Current, Total: m.Progress.Total}
		case "Download complete", "Pull complete":
			total := layers[m.ID].Total
			layers[m.ID] = runners.Progress{Done: total, Total: total}
		}
		sum := runners.Progress{Status: strings.TrimSpace(cmp.Or(m.Status, m.Stream))}
		for _, layer := range layers {
			if layer.Total > 0 {
				sum.Done, sum.Total = sum.Done+min(layer.Done, layer.Total), sum.Total+layer.Total
			}
		}
		if report != nil && sum.Status != "" {
			report(sum)
		}
	})
	return digest, err
}

// ReadLoad follows the loading of an image to its end.
func ReadLoad(answer io.Reader) error { return readMessages(answer, func(message) {}) }

// ReadBuild follows a build to its end, and returns the id of its image. That is among the builder's
// last words, which no step's output can follow.
func ReadBuild(answer io.Reader, log io.Writer) (id string, err error) {
	err = readMessages(answer, func(m message) {
		var built struct{ ID string }
		switch line := strings.TrimSpace(m.Stream); {
		case json.Unmarshal(m.Aux, &built) == nil && built.ID != "":
			id = built.ID
		case IsImageID(line):
			id = line
		}
		fmt.Fprint(log, m.Stream)
	})
	switch {
	case err != nil:
		return "", err
	case id == "":
		return "", errors.New("the build ended without an image")
	}
	return imageID(id), nil
}
