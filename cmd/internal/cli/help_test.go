package cli

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestHelpIsPlainAndFitsAHundredColumns(t *testing.T) {
	for _, c := range listedCommands() {
		var help strings.Builder
		flags, _ := c.flags(&app{})
		c.writeHelp(&help, flags)
		for line := range strings.SplitSeq(help.String(), "\n") {
			assert.Check(t, len(line) <= 100 && !strings.Contains(line, "true|false"), "%s: %s", c.name, line)
		}
	}
}
