package plan

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Text describes the plan for people, in a form that may change. It is safe to print on a terminal.
func (p *Plan) Text() string {
	var text strings.Builder
	p.summary().write(&text, "")
	section := func(heading string, t table) {
		if len(t) > 0 {
			text.WriteString("\n" + heading + "\n")
			t.write(&text, "  ")
		}
	}
	for stage, operations := range p.stages() {
		var t table
		for _, op := range operations {
			t.add(op.title(), op.describe()...)
		}
		section(strings.ToUpper(string(stage[:1]))+string(stage[1:]), t)
	}
	section("Constraints", p.holdTable())
	section("Private localhost", p.localhostTable())
	section("Addresses", p.addressTable())
	section("Held by one sandbox at a time", p.claimTable())
	section("Rewritten", p.noteTable(Rewritten))
	section("Outside the sandbox", p.noteTable(Outside))
	section("No bearing", p.noteTable(NoBearing))
	section("Variables", p.variableTable())
	if len(p.Warnings) > 0 {
		text.WriteString("\nWarnings\n")
	}
	for _, warning := range p.Warnings {
		for line := range strings.SplitSeq(warning.String(), "\n") {
			text.WriteString("  " + readable(line) + "\n")
		}
	}
	return text.String()
}

// stages yields the operations of each stage that has any.
func (p *Plan) stages() iter.Seq2[Stage, []Operation] {
	return func(yield func(Stage, []Operation) bool) {
		for _, stage := range []Stage{Provision, Validate, Teardown} {
			operations := slices.DeleteFunc(slices.Clone(p.Operations), func(op Operation) bool { return op.Stage != stage })
			if len(operations) > 0 && !yield(stage, operations) {
				return
			}
		}
	}
}

func (p *Plan) summary() table {
	runner := []string{p.Runner.Name + ": " + p.Runner.Reason}
	if p.Runner.Provisional {
		runner[0] = p.Runner.Name + " (provisional): " + p.Runner.Reason
	}
	for _, passed := range p.Runner.Passed {
		runner = append(runner, passed.Name+" cannot be used: "+passed.Reason)
	}
	cleanup := p.Cleanup
	if cleanup != "always" {
		cleanup += "; a kept sandbox expires after " + shortDuration(p.TTL)
	}
	var t table
	t.add("Profile", p.Profile)
	t.add("Runner", runner...)
	if p.Runner.Host != "" {
		t.add("Host", p.Runner.Host)
	}
	if p.Runner.Place != "" {
		t.add("Cluster", p.Runner.Place)
	}
	if p.Seeded != nil {
		t.add("Seed", p.Seeded.lines()...)
	}
	t.add("Timeout", shortDuration(p.Timeout))
	t.add("Cleanup", cleanup)
	t.add("Digest", p.Digest)
	return t
}

func (p *Plan) holdTable() (t table) {
	for _, hold := range p.Holds {
		t.add(hold.Field, fmt.Sprintf("%s: %s %s", hold.Value, hold.How, hold.Means))
	}
	return t
}

func (p *Plan) localhostTable() (t table) {
	for _, local := range p.Localhost {
		if label := fmt.Sprintf("localhost:%d", local.Port); local.To.Container == "" {
			t.add(label, "the process "+local.Owner)
		} else {
			t.add(label, fmt.Sprintf("port %d of %s", local.To.Port, local.Owner))
		}
	}
	return t
}

func (p *Plan) addressTable() (t table) {
	for _, address := range p.Addresses {
		if address.Container == "" {
			t.add(address.Variable, "the process "+address.Owner)
		} else {
			t.add(address.Variable, fmt.Sprintf("port %d of %s", address.Port, address.Owner))
		}
	}
	return t
}

func (p *Plan) claimTable() (t table) {
	for _, claim := range p.Claims {
		t.add(string(claim.Kind)+" "+claim.Value, "for "+claim.Owner)
	}
	return t
}

func (p *Plan) noteTable(kind NoteKind) (t table) {
	for _, note := range p.Notes {
		if note.Kind == kind {
			t.add(note.Subject, note.Text)
		}
	}
	return t
}

func (p *Plan) variableTable() (t table) {
	sources := map[string]string{
		"spec": "from the profile", "secret": "a secret", "sandbox": "from the sandbox", "caller": "from your environment",
		"unset": "not set: its default applies, if the file gives one",
	}
	for _, variable := range p.Variables {
		text := cmp.Or(sources[variable.Source], "from "+variable.Source)
		if variable.Value != "" && variable.Source != "sandbox" {
			text = strconv.Quote(variable.Value) + ", " + text
		}
		t.add(variable.Name, text)
	}
	return t
}

// table is two columns of text that is safe for a terminal.
type table []row

type row struct{ label, text string }

// add leaves the label out of all lines but the first.
func (t *table) add(label string, lines ...string) {
	for _, line := range lines {
		*t = append(*t, row{readable(label), readable(line)})
		label = ""
	}
}

func (t table) write(out *strings.Builder, indent string) {
	const widest = 36 // a longer label gets a line of its own
	width := 0
	for _, r := range t {
		if n := utf8.RuneCountInString(r.label); n <= widest {
			width = max(width, n)
		}
	}
	for _, r := range t {
		if utf8.RuneCountInString(r.label) > widest {
			out.WriteString(indent + r.label + "\n")
			r.label = ""
		}
		out.WriteString(strings.TrimRight(fmt.Sprintf("%s%-*s  %s", indent, width, r.label, r.text), " ") + "\n")
	}
}

var (
	symbolNames  = strings.NewReplacer(SandboxID, "<id>", WorkspaceDir, "<workspace>", SourceDir, "<repository>")
	secretSymbol = regexp.MustCompile(`\$\{CUEBOX_SECRET_(\w+)\}`)
)

// readable names the symbols in a line, and escapes whatever a terminal would act on.
func readable(line string) string {
	var out strings.Builder
	for _, r := range secretSymbol.ReplaceAllString(symbolNames.Replace(line), "<secret $1>") {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// shortDuration writes 30m rather than 30m0s.
func shortDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
