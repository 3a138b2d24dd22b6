package scriptcheck_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/scriptcheck"
)

func parse(t *testing.T, text string) scriptcheck.Script {
	t.Helper()
	args, stdin := scriptcheck.ParserCommand(testbed.Tool(t, "pwsh"), text)
	result := icmd.RunCmd(icmd.Cmd{Command: args, Stdin: bytes.NewReader(stdin), Timeout: 3 * time.Minute})
	tree, err := scriptcheck.DecodeTree([]byte(result.Assert(t, icmd.Success).Stdout()))
	assert.NilError(t, err)
	script := bash(text)
	script.Shell, script.Tree = scriptcheck.PowerShell, tree
	return script
}

// PowerShell is slow to start, so the cases are the lines of one script. Each begins with the
// field that refuses it, or with "-".
func expectLines(t *testing.T, rules scriptcheck.Rules, table string) {
	t.Helper()
	var fields, lines []string
	for _, line := range scripts(table) {
		field, text, _ := strings.Cut(line, " ")
		fields, lines = append(fields, field), append(lines, text)
	}
	refusals := scriptcheck.Check(rules, parse(t, strings.Join(lines, "\n")), nil)
	for i, line := range lines {
		own := slices.DeleteFunc(slices.Clone(refusals), func(r scriptcheck.Refusal) bool { return r.Line != i+1 })
		matches := slices.ContainsFunc(own, func(r scriptcheck.Refusal) bool { return strings.Contains(string(r.Field), fields[i]) })
		assert.Check(t, matches || fields[i] == "-" && len(own) == 0, "%s: want %s, got %v", line, fields[i], own)
	}
}

func TestPowerShellDenyList(t *testing.T) {
	t.Parallel()
	expectLines(t, scriptcheck.Rules{Deny: []string{"rm", "Get-Process", "iwr"}}, `
		- Write-Output 'a; Remove-Item é' “rm”; dotnet build --configuration Release
		- 1..3 | ForEach-Object { $_ * 2 } | Where-Object { $_.Length -gt 2 }
		- $env:A = [int]'1'; Set-Content ./a $env:A; & { Get-Date }
		- try { git status } catch [IO.IOException] { exit 1 }
		deny Remove-Item a
		deny rEmOvE-iTeM a
		deny del a
		deny Microsoft.PowerShell.Management\Remove-Item a
		deny Re´move-Item a
		deny & 'rm' a
		deny /bin/rm a
		deny process
		deny Invoke-WebRequest a
		deny Write-Output "$(ri a)"
		deny function f { ri a }
		deny 1 | % { ri a }
		deny sh -c 'rm a'
		deny env rm a
		deny env r? a
		deny Start-Process rm a
		deny Start-Process -Wait -FilePath sh -ArgumentList '-c', 'rm'
		deny & $name
		deny & ('r' + 'm')
		deny . ./a.ps1
		deny iex 'ls'
		deny pwsh -c ls
		deny Set-Alias a b
		deny Set-Item alias:a b
		deny New-Item -Path $p -Value b
		deny $function:a = 'b'
		deny $env:PATH = '.'
		deny $a, $env:Path = 1, 2
		deny [IO.File]::Delete('a')
		deny (Get-Item a).Delete()
		deny Get-Item a | ForEach-Object Delete
		deny [IO.StreamWriter]'a'
		deny New-Object Net.WebClient
		deny $ExecutionContext.InvokeCommand
		deny class A {}`)
}

func TestPowerShellAllowAndPathLists(t *testing.T) {
	t.Parallel()
	allow := strings.Fields("gci Get-Content Set-Content Copy-Item git ./run.ps1")
	expectLines(t, scriptcheck.Rules{Allow: allow, Read: []string{"/data"}, Write: []string{"/out"}}, `
		- Get-ChildItem /data | Out-Null; dir; git status > $null
		- Microsoft.PowerShell.Management\Get-Content -Raw "$env:CUEBOX_WORKSPACE/a" > /out/a
		- function Build { git status }; Build; .\run.ps1
		- Copy-Item /data/a -Destination /out; Set-Content a $text
		allowlist Get-Date
		allowlist ./git
		allowlist function iwr {}; iwr a
		allowlist Other\Get-Content a
		allowlist if ($false) { function curl {} }; curl
		read Get-Content ..\a
		read gc -Path:/etc/passwd
		read Get-Content a, /data2/a
		read Get-Content $file
		read Get-Content ~/a
		read switch -File /etc/passwd { default {} }
		write git status > /data/a
		write Set-Content -Value b /data/a
		write Copy-Item a /data`)
}

func TestPowerShellIsOnlyParsed(t *testing.T) {
	t.Parallel()
	marker := filepath.Join(t.TempDir(), "marker")
	module := filepath.Join(filepath.Dir(marker), "a.psm1")
	assert.NilError(t, os.WriteFile(module, []byte("New-Item "+marker), 0o644))
	for text, reason := range map[string]string{
		"using <# #> module " + module + "\nNew-Item " + marker: "loads code",
		"#requires -Modules " + module:                          "loads code",
		"'@; New-Item " + marker:                                "does not parse",
	} {
		refusals := scriptcheck.Check(denyRm, parse(t, text), nil)
		assert.Assert(t, len(refusals) > 0, text)
		assert.Check(t, strings.Contains(refusals[0].Reason, reason), refusals)
	}
	_, err := os.Stat(marker)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestPowerShellWithoutATreeIsRefused(t *testing.T) {
	assert.Equal(t, len(scriptcheck.Check(denyRm, scriptcheck.Script{Shell: scriptcheck.PowerShell, Text: "dir"}, nil)), 1)
	for _, printed := range []string{"", "{}", "#< CLIXML"} {
		_, err := scriptcheck.DecodeTree([]byte(printed))
		assert.ErrorContains(t, err, "printed no tree")
	}
}
