package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// ParseJSON reads a JSON file.
func ParseJSON(file string, text []byte) (*Node, error) {
	r := jsonReader{file: file, text: text, lineStarts: []int{0}}
	for i, b := range text {
		if b == '\n' {
			r.lineStarts = append(r.lineStarts, i+1)
		}
	}
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		offset := max(int(err.Offset)-1, 0)
		problem := source.Problem{Pos: r.position(offset), Message: "invalid JSON: " + err.Error()}
		if bytes.HasPrefix(text[offset:], []byte("/")) || bytes.HasSuffix(bytes.TrimSpace(text[:offset]), []byte(",")) {
			problem.Fix = "JSON allows no comments, trailing commas or unquoted keys"
		}
		return nil, source.Problems{problem}
	}
	return r.document()
}

// ParseFlag reads the JSON value of a flag, and reports whether it is one.
func ParseFlag(flag, text string) (*Node, bool) {
	if !json.Valid([]byte(text)) {
		return nil, false
	}
	r := jsonReader{file: flag, text: []byte(text)}
	node, err := r.document()
	return node, err == nil
}

// jsonReader reads text that is known to be valid.
type jsonReader struct {
	file       string
	text       []byte
	lineStarts []int // nil for a flag
	decoder    *json.Decoder
	values     int
	problems   source.Problems
}

func (r *jsonReader) document() (*Node, error) {
	r.decoder = json.NewDecoder(bytes.NewReader(r.text))
	r.decoder.UseNumber()
	node, err := r.read(0)
	if err != nil {
		return nil, err
	}
	return node, r.problems.Err()
}

func (r *jsonReader) position(offset int) source.Position {
	if r.lineStarts == nil {
		return source.Position{File: r.file}
	}
	line, _ := slices.BinarySearch(r.lineStarts, offset+1)
	return source.Position{File: r.file, Line: line, Column: offset - r.lineStarts[line-1] + 1}
}

func (r *jsonReader) read(depth int) (*Node, error) {
	if r.values++; r.values > MaxValues || depth > MaxDepth {
		return nil, source.Problems{TooLarge(source.Position{File: r.file})}
	}
	rest := bytes.TrimLeft(r.text[r.decoder.InputOffset():], " \t\r\n,:")
	n := &Node{Pos: r.position(len(r.text) - len(rest))}
	token, err := r.decoder.Token()
	switch token := token.(type) {
	case string:
		n.Kind, n.Text = String, token
	case json.Number:
		n.Kind, n.Text = Number, token.String()
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(token)
	case json.Delim:
		n.Kind = List
		if token == '{' {
			n.Kind = Map
		}
		err = r.readChildren(n, depth+1)
	}
	return n, err
}

func (r *jsonReader) readChildren(n *Node, depth int) error {
	seen := map[string]*Node{}
	for r.decoder.More() {
		child, err := r.read(depth)
		if err != nil {
			return err
		}
		if n.Kind == Map {
			value, err := r.read(depth)
			if err != nil {
				return err
			}
			child = value.Named(child.Text, child.Pos)
			if first := seen[child.Key]; first != nil {
				r.problems = append(r.problems, duplicate(first, child))
			}
			seen[child.Key] = child
		}
		n.Children = append(n.Children, child)
	}
	_, err := r.decoder.Token()
	return err
}
