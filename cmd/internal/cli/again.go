package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

// This file words the commands that a user is likely to want next.

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine joins words so that a shell takes each as it is.
func commandLine(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// nextSteps returns what tells the way back to the first failure in one of these plans.
func (s *selection) nextSteps(choices []choice, plans []*plan.Plan, command []string) func(event.Result) report.NextSteps {
	return func(result event.Result) report.NextSteps {
		i := slices.IndexFunc(plans, func(p *plan.Plan) bool { return p.Dir == result.Dir && p.Profile == result.Profile })
		if i < 0 || len(result.Failures) == 0 || result.Verdict == event.Cancelled || result.Refused {
			return report.NextSteps{}
		}
		p := plans[i]
		at := slices.IndexFunc(p.Operations, func(op plan.Operation) bool { return op.ID == result.Failures[0].Operation })
		if at < 0 || p.Operations[at].Stage == plan.Teardown || p.Workspace.Ref != "" {
			return report.NextSteps{}
		}
		failed := p.Operations[at]
		next := report.NextSteps{Rerun: s.rerunLine(choices[i], p, failed, command)}
		if failed.Step != nil {
			next.Shell = shellLine(p, failed.Name, result)
		}
		return next
	}
}

func (s *selection) rerunLine(c choice, p *plan.Plan, failed plan.Operation, command []string) string {
	// What the user has typed may hold a secret, which only the engine can mask.
	typed := func(value string) string {
		if len(p.Secrets) > 0 {
			return "..."
		}
		return value
	}
	words := s.commandFor(c)
	for i := 1; i < len(words); i++ {
		if words[i-1] == "--input" || words[i-1] == "--set" {
			words[i] = typed(words[i])
		}
	}
	words = slices.Insert(words, 2, "--reuse")
	steps := s.steps
	if failed.Stage == plan.Validate && command == nil {
		steps = []string{failed.Name}
	}
	for _, step := range steps {
		words = append(words, "--step", step)
	}
	if s.shell != "" {
		words = append(words, "--shell", s.shell)
	}
	if command != nil {
		words = append(words, "--")
	}
	for _, word := range command {
		words = append(words, typed(word))
	}
	return commandLine(words...)
}

func shellLine(p *plan.Plan, step string, result event.Result) string {
	words, kept := []string{"cuebox", "exec"}, !result.KeptUntil.IsZero()
	if kept {
		words = append(words, result.SandboxID)
	}
	line := commandLine(append(words, "--step", step, "--", "sh")...)
	switch {
	case kept:
		return line
	case projectHere() != p.Dir:
		line = commandLine("cd", p.Dir) + " && " + line
	}
	return line + "   # after that rerun"
}

// behindNote says that a sandbox lacks these changes of its checkout.
func behindNote(s engine.Sandbox, files []string) string {
	what := files[0] + " has"
	if len(files) > 1 {
		what = fmt.Sprintf("%s and %d more have", files[0], len(files)-1)
	}
	words := []string{"cuebox", "run", "--reuse"}
	if s.Dir != workingFolder() {
		words = append(words, s.Dir)
	}
	words = append(words, "-p", s.Profile, "--runner", s.Runner)
	if s.Host != "" {
		words = append(words, "--host", s.Host)
	}
	return fmt.Sprintf("%s changed in the checkout since sandbox %s got its copy\n    `%s` brings the changes in; add `-- true` to run no tests.",
		what, s.ID, commandLine(words...))
}
