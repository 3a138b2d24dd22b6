// Package manual writes the reference of the command line, as a man page and as Markdown.
package manual

import (
	"strings"
)

// Command is what the reference says of one command. In its texts, `this` is code.
type Command struct {
	Name, Group, Synopsis, Summary, Details string
	Flags                                   []Entry
	Examples                                []string
}

// Entry is a term, which is code, and what it means.
type Entry struct{ Term, Meaning string }

// format is a way to write a page down.
type format interface {
	section(title string)
	subsection(title string)
	paragraph(text string)
	code(lines []string)
	// list writes entries; heading names their terms, where the format has a place for that.
	list(heading string, entries []Entry)
}

func write(f format, commands []Command) {
	group := ""
	for _, c := range commands {
		if c.Group != group {
			group = c.Group
			f.section(group)
		}
		f.subsection("cuebox " + c.Name)
		f.paragraph(strings.TrimSpace(c.Summary + ".\n" + c.Details))
		f.code([]string{c.Synopsis})
		if len(c.Flags) > 0 {
			f.list("Flag", c.Flags)
		}
		f.paragraph("For example:")
		f.code(c.Examples)
	}
	for _, t := range topics() {
		f.section(t.title)
		f.paragraph(t.text)
		f.list(t.heading, t.entries)
	}
}
