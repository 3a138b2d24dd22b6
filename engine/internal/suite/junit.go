package suite

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cuebox/cuebox/engine/event"
)

// maxAttachments is how many attachments of a case are noted.
const maxAttachments = 20

// junit reads JUnit XML, of which there is no specification. It counts the cases, and ignores all totals.
type junit struct {
	reader  *Reader
	decoder *xml.Decoder
	cases   []*Case
}

// junitSuite is what a case takes from the suites around it.
type junitSuite struct{ name, file string }

func readJUnit(reader *Reader, text *bufio.Reader) ([]*Case, error) {
	j := &junit{reader: reader, decoder: xml.NewDecoder(&lenientText{text: text})}
	j.decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil } // it is decoded already
	roots := 0
	for {
		token, err := j.decoder.Token()
		if start, ok := token.(xml.StartElement); ok {
			if name := start.Name.Local; name != "testsuites" && name != "testsuite" {
				return nil, ReportError(fmt.Sprintf("is not JUnit XML: its root is <%.40s>, not <testsuites> or <testsuite>", name))
			}
			roots++
			err = j.suite(start, junitSuite{}, 1)
		}
		syntax, malformed := errors.AsType[*xml.SyntaxError](err)
		switch {
		case err == nil:
		case errors.Is(err, io.EOF) && roots > 0:
			return j.cases, nil
		case errors.Is(err, io.EOF), malformed && strings.HasPrefix(syntax.Msg, "unexpected EOF"):
			return nil, errCutShort
		case malformed:
			return nil, ReportError(fmt.Sprintf("is not valid XML: line %d: %.100s", syntax.Line, syntax.Msg))
		case strings.HasPrefix(err.Error(), "xml: "): // such as a version that it does not know
			return nil, ReportError(fmt.Sprintf("is not valid XML: %.100s", strings.TrimPrefix(err.Error(), "xml: ")))
		default:
			return nil, err
		}
	}
}

// children calls each for the children of the element that has just begun, which it must read to their ends.
// It returns the element's own text.
func (j *junit) children(depth int, each func(xml.StartElement) error) (string, error) {
	if depth > maxNesting {
		return "", ReportError(fmt.Sprintf("is nested deeper than the limit of %d levels", maxNesting))
	}
	var text strings.Builder
	for {
		token, err := j.decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			err = each(token)
		case xml.CharData:
			if len(bytes.TrimSpace(token)) > 0 {
				text.Write(token)
			}
		case xml.EndElement:
			return restoreControls(text.String()), nil
		}
		if err != nil {
			return "", err
		}
	}
}

// text returns all the text of the element that has just begun.
func (j *junit) text(depth int) (string, error) {
	var inner strings.Builder
	own, err := j.children(depth, func(xml.StartElement) error {
		text, err := j.text(depth + 1)
		if text != "" {
			inner.WriteString("\n" + text)
		}
		return err
	})
	return own + inner.String(), err
}

func (j *junit) suite(start xml.StartElement, outer junitSuite, depth int) error {
	suite := outer
	if start.Name.Local == "testsuite" {
		suite = junitSuite{name: cmp.Or(attribute(start, "name"), outer.name), file: cmp.Or(attribute(start, "file"), attribute(start, "filepath"), outer.file)}
	}
	_, err := j.children(depth, func(child xml.StartElement) error {
		switch child.Name.Local {
		case "testcase":
			return j.testCase(child, suite, depth+1)
		case "failure", "error":
			c := &Case{Test: event.Test{Suite: suite.name, Name: "(the suite)", File: suite.file, Attempts: 1}, group: suite.name, whole: true}
			if err := j.outcome(c, child, depth+1); err != nil {
				return err
			}
			return j.add(c, false)
		}
		return j.suite(child, suite, depth+1)
	})
	return err
}

func (j *junit) testCase(start xml.StartElement, suite junitSuite, depth int) error {
	c := &Case{group: suite.name, Test: event.Test{
		Suite: cmp.Or(attribute(start, "classname"), suite.name), Name: attribute(start, "name"), File: cmp.Or(attribute(start, "file"), suite.file),
		Status: event.TestPassed, Duration: parseTime(attribute(start, "time")), Attempts: 1,
	}}
	if timestamp := attribute(start, "timestamp"); timestamp != "" {
		c.Started, _ = time.Parse(time.RFC3339, timestamp) // one without a zone tells nothing
	}
	errored := false
	_, err := j.children(depth, func(child xml.StartElement) error {
		errored = errored || child.Name.Local == "error"
		return j.outcome(c, child, depth+1)
	})
	if err != nil {
		return err
	}
	switch status := strings.ToLower(attribute(start, "status")); {
	case c.Status == event.TestFailed:
	case slices.Contains([]string{"fail", "failed", "failure", "error", "errored"}, status):
		c.Status, c.Failures = event.TestFailed, c.Failures+1
	case slices.Contains([]string{"disabled", "skipped", "notrun", "ignored"}, status):
		c.Status = event.TestSkipped
	case c.Status == event.TestPassed && c.Failures > 0:
		c.Status = event.TestFlaky
	}
	return j.add(c, errored)
}

