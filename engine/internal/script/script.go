// Package script knows how shells are started, and what a script reads.
package script

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Argv returns the program and arguments that carry out run on host or, if host is
// nil, in a container. A script stops at its first failing command, in a pipeline too.
func Argv(run spec.Run, host *runners.HostInfo) []string {
	if run.Script == "" {
		return slices.Clone(run.Args)
	}
	var shells runners.HostInfo
	if host != nil {
		shells = *host
	}
	if run.Shell == "powershell" {
		return append([]string{cmp.Or(shells.PowerShell, "pwsh"), "-NoLogo", "-NoProfile", "-NonInteractive", "-Command"}, powerShellCommand(run.Script)...)
	}
	sh := cmp.Or(shells.Sh, "/bin/sh")
	if run.Shell == "bash" || shells.Bash != "" {
		bash := cmp.Or(shells.Bash, "bash")
		return append([]string{bash, "--norc", "-e", "-o", "pipefail", "-c"}, shellOperands(bash, run.Script)...)
	}
	prelude, operands := shPrelude(run.Script), shellOperands(sh, run.Script)
	if len(operands) > 1 {
		prelude = strings.ReplaceAll(prelude, `"$1"`, `"$@"`)
	}
	return append([]string{sh, "-c", prelude, sh}, operands...)
}

// maxArgument keeps below the 128 KiB that Linux allows for one argument.
const maxArgument = 100 << 10

// shellOperands returns what follows a shell's -c. A long script travels in several arguments, which the shell joins again.
func shellOperands(shell, script string) []string {
	parts := split(script)
	if len(parts) == 1 {
		return parts
	}
	// shift stands on the script's first line, so that line numbers stay true.
	var join strings.Builder
	fmt.Fprintf(&join, `eval "shift %d; `, len(parts))
	for i := range parts {
		fmt.Fprintf(&join, "${%d}", i+1)
	}
	return append([]string{join.String() + `"`, shell}, parts...)
}

// split cuts text into arguments. It cuts no character in two, as a plan is JSON.
func split(text string) []string {
	var parts []string
	for len(text) > maxArgument {
		n := maxArgument
		for n > maxArgument-utf8.UTFMax && !utf8.RuneStart(text[n]) {
			n--
		}
		parts, text = append(parts, text[:n]), text[n:]
	}
	return append(parts, text)
}

// HostShell returns the program that runs scripts for shell, or nothing if the host has none.
func HostShell(shell string, host runners.HostInfo) string {
	switch shell {
	case "powershell":
		return host.PowerShell
	case "bash":
		return host.Bash
	}
	return cmp.Or(host.Bash, host.Sh)
}

// shPrelude finds a shell with pipefail and hands it $1, untouched so that its line numbers stay true.
func shPrelude(script string) string {
	prelude := `(set -o pipefail) 2>/dev/null && exec "$0" -e -o pipefail -c "$1"; ` +
		`command -v bash >/dev/null && exec bash --norc -e -o pipefail -c "$1"; `
	if HasPipeline(script) {
		prelude += `echo "cuebox: warning: this sh has no pipefail, so only the last command of a pipeline can fail it" >&2; `
	}
	return prelude + `exec "$0" -e -c "$1"`
}

// powerShellCommand wraps a script so that errors stop it and a program's exit status
// becomes its own. The script travels as base64, which no rule of quoting can alter;
// -EncodedCommand would do that too, but turns errors into XML. PowerShell joins the
// arguments of a long one with spaces, which base64 ignores.
func powerShellCommand(script string) []string {
	encoded := split(base64.StdEncoding.EncodeToString([]byte(script)))
	return strings.Split(strings.Join([]string{
		`$ErrorActionPreference = 'Stop'`,
		`$PSNativeCommandUseErrorActionPreference = $true`,
		`$ProgressPreference = 'SilentlyContinue'`,
		`$OutputEncoding = [Text.UTF8Encoding]::new($false)`,
		`try { [Console]::OutputEncoding = $OutputEncoding } catch {}`, // fails without a console
		`if ($PSStyle) { $PSStyle.OutputRendering = 'PlainText' }`,
		`$global:LASTEXITCODE = 0`,
		`try { & ([scriptblock]::Create($OutputEncoding.GetString([Convert]::FromBase64String('` +
			strings.Join(encoded, "\n") + `')))) | Out-Default } catch { ` +
			`$e = $_.Exception; ` +
			`if ($e.InnerException.Errors) { [Console]::Error.WriteLine($e.InnerException.Message) } ` +
			`else { [Console]::Error.WriteLine(('line {0}: {1}' -f $_.InvocationInfo.ScriptLineNumber, $e.Message)) }; ` +
			`if ($e.ExitCode) { exit $e.ExitCode }; exit 1 }`,
		`exit $LASTEXITCODE`,
	}, "; "), "\n")
}

// shellNodes walks a script's syntax tree. A script that does not parse has none; its shell will say why.
func shellNodes(script string) iter.Seq[syntax.Node] {
	file, err := Parse(script)
	if err != nil {
		return func(func(syntax.Node) bool) {}
	}
	return syntax.Preorder(file)
}

// HasPipeline reports whether a script for sh or bash holds a pipeline.
func HasPipeline(script string) bool {
	for node := range shellNodes(script) {
		if binary, ok := node.(*syntax.BinaryCmd); ok && (binary.Op == syntax.Pipe || binary.Op == syntax.PipeAll) {
			return true
		}
	}
	return false
}

var powerShellVariable = regexp.MustCompile(`(?mi)^\s*#.*|\$\{?env:(\w+)`)

// Variables returns the variables that a script reads and has no fallback for.
func Variables(shell, script string) []string {
	var names []string
	switch shell {
	case "":
	case "powershell":
		for _, match := range powerShellVariable.FindAllStringSubmatch(script, -1) {
			names = append(names, match[1])
		}
	default:
		fallbacks := []syntax.ParExpOperator{syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull}
		for node := range shellNodes(script) {
			if e, ok := node.(*syntax.ParamExp); ok && e.Param != nil && e.Names == 0 && (e.Exp == nil || !slices.Contains(fallbacks, e.Exp.Op)) {
				names = append(names, e.Param.Value)
			}
		}
	}
	return names
}
