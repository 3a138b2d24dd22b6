package tree

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// ParseYAML returns the documents in a file that are not empty.
func ParseYAML(file string, text []byte) ([]*Node, error) {
	r := yamlReader{file: file}
	var documents []*Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, r.problems.Err()
		} else if err != nil {
			return nil, source.Problems{syntaxProblem(file, text, err)}
		}
		for _, content := range document.Content {
			if !r.withinLimits(content, 0) {
				return nil, source.Problems{TooLarge(source.Position{File: file})}
			}
			if node := r.read(content); node.Kind != Null {
				documents = append(documents, node)
			}
		}
	}
}

// The parser's errors are of internal types, so their places are read from their text.
var yamlError = regexp.MustCompile(`^(?:yaml: )?(?:(while .*?) at (line \d+|<unknown position>)[^:]*: )?(?:(line \d+|<unknown position>)[^:]*: )?(.*)$`)

func syntaxProblem(file string, text []byte, err error) source.Problem {
	problem := source.Problem{Pos: source.Position{File: file}, Message: "invalid YAML: " + err.Error()}
	if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
		context, start, end := match[1], errorLine(err, match[2]), errorLine(err, match[3])
		problem.Pos.Line = cmp.Or(end, start)
		problem.Message = strings.TrimSpace("invalid YAML: " + match[4] + " " + context)
		if start != 0 && start < end {
			problem.Message += fmt.Sprintf(" that starts on line %d", start)
		}
	}
	problem.Fix = syntaxFix(text, problem.Pos.Line)
	return problem
}

// syntaxFix looks for what is hard to see in the line of an error and in the one before it.
func syntaxFix(text []byte, line int) string {
	lines := strings.Split(string(text), "\n")
	for number := min(line, len(lines)); number >= max(line-1, 1); number-- {
		switch content := strings.TrimLeft(lines[number-1], " "); {
		case strings.HasPrefix(content, "\t"):
			return "indent with spaces, not tabs"
		case strings.HasPrefix(content, "```"):
			return "remove the Markdown fence around the text"
		case strings.Contains(content, "\u00a0"):
			return fmt.Sprintf("line %d holds a no-break space: type a plain one in its place", number)
		}
	}
	return ""
}

// errorLine reads a place in an error. A ParserError counts lines from zero, and others from one.
func errorLine(err error, place string) int {
	line, _ := strconv.Atoi(strings.TrimPrefix(place, "line ")) // zero is written as unknown
	if place != "" && reflect.TypeOf(err).Name() == "ParserError" {
		line++
	}
	return line
}

type yamlReader struct {
	file     string
	size     Size
	problems source.Problems
}

// withinLimits counts values as aliases expand them, before any memory is spent on that.
func (r *yamlReader) withinLimits(y *yaml.Node, depth int) bool {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	r.size = r.size.Plus(Size{1, int64(len(y.Value))})
	if r.size.Exceeds(Size{MaxValues, MaxBytes}) || depth > MaxDepth {
		return false
	}
	for _, child := range y.Content {
		if !r.withinLimits(child, depth+1) {
			return false
		}
	}
	return true
}

func (r *yamlReader) read(y *yaml.Node) *Node {
	n := &Node{Pos: source.Position{File: r.file, Line: y.Line, Column: y.Column}}
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if y.Tag == "!reset" || y.Tag == "!override" {
		untagged := *y
		n.Tag, untagged.Tag, y = y.Tag, "", &untagged
	}
	switch tag := y.ShortTag(); {
	case y.Kind == yaml.MappingNode:
		n.Kind, n.Children = Map, r.fields(y)
	case y.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range y.Content {
			n.Children = append(n.Children, r.read(item))
		}
	case tag == "!!null":
	case tag == "!!bool":
		n.Kind, n.Text = Bool, y.Value
	case tag == "!!int", tag == "!!float":
		n.Kind, n.Text = Number, y.Value
	default:
		n.Kind, n.Text = String, y.Value
	}
	return n
}

// fields reads a mapping. Its own keys win over merged ones, and earlier merges over later.
func (r *yamlReader) fields(y *yaml.Node) []*Node {
	var fields []*Node
	index, own := map[string]int{}, map[string]bool{}
	for i := 0; i < len(y.Content); i += 2 {
		key, value := r.read(y.Content[i]), r.read(y.Content[i+1])
		if y.Content[i].ShortTag() == "!!merge" {
			for _, field := range r.merged(value) {
				if _, ok := index[field.Key]; !ok {
					index[field.Key], fields = len(fields), append(fields, field)
				}
			}
			continue
		}
		value.Key, value.Pos = key.Text, key.Pos
		if at, ok := index[value.Key]; !ok {
			index[value.Key], fields = len(fields), append(fields, value)
		} else if own[value.Key] {
			r.problems = append(r.problems, duplicate(fields[at], value))
		} else {
			fields[at] = value
		}
		own[value.Key] = true
	}
	return fields
}

func (r *yamlReader) merged(value *Node) []*Node {
	if value.Kind == Map {
		return value.Children
	}
	if value.Kind != List {
		r.problems = append(r.problems, source.Problem{Pos: value.Pos, Message: "<< takes a map or a list of maps, not " + value.Describe()})
	}
	var fields []*Node
	for _, item := range value.Items() {
		fields = append(fields, r.merged(item)...)
	}
	return fields
}

// YAML writes the value in YAML's flow style, tags included.
func (n *Node) YAML() string {
	var text strings.Builder
	n.writeYAML(&text)
	return text.String()
}

func (n *Node) writeYAML(text *strings.Builder) {
	if n.Tag != "" {
		text.WriteString(n.Tag + " ")
	}
	switch n.Kind {
	case String:
		text.WriteString(strconv.Quote(n.Text))
	case Number, Bool:
		text.WriteString(n.Text)
	case List:
		text.WriteString("[")
		for _, item := range n.Children {
			item.writeYAML(text)
			text.WriteString(", ")
		}
		text.WriteString("]")
	case Map:
		text.WriteString("{")
		for _, field := range n.Children {
			text.WriteString(strconv.Quote(field.Key) + ": ")
			field.writeYAML(text)
			text.WriteString(", ")
		}
		text.WriteString("}")
	default:
		text.WriteString("null")
	}
}
