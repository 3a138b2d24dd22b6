package manual

import (
	"fmt"
	"strings"
)

// Markdown returns the page docs/cli.md.
func Markdown(commands []Command) string {
	var m markdown
	m.WriteString("# Command line\n\n<!-- Written by `just docs`, from the commands themselves. -->\n\n")
	m.paragraph(introduction)
	m.WriteString("| Command | What it does |\n|---|---|\n")
	for _, c := range commands {
		fmt.Fprintf(&m, "| [%s](#cuebox-%[1]s) | %s |\n", c.Name, cell(c.Summary))
	}
	m.WriteString("\n")
	write(&m, commands)
	return strings.TrimSuffix(m.String(), "\n")
}

type markdown struct{ strings.Builder }

func (m *markdown) section(title string)    { fmt.Fprintf(m, "## %s\n\n", title) }
func (m *markdown) subsection(title string) { fmt.Fprintf(m, "### %s\n\n", title) }
func (m *markdown) paragraph(text string)   { fmt.Fprintf(m, "%s\n\n", prose(text)) }
func (m *markdown) code(lines []string) {
	fmt.Fprintf(m, "```\n%s\n```\n\n", strings.Join(lines, "\n"))
}

func (m *markdown) list(heading string, entries []Entry) {
	fmt.Fprintf(m, "| %s | Meaning |\n|---|---|\n", heading)
	for _, e := range entries {
		fmt.Fprintf(m, "| %s | %s |\n", cell("`"+e.Term+"`"), cell(e.Meaning))
	}
	m.WriteString("\n")
}

// prose escapes, outside code, what Markdown would take for markup.
func prose(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("<", `\<`, "*", `\*`, "$", `\$`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "\n", " ").Replace(prose(text))
}
