package suite

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cuebox/cuebox/engine/event"
)

// The limits on the reports of one attempt.
const (
	maxReport  = 256 << 20
	maxCases   = 250_000
	maxNesting = 100
)

// How much of a case's text is kept.
const (
	maxName    = 1 << 10
	maxMessage = 1 << 10
	maxDetail  = 8 << 10
	// After maxDetailed cases with a message, only the start of each further one is kept.
	maxDetailed  = 1000
	shortMessage = 200
)

// Case is a test as one report has it.
type Case struct {
	event.Test
	// Attached holds the paths of its attachments, as the report spells them.
	Attached []string
	// Started is zero unless the report tells. Before and After add up the cases around it.
	Started       time.Time
	Before, After time.Duration

	// group is the name of the suite that holds it.
	group string
	// whole is set if it stands for a file or package that failed outside any test.
	whole bool
	// traced is set if File is one of the step's.
	traced bool
}

// Window returns when a case ran, given when its command began and ended. Unless the report tells, it takes the cases to have run one by one.
func (c *Case) Window(began, ended time.Time) (from, to time.Time, exact bool) {
	// A time outside the command's is from a clock that is set differently.
	if !c.Started.Before(began) && !c.Started.After(ended) {
		return c.Started, c.Started.Add(c.Duration), true
	}
	if c.Before+c.Duration+c.After > ended.Sub(began) {
		return began, ended, false
	}
	return began.Add(c.Before), ended.Add(-c.After), false
}

// ReportError says what is wrong with a report. It completes a sentence that begins with the report's name.
type ReportError string

func (e ReportError) Error() string { return string(e) }

const (
	errEmpty    ReportError = "is empty"
	errCutShort ReportError = "is cut short"
	errFormat   ReportError = "is neither JUnit XML nor the output of `go test -json`"
	errTooMany  ReportError = "takes the step past the limit of 250,000 tests"
)

// Reader reads the reports of one attempt.
type Reader struct {
	mask            func(string) string
	cases, detailed int
}

// NewReader returns a reader that hides secrets with mask.
func NewReader(mask func(string) string) *Reader { return &Reader{mask: mask} }

// Read reads a report of size bytes. What is wrong with its content is a [ReportError].
func (r *Reader) Read(content io.Reader, size int64) ([]*Case, error) {
	if size > maxReport {
		return nil, ReportError(fmt.Sprintf("is larger than the limit of %d MiB", maxReport>>20))
	}
	text := decoded(io.LimitReader(content, size))
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var cases []*Case
	switch start = bytes.TrimSpace(start); {
	case len(start) == 0 && err != nil:
		return nil, errEmpty
	case len(start) == 0 || start[0] == '<':
		cases, err = readJUnit(r, text)
	default:
		cases, err = readGoTest(r, text)
	}
	if err != nil {
		return nil, err
	}
	var total, before time.Duration
	for _, c := range cases {
		total += c.Duration
	}
	for _, c := range cases {
		c.Before, c.After = before, total-before-c.Duration
		before += c.Duration
	}
	return cases, nil
}

var declaresLatin1 = regexp.MustCompile(`(?i)^\s*<\?xml[^>]*encoding\s*=\s*.(iso-8859-1|latin-?1|windows-1252)\W`)

// decoded returns a text as valid UTF-8, by its byte order mark or its XML declaration.
func decoded(content io.Reader) *bufio.Reader {
	raw := bufio.NewReader(content)
	start, _ := raw.Peek(100) // the next read meets the error again
	declared := unicode.UTF8
	if declaresLatin1.Match(start) {
		declared = charmap.Windows1252
	}
	// After a UTF-8 mark the first decoder passes bytes on unchecked.
	valid := transform.Chain(unicode.BOMOverride(declared.NewDecoder()), unicode.UTF8.NewDecoder())
	return bufio.NewReaderSize(transform.NewReader(raw, valid), 64<<10)
}

// admit counts a case that has been read whole, masks its text and cuts it to size.
func (r *Reader) admit(c *Case) error {
	r.cases++
	if r.cases > maxCases {
		return errTooMany
	}
	c.Suite, c.Name, c.File, c.group = r.keep(c.Suite, maxName), r.keep(c.Name, maxName), r.keep(c.File, maxName), r.keep(c.group, maxName)
	c.Message, c.Detail = strings.TrimSpace(c.Message), strings.Trim(strings.TrimRight(c.Detail, " \t\r\n"), "\r\n")
	if c.Message == "" {
		c.Message, _, _ = strings.Cut(strings.TrimSpace(c.Detail), "\n")
	}
	if c.Failures > 0 {
		r.detailed++
	}
	if c.Failures == 0 || r.detailed > maxDetailed {
		c.Message, c.Detail, c.Attached = r.keep(c.Message, shortMessage), "", nil
		return nil
	}
	c.Message, c.Detail = r.keep(c.Message, maxMessage), r.keep(c.Detail, maxDetail)
	return nil
}

// keep masks text, and then takes out its middle if it is longer than limit.
func (r *Reader) keep(text string, limit int) string {
	text = r.mask(text)
	if len(text) <= limit {
		return text
	}
	head, tail := limit/2, len(text)-limit/2
	for !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + " […] " + text[tail:]
}

// duration turns seconds into a time. What no test can have taken counts as nothing.
func duration(seconds float64) time.Duration {
	if !(seconds > 0 && seconds < 1e6) {
		return 0
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}
