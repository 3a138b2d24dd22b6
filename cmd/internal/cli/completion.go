package cli

import (
	"context"
	"embed"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/spec"
)

//go:embed completions
var completionScripts embed.FS

func completionCommand() command {
	return command{
		name: "completion", group: groupSetup, operands: "bash|zsh|fish|powershell", least: 1, most: 1,
		summary: "Print a shell's completion script",
		details: "It completes commands, flags, profiles, sandbox ids and services.",
		examples: []string{
			"source <(cuebox completion bash)",
			"source <(cuebox completion zsh)",
			"cuebox completion fish | source",
			"cuebox completion powershell | Out-String | Invoke-Expression",
		},
		declare: func(*pflag.FlagSet) action {
			return func(_ context.Context, a *app, in input) error {
				script, err := completionScripts.ReadFile("completions/" + in.operands[0])
				if err != nil {
					return usagef("there is completion for bash, zsh, fish and powershell, not for %q", in.operands[0])
				}
				_, err = a.Stdout.Write(script)
				return err
			}
		},
	}
}

// completeCommand serves the scripts. It takes "word=" and the word at the cursor (a prefix, since some shells
// drop an empty argument), then the words before it. It prints what kind of thing fits, then a line for each candidate.
func completeCommand() command {
	return command{
		name: "__complete", verbatim: true, least: 1, most: -1,
		declare: func(*pflag.FlagSet) action {
			return func(ctx context.Context, a *app, in input) error {
				ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
				defer cancel()
				words := rejoin(append(in.operands[1:], strings.TrimPrefix(in.operands[0], "word=")))
				last := len(words) - 1
				found := a.complete(ctx, words[:last], words[last])
				a.printf("%s\n", found.kind)
				for _, c := range found.candidates {
					if strings.HasPrefix(c.value, words[last]) {
						a.printf("%s\t%s\n", c.value, strings.Join(strings.Fields(c.about), " "))
					}
				}
				return nil
			}
		},
	}
}

// rejoin undoes bash's splitting of NAME=VALUE into three words.
func rejoin(words []string) []string {
	var joined []string
	for i, word := range words {
		if i > 0 && (word == "=" || words[i-1] == "=" && word != "") {
			joined[len(joined)-1] += word
		} else {
			joined = append(joined, word)
		}
	}
	return joined
}

// completion is what may stand at the cursor.
type completion struct {
	// kind is words, files or folders. The shell finds the last two itself.
	kind       string
	candidates []candidate
}

type candidate struct{ value, about string }

func oneOf(values ...string) completion {
	found := completion{kind: "words"}
	for _, value := range values {
		found.add(value, "")
	}
	return found
}

func (c *completion) add(value, about string) {
	c.candidates = append(c.candidates, candidate{value, about})
}

func (a *app) complete(ctx context.Context, before []string, word string) completion {
	all := listedCommands()
	if len(before) == 0 || slices.Equal(before, []string{"help"}) {
		found := oneOf()
		for _, c := range all {
			found.add(c.name, c.summary)
		}
		return found
	}
	i := slices.IndexFunc(all, func(c command) bool { return c.name == before[0] })
	if i < 0 {
		return oneOf()
	} else if slices.Contains(before, "--") {
		return completion{kind: "files"}
	}
	flags, _ := all[i].flags(&app{})
	flags.ParseErrorsAllowlist.UnknownFlags = true
	_ = flags.Parse(before[1:]) // A line that is being typed may well end in a flag without its value.
	line := typedLine{a, all[i], flags}

	if flag := line.awaiting(before[len(before)-1]); flag != nil {
		return line.valuesOf(ctx, flag)
	}
	if name, _, joined := strings.Cut(word, "="); joined && line.awaiting(name) != nil {
		found := line.valuesOf(ctx, line.awaiting(name))
		for i := range found.candidates {
			found.candidates[i].value = name + "=" + found.candidates[i].value
		}
		return found
	}
	if strings.HasPrefix(word, "-") {
		return line.flagNames()
	}
	return line.values(line.nextOperand())
}

// typedLine is a command line up to the cursor.
type typedLine struct {
	*app
	command command
	flags   *pflag.FlagSet
}

