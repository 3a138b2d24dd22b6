package report

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

// defuse keeps GitHub's runner from reading a line as a workflow command. It
// looks for "::" after leading white space, and for the older "##[" anywhere.
func defuse(line string) string {
	if strings.HasPrefix(strings.TrimSpace(line), "::") {
		line = strings.Replace(line, "::", ": :", 1)
	}
	return strings.ReplaceAll(line, "##[", "## [")
}

// annotation is the workflow command that shows a failure at its line of the spec.
func annotation(name string, r event.Result, f event.Failure, workspace string) string {
	op := operationOf(r, f)
	properties := "title=" + escapeProperty(joinNonEmpty(": ", name, title(op)))
	if op.File != "" {
		properties += ",file=" + escapeProperty(cleanLine(checkoutPath(r.Dir, op.File, workspace)))
		if op.Line > 0 {
			properties += ",line=" + strconv.Itoa(op.Line)
		}
	}
	return "::error " + properties + "::" + escapeData(joinNonEmpty("\n", Clean(f.Message), Clean(f.Fix)))
}

// checkoutPath makes a file in dir relative to the checkout, which may lie above dir.
func checkoutPath(dir, file, checkout string) string {
	if relative, err := filepath.Rel(checkout, filepath.Join(dir, file)); err == nil && filepath.IsLocal(relative) {
		file = relative
	}
	return filepath.ToSlash(file)
}

func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", "##[", "## [").Replace(text)
}

func escapeProperty(text string) string {
	return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escapeData(text))
}
