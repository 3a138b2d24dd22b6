package report

import (
	"cmp"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/spec"
)

// defuse keeps GitHub's runner from reading a line as a workflow command. It
// looks for "::" after leading white space, and for the older "##[" anywhere.
func defuse(line string) string {
	if strings.HasPrefix(strings.TrimSpace(line), "::") {
		line = strings.Replace(line, "::", ": :", 1)
	}
	return strings.ReplaceAll(line, "##[", "## [")
}

// Defused returns a writer of whole lines, as a [CleanWriter] makes them, in which GitHub's runner finds no command.
func Defused(w io.Writer) io.Writer { return defusedWriter{w} }

type defusedWriter struct{ to io.Writer }

func (d defusedWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(d.to, strings.Join(each(strings.Split(string(p), "\n"), defuse), "\n")); err != nil {
		return 0, err
	}
	return len(p), nil
}

// annotation is the workflow command that shows a failure at its line of the spec.
func annotation(name string, r event.Result, f event.Failure, workspace string) string {
	op := operationOf(r, f)
	return errorCommand(joinNonEmpty(": ", name, title(op)), checkoutPath(r.Dir, fileOf(op), workspace), op.Line, f.Message, f.Fix)
}

// ProblemAnnotation is the workflow command that shows a mistake in the spec of the repository at dir.
func ProblemAnnotation(p spec.Problem, dir, workspace string) string {
	file := ""
	if p.Pos.Line > 0 { // Otherwise its place may be a flag.
		file = checkoutPath(dir, p.Pos.File, workspace)
	}
	return errorCommand(cmp.Or(cleanLine(p.Field), "cuebox"), file, p.Pos.Line, p.Message, p.Fix)
}

func errorCommand(title, file string, line int, message, fix string) string {
	properties := "title=" + escapeProperty(title)
	if file != "" {
		properties += ",file=" + escapeProperty(cleanLine(file))
		if line > 0 {
			properties += ",line=" + strconv.Itoa(line)
		}
	}
	return "::error " + properties + "::" + escapeData(joinNonEmpty("\n", Clean(message), Clean(fix)))
}

// checkoutPath makes a file in dir relative to the checkout, which may lie above dir.
func checkoutPath(dir, file, checkout string) string {
	path := file
	if !filepath.IsAbs(file) {
		path = filepath.Join(dir, file)
	}
	if relative, err := filepath.Rel(checkout, path); file != "" && err == nil && filepath.IsLocal(relative) {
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
