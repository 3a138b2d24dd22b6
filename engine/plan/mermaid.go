package plan

import (
	"fmt"
	"strings"
	"unicode"
)

// Mermaid draws the plan as a flowchart. A solid arrow leads from what must pass; a dotted one, from what must only end.
func (p *Plan) Mermaid() string {
	var chart, arrows strings.Builder
	chart.WriteString("flowchart TD\n")
	// Nodes are numbered, since an id may hold anything.
	number := make(map[string]int, len(p.Operations))
	var stages []string
	for stage, operations := range p.stages() {
		stages = append(stages, string(stage))
		fmt.Fprintf(&chart, "  subgraph %s\n", stage)
		for _, op := range operations {
			n := len(number)
			number[op.ID] = n
			fmt.Fprintf(&chart, "    n%d[\"%s\"]\n", n, mermaidText(readable(op.title())))
			for _, id := range op.Needs {
				fmt.Fprintf(&arrows, "  n%d --> n%d\n", number[id], n)
			}
			for _, id := range op.After {
				fmt.Fprintf(&arrows, "  n%d -.-> n%d\n", number[id], n)
			}
		}
		chart.WriteString("  end\n")
	}
	return chart.String() + arrows.String() + "  " + strings.Join(stages, " ==> ") + "\n"
}

// mermaidText writes as an entity whatever Mermaid could take for markup.
func mermaidText(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -./:", r) {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, "#%d;", r)
		}
	}
	return escaped.String()
}
