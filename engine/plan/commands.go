package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// command lowers what a step, a process or a probe runs.
func (p *planner) command(at place, run spec.Run, onHost bool) Command {
	var host *runners.HostInfo
	if onHost {
		host = &p.host
		p.warnOfHostShell(at, run)
	}
	if run.Script != "" {
		return Command{Args: script.Argv(run, host), Text: run.Script, Shell: cmp.Or(run.Shell, "sh")}
	}
	if i := slices.IndexFunc(run.Args, mentionsSymbol); i >= 0 && !slices.ContainsFunc(run.Args[:i], introducesScript) {
		p.warn(at, fmt.Sprintf("%q is passed as it stands: a list runs without a shell", run.Args[i]), "write run as a string to have variables expanded")
	}
	return Command{Args: run.Args, Text: quoteWords(run.Args)}
}

func (p *planner) warnOfHostShell(at place, run spec.Run) {
	switch {
	case run.Script == "":
	case run.Shell == "powershell":
		if strings.HasSuffix(strings.ToLower(p.host.PowerShell), "powershell.exe") {
			p.warn(at, "Windows PowerShell goes on after a program fails, so only the last program can fail this script", "install PowerShell 7.4 or later")
		}
	case p.host.Bash == "" && script.HasPipeline(run.Script):
		p.warn(at, "the host has no bash, and its sh may miss a failure inside a pipeline", "install bash")
	}
}

func mentionsSymbol(arg string) bool {
	return strings.Contains(arg, "$CUEBOX_") || strings.Contains(arg, "${CUEBOX_")
}

// introducesScript recognises the -c of a shell, alone or as in -ec.
func introducesScript(arg string) bool {
	return strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, "c")
}

// quoteWords writes a list as a shell would read it.
func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		if quoted[i], err = syntax.Quote(word, syntax.LangBash); err != nil {
			quoted[i] = fmt.Sprintf("%q", word)
		}
	}
	return strings.Join(quoted, " ")
}