var attachment = regexp.MustCompile(`\[\[ATTACHMENT\|([^\]|\n]+)`)

// outcome reads one child of a case.
func (j *junit) outcome(c *Case, child xml.StartElement, depth int) error {
	name := child.Name.Local
	if name == "properties" {
		_, err := j.children(depth, func(property xml.StartElement) error { return j.outcome(c, property, depth+1) })
		return err
	}
	text, err := j.text(depth)
	if err != nil {
		return err
	}
	message := attribute(child, "message")
	switch name {
	case "failure", "error":
		if c.Status == event.TestFailed {
			c.Detail += "\n\n" + cmp.Or(text, message)
		} else {
			c.Status, c.Failures, c.Message, c.Detail = event.TestFailed, c.Failures+1, message, text
		}
	case "flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun": // the runner's own retries
		c.Attempts, c.Failures = c.Attempts+1, c.Failures+1
		if c.Status != event.TestFailed {
			c.Message, c.Detail = message, text
		}
	case "skipped":
		if c.Status == event.TestPassed {
			c.Status, c.Message, c.Detail = event.TestSkipped, message, text
		}
	case "property":
		if path := attribute(child, "value"); strings.HasPrefix(attribute(child, "name"), "attachment") && path != "" && len(c.Attached) < maxAttachments {
			c.Attached = append(c.Attached, path)
		}
	}
	for _, match := range attachment.FindAllStringSubmatch(text, maxAttachments-len(c.Attached)) {
		c.Attached = append(c.Attached, fmt.Sprintf("%.*s", maxName, strings.TrimSpace(match[1])))
	}
	return nil
}

func (j *junit) add(c *Case, errored bool) error {
	if err := j.reader.admit(c); err != nil {
		return err
	}
	// pytest writes a test twice if it fails and its teardown does too.
	if n := len(j.cases); n > 0 && errored && c.Name != "" {
		if last := j.cases[n-1]; last.Status == event.TestFailed && last.Name == c.Name && last.Suite == c.Suite && last.File == c.File {
			last.Detail = j.reader.keep(last.Detail+"\n\n"+cmp.Or(c.Detail, c.Message), maxDetail)
			return nil
		}
	}
	j.cases = append(j.cases, c)
	return nil
}

func attribute(element xml.StartElement, name string) string {
	for _, attr := range element.Attr {
		if attr.Name.Local == name {
			return restoreControls(attr.Value)
		}
	}
	return ""
}

// parseTime reads seconds, also as JVM tools write them: "1,024.12", "0,160" and "80.803us".
func parseTime(text string) time.Duration {
	comma, point := strings.LastIndex(text, ","), strings.LastIndex(text, ".")
	if comma > point {
		text = strings.Replace(strings.ReplaceAll(text, ".", ""), ",", ".", 1)
	}
	text = strings.TrimSpace(strings.ReplaceAll(text, ",", ""))
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return duration(seconds)
	}
	parsed, _ := time.ParseDuration(text) // a time that cannot be read is none
	return duration(parsed.Seconds())
}

// XML forbids control characters, yet runners write them, colour codes above all.
// They pass the parser as the noncharacters from standIn on.
const standIn = '\uFDD0'

func restoreControls(text string) string {
	if !strings.Contains(text, string(standIn)[:2]) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r >= standIn && r < standIn+' ' {
			return r - standIn
		}
		return r
	}, text)
}

// lenientText replaces the characters that XML forbids, written out or by number.
type lenientText struct {
	text    *bufio.Reader
	pending []byte
}

func (t *lenientText) ReadByte() (byte, error) {
	if len(t.pending) == 0 {
		b, err := t.text.ReadByte()
		if err != nil || b >= ' ' && b != '&' && b != 0xEF || b == '\n' {
			return b, err
		}
		t.pending = t.replace(b)
	}
	b := t.pending[0]
	t.pending = t.pending[1:]
	return b, nil
}

// replace returns what stands for the character that begins with first.
func (t *lenientText) replace(first byte) []byte {
	next, _ := t.text.Peek(len("#x0000001b;")) // it is shorter at the end
	r, length := rune(first), 0
	switch end := bytes.IndexByte(next, ';'); {
	case first == 0xEF && len(next) >= 2:
		r, _ = utf8.DecodeRune([]byte{first, next[0], next[1]})
		length = 2
	case first == '&' && end > 1 && next[0] == '#':
		digits, base := string(next[1:end]), 10
		if digits[0] == 'x' {
			digits, base = digits[1:], 16
		}
		if number, err := strconv.ParseUint(digits, base, 31); err == nil {
			r, length = rune(number), end+1
		}
	}
	switch {
	case r < ' ' && r != '\t' && r != '\n' && r != '\r':
		r += standIn
	case r == 0xFFFE || r == 0xFFFF:
		r = utf8.RuneError
	default:
		return []byte{first}
	}
	_, _ = t.text.Discard(length) // they have been peeked at
	return utf8.AppendRune(nil, r)
}

// Read is never called by the parser, which prefers ReadByte.
func (t *lenientText) Read(p []byte) (int, error) {
	for i := range p {
		b, err := t.ReadByte()
		if err != nil {
			return i, err
		}
		p[i] = b
	}
	return len(p), nil
}
