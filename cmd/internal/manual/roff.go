package manual

import (
	"fmt"
	"strings"
)

// Man returns the page cuebox(1).
func Man(version string, commands []Command) string {
	var r roff
	fmt.Fprintf(&r, ".TH CUEBOX 1 \"\" \"cuebox %s\" \"User Commands\"\n.nh\n.ad l\n", literal(version))
	r.WriteString(".SH NAME\ncuebox \\- run a repository's end-to-end checks in a disposable sandbox\n")
	r.WriteString(".SH SYNOPSIS\n\\fBcuebox\\fR COMMAND [flags] [arguments]\n")
	r.section("Description")
	r.paragraph(introduction)
	write(&r, commands)
	return r.String()
}

type roff struct{ strings.Builder }

func (r *roff) section(title string)    { fmt.Fprintf(r, ".SH \"%s\"\n", strings.ToUpper(title)) }
func (r *roff) subsection(title string) { fmt.Fprintf(r, ".SS \"%s\"\n", title) }
func (r *roff) paragraph(text string)   { fmt.Fprintf(r, ".PP\n%s\n", withCode(text)) }

func (r *roff) code(lines []string) {
	fmt.Fprintf(r, ".PP\n.RS 4\n.nf\n%s\n.fi\n.RE\n", literal(strings.Join(lines, "\n")))
}

func (r *roff) list(_ string, entries []Entry) {
	for _, e := range entries {
		fmt.Fprintf(r, ".TP\n\\fB%s\\fR\n%s\n", literal(e.Term), withCode(e.Meaning))
	}
}

// literal keeps roff from reading text as requests, and from turning its punctuation into what no shell takes.
func literal(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`).Replace(text)
	return strings.ReplaceAll("\n"+text, "\n.", "\n\\&.")[1:]
}

// withCode sets `code` in bold.
func withCode(text string) string {
	parts := strings.Split(literal(text), "`")
	for i := 1; i < len(parts); i += 2 {
		parts[i] = `\fB` + parts[i] + `\fR`
	}
	return strings.Join(parts, "")
}