// awaiting returns the flag that word names, if it takes a value.
func (l typedLine) awaiting(word string) *pflag.Flag {
	var flag *pflag.Flag
	if name, ok := strings.CutPrefix(word, "--"); ok {
		flag = l.flags.Lookup(name)
	} else if len(word) == 2 && word[0] == '-' {
		flag = l.flags.ShorthandLookup(word[1:])
	}
	if flag == nil || flag.NoOptDefVal != "" {
		return nil
	}
	return flag
}

func (l typedLine) flagNames() completion {
	found := oneOf()
	l.flags.VisitAll(func(flag *pflag.Flag) {
		if _, usage := pflag.UnquoteUsage(flag); !flag.Hidden {
			found.add("--"+flag.Name, usage)
		}
	})
	found.add("--help", "tell more")
	return found
}

// nextOperand returns the placeholder, in the command's synopsis, of the operand that comes next.
func (l typedLine) nextOperand() string {
	synopsis, _, _ := strings.Cut(l.command.operands, "--")
	placeholders := strings.FieldsFunc(synopsis, func(r rune) bool { return strings.ContainsRune(" [].", r) })
	if n := l.flags.NArg(); len(placeholders) > 0 && (l.command.most < 0 || n < l.command.most) {
		return placeholders[min(n, len(placeholders)-1)]
	}
	return ""
}

func (l typedLine) valuesOf(ctx context.Context, flag *pflag.Flag) completion {
	switch flag.Name {
	case "profile":
		return l.profiles(ctx)
	case "service":
		return l.services()
	}
	placeholder, _ := pflag.UnquoteUsage(flag)
	return l.values(placeholder)
}

func (l typedLine) values(placeholder string) completion {
	switch placeholder {
	case "FILE":
		return completion{kind: "files"}
	case "DIR":
		return completion{kind: "folders"}
	case "RUNNER":
		return oneOf(runnerNames()...)
	case "SHELL":
		return oneOf("sh", "bash", "powershell")
	case "ID":
		return l.sandboxes()
	case "SNAPSHOT":
		return l.snapshots()
	case "rm":
		return oneOf("rm")
	case "SERVICE":
		return l.services()
	}
	if strings.Contains(placeholder, "|") {
		return oneOf(strings.Split(placeholder, "|")...)
	}
	return oneOf()
}

func (l typedLine) profiles(ctx context.Context) completion {
	options := spec.Options{Environ: l.Environ}
	options.File, _ = l.flags.GetString("file")
	options.Inputs, _ = l.flags.GetStringArray("input")
	loaded, err := spec.Load(ctx, append(l.flags.Args(), ".")[0], options)
	if err != nil {
		return oneOf()
	}
	return oneOf(loaded.Names()...)
}

// fromRecords completes from the state folder, with an engine that can open no runner.
func (l typedLine) fromRecords(add func(*engine.Engine, *completion)) completion {
	found := oneOf()
	if dir, err := l.stateDir(); err == nil {
		e := engine.New(engine.Config{StateDir: dir})
		defer e.Close()
		add(e, &found)
	}
	return found
}

func (l typedLine) sandboxes() completion {
	return l.fromRecords(func(e *engine.Engine, found *completion) {
		sandboxes, _ := e.Sandboxes(l.command.name == "logs" || l.command.name == "show")
		for _, s := range sandboxes {
			found.add(s.ID, s.Profile+", "+s.State+", "+s.Dir)
		}
	})
}

func (l typedLine) snapshots() completion {
	return l.fromRecords(func(e *engine.Engine, found *completion) {
		snapshots, _ := e.Snapshots()
		for _, s := range snapshots {
			found.add(s.ID, s.Profile+", "+s.Dir)
		}
	})
}

func (l typedLine) services() completion {
	return l.fromRecords(func(e *engine.Engine, found *completion) {
		id, _, _ := sandboxAndNames(e, l.flags.Args())
		p, err := e.PlanOf(id)
		if err != nil {
			return
		}
		for _, op := range p.Operations {
			if op.Start != nil || op.Process != nil && l.command.name == "logs" {
				found.add(op.Name, "")
			}
		}
	})
}
