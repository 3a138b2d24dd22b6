package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// TestTheGuideIsTrue types the guide's commands at a terminal, saves its spec, and looks for the output that it shows.
func TestTheGuideIsTrue(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "pytest")
	f := newFixture(t, engineNamed(t, "docker"), "")
	f.install(plainBinary) // with the race detector, compressing an image takes minutes
	assert.NilError(t, os.CopyFS(f.repo, os.DirFS("examples/shop")))
	assert.NilError(t, os.Remove(f.abs("cuebox.cue")))

	blocks := regexp.MustCompile("(?s)```(cue|console)\n(.*?)```").FindAllStringSubmatch(pages(t)["../docs/guide.md"], -1)
	assert.Assert(t, len(blocks) > 0)
	for _, block := range blocks {
		if block[1] == "cue" {
			f.write("cuebox.cue", block[2])
			continue
		}
		for _, exchange := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(exchange, "\n")
			status := 0
			if strings.Contains(shown, "\n✗ e2e failed") {
				status = 1
			}
			output := f.onTerminal(f.command("sh", "-c", command)).exits(status).output()
			assert.Assert(t, cmp.Regexp(patternOf(shown), controlSequence.ReplaceAllString(output, "")), command)
		}
	}
}

var (
	controlSequence = regexp.MustCompile(`\x1b\[[?\d;]*[A-Za-z]`)
	// timedRow matches a row that cuebox lists only if its operation was among the slowest.
	timedRow = regexp.MustCompile(`^    [✓…-] `)
	// changing matches a cut, a path, an id, a duration, an address or a date.
	changing = regexp.MustCompile(`…|~/\S+|\b[0-9a-f]{12}\b|\b[\d.]+m?s\b|(\d+\.){3}[\d:]+|\[\d\d/.*\]|(\d{4}-|until ).* UTC`)
)

// patternOf matches output that has these lines in this order, apart from what changes between runs.
func patternOf(shown string) string {
	var lines []string
	for line := range strings.Lines(shown) {
		if timedRow.MatchString(line) {
			continue
		}
		parts := changing.Split(line, -1)
		for i, part := range parts {
			parts[i] = strings.Join(strings.Fields(regexp.QuoteMeta(part)), " +")
		}
		lines = append(lines, strings.Join(parts, ".*"))
	}
	return strings.Join(lines, "(?s:.*)")
}
