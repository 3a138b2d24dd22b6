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

// Message is one item in the answer to a pull or a build.
type Message struct {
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

// BuiltImage returns the id that the message announces, if any.
func (m Message) BuiltImage() string {
	var aux struct{ ID string }
	_ = json.Unmarshal(m.Aux, &aux) // Other messages hold other things there.
	return aux.ID
}

// ReadMessages hands over each message, up to a failure that arrives inside the successful answer.
func ReadMessages(answer io.Reader, handle func(Message)) error {
	decoder := json.NewDecoder(answer)
	for {
		var message Message
		if err := decoder.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the engine's answer broke off: %w", err)
		}
		if text := cmp.Or(message.Detail.Message, message.Error); text != "" {
			return errors.New(text)
		}
		handle(message)
	}
}

// ReadPull follows a pull to its end, and reports the sum over its layers.
func ReadPull(answer io.Reader, report func(runners.Progress)) error {
	layers := map[string]runners.Progress{}
	return ReadMessages(answer, func(message Message) {
		switch message.Status {
		case "Downloading":
			layers[message.ID] = runners.Progress{Done: message.Progress.Current, Total: message.Progress.Total}
		case "Download complete", "Pull complete":
			total := layers[message.ID].Total
			layers[message.ID] = runners.Progress{Done: total, Total: total}
		}
		sum := runners.Progress{Status: strings.TrimSpace(cmp.Or(message.Status, message.Stream))}
		for _, layer := range layers {
			if layer.Total > 0 {
				sum.Done, sum.Total = sum.Done+min(layer.Done, layer.Total), sum.Total+layer.Total
			}
		}
		if report != nil && sum.Status != "" {
			report(sum)
		}
	})
}
