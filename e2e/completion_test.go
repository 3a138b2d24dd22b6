package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// TestCompletion has each shell complete lines that can go on in one way only.
func TestCompletion(t *testing.T) {
	t.Parallel()
	for shell, complete := range map[string]func(*fixture, []string) []string{
		"bash": func(f *fixture, lines []string) []string {
			return pressTab(f, lines, "source <(cuebox completion bash)", "bash", "--norc")
		},
		"zsh": func(f *fixture, lines []string) []string {
			return pressTab(f, lines, "bindkey -e; autoload compinit; compinit -uD; source <(cuebox completion zsh)", "zsh", "-f")
		},
		"fish": func(f *fixture, lines []string) []string {
			return ask(f, lines, "cuebox completion fish | source", "complete -C '%s' | cut -f1", "fish", "--no-config", "-c")
		},
		"powershell": func(f *fixture, lines []string) []string {
			return ask(f, lines, "cuebox completion powershell | Out-String | Invoke-Expression",
				"(TabExpansion2 '%[1]s' '%[1]s'.Length).CompletionMatches.CompletionText", "pwsh", "-NoProfile", "-Command")
		},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, `
-- cuebox.cue --
profiles: first: provision: processes: mock: run: "sleep 600"
profiles: second: {}
-- other/cuebox.yaml --
profiles: {third: {}}`)
			id := strings.TrimSpace(f.run(0, "up", "-p", "first").stdout())
			defer f.run(0, "down", id)
			var lines, want []string
			for line, word := range map[string]string{
				"cuebox wat":                     "watch",
				"cuebox run --fail-f":            "--fail-fast",
				"cuebox run -p s":                "second",
				"cuebox run --profile=f":         "--profile=first",
				"cuebox run --set a=b other -p ": "third",
				"cuebox run --runner d":          "docker",
				"cuebox run oth":                 "other",
				"cuebox down ":                   id,
				"cuebox logs " + id + " ":        "mock",
				"cuebox completion z":            "zsh",
			} {
				lines, want = append(lines, line), append(want, word)
			}
			got := complete(f, lines)
			for i := range got {
				got[i] = strings.Trim(got[i], "./") // around a folder
			}
			assert.DeepEqual(t, got, want)
		})
	}
}

// pressTab types each line and a tab on a terminal, and returns the last word that the line then has.
func pressTab(f *fixture, lines []string, setup, shell string, args ...string) []string {
	p := f.onTerminal(f.command(testbed.Tool(f.t, shell), args...))
	send := func(keys string) {
		_, err := p.terminal.WriteString(keys)
		assert.NilError(f.t, err)
	}
	// Keys are sent only at a prompt, when the line editor has the terminal.
	send(setup + `; last() { shift $(($# - 1)); PS1="got <$1> #$((++n))"; }; last start` + "\n")
	p.await(`got <start> #1`)
	var words []string
	for i, line := range lines {
		send(line + "\t\x01last \n")
		words = append(words, p.await(`got <([^>]*)> #` + fmt.Sprint(i+2))[1])
	}
	return words
}

// ask has a shell print its completions of each line.
func ask(f *fixture, lines []string, setup, query, shell string, args ...string) []string {
	script := []string{setup}
	for _, line := range lines {
		script = append(script, fmt.Sprintf(query, line))
	}
	return strings.Fields(f.exec(testbed.Tool(f.t, shell), append(args, strings.Join(script, "\n"))...).exits(0).stdout())
}
