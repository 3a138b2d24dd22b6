package scriptcheck

import (
	"slices"
	"strings"
)

// wrapping describes a program that runs its arguments as a command.
type wrapping struct {
	options string // as for [checker.options]
	// operands counts the arguments between the options and the command.
	operands int
	// opensShell is set if, given no command, it starts a shell that reads its input.
	opensShell bool
	// scrubs is set if the command does not get the script's variables as they are.
	scrubs bool
}

var wrappings = map[string]wrapping{
	"busybox":   {},
	"toybox":    {},
	"nohup":     {},
	"chronic":   {options: "ev"},
	"unbuffer":  {options: "p"},
	"dumb-init": {options: "cv single-child verbose"},
	"tini":      {options: "sgvw"},
	"gosu":      {operands: 1, scrubs: true},
	"su-exec":   {operands: 1, scrubs: true},
	"setsid":    {options: "cfw ctty fork wait"},
	"nice":      {options: "n:0123456789 adjustment="},
	"ionice":    {options: "tc:n: ignore class= classdata="},
	"stdbuf":    {options: "i:o:e: input= output= error="},
	"time":      {options: "pvqf: portability verbose quiet format="},
	"timeout":   {options: "vfpk:s: verbose foreground preserve-status kill-after= signal=", operands: 1},
	"taskset":   {options: "ac all-tasks cpu-list", operands: 1},
	"chrt":      {options: "bfior batch fifo idle other rr", operands: 1},
	"flock":     {options: "sxenouFw:E: shared exclusive nonblock close unlock no-fork timeout= wait=", operands: 1},
	"strace":    {options: "cfqtTvye:s:"},
	"ltrace":    {options: "cfe:s:"},
	"xvfb-run":  {options: "an:s: auto-servernum server-num= server-args="},
	"setpriv":   {options: " no-new-privs nnp clear-groups init-groups reuid= regid= inh-caps="},
	"prlimit":   {options: " as core cpu data fsize nofile nproc stack"},
	"doas":      {options: "nu:", scrubs: true},
	"sudo":      {options: "AEHknPSu:g:p: non-interactive preserve-env set-home stdin user= group= prompt=", scrubs: true},
	"env":       {options: "iv0u:C: ignore-environment debug null unset= chdir="},
	"xargs": {options: "0oprtxa:d:E:I:L:n:P:s: null no-run-if-empty verbose exit replace " +
		"arg-file= delimiter= max-args= max-procs= max-chars="},
	"unshare":  {options: "cfimnpruCU fork ipc mount net pid uts user map-root-user mount-proc", opensShell: true},
	"fakeroot": {opensShell: true},
}

// opaque names the programs that run commands in a way that is not followed here.
const opaque = "su runuser sg newgrp pkexec chroot nsenter script watch parallel at batch run-parts systemd-run " +
	"start-stop-daemon setarch linux32 linux64 capsh bwrap ld.so cmd wsl pwsh powershell zsh ksh mksh fish csh tcsh"

// unwrapper finds the commands in the arguments of a program that starts others.
type unwrapper struct{ *checker }

// wrapper checks what a program starts, and reports whether it is one that starts others.
func (c *checker) wrapper(program string, name arg, args []arg) bool {
	spec, wraps := wrappings[program]
	switch {
	case wraps:
		c.apart(func() { unwrapper{c}.unwrap(program, spec, name, args) })
	case among(program, "sh dash ash hush"):
		unwrapper{c}.nestedShell(Sh, name, args)
	case among(program, "bash rbash"):
		unwrapper{c}.nestedShell(Bash, name, args)
	case program == "find":
		unwrapper{c}.find(args)
	case among(program, opaque) || strings.HasPrefix(program, "ld-linux") || strings.HasPrefix(program, "ld-musl"):
		c.unseen(name.site, "the commands that it runs cannot be checked beforehand")
		return false
	default:
		return false
	}
	return true
}

func (c unwrapper) unwrap(program string, spec wrapping, name arg, args []arg) {
	given, rest, ok := c.options(name, args, spec.options)
	if !ok {
		return
	}
	operands := rest[:min(spec.operands, len(rest))]
	rest = rest[len(operands):]
	if i := slices.IndexFunc(operands, func(a arg) bool { return a.many }); i >= 0 {
		c.unknowable(operands[i].site, "it may split into a command: quote it")
		return
	}
	c.scrubbed = c.scrubbed || spec.scrubs || program == "env" && given.has("i u ignore-environment unset")
	switch program {
	case "env", "sudo":
		rest = c.environment(given, rest)
	case "xargs":
		rest = c.xargs(name, given, rest)
	case "flock":
		c.each(operands, writes)
		if len(rest) > 1 && among(rest[0].text, "-c --command") {
			c.inline(Sh, rest[1])
			return
		}
	}
	switch {
	case len(rest) == 0:
		if spec.opensShell {
			c.unknowable(name.site, readsInput)
		}
	case strings.HasPrefix(rest[0].text, "-"):
		c.unknowable(rest[0].site, "an option stands where the command should be")
	default:
		c.program(rest)
	}
}

// environment handles the NAME=value arguments of env and sudo, and returns the command.
func (c unwrapper) environment(given optionList, args []arg) []arg {
	for _, dir := range given.values("C chdir") {
		c.changeDir(dir)
	}
	for len(args) > 0 && !args[0].splits && strings.Contains(args[0].prefix(), "=") {
		name, _, _ := strings.Cut(args[0].text, "=")
		c.assignTo(literal(name, args[0].site), args[0].from(len(name)+1).values)
		args = args[1:]
	}
	return args
}

// xargs returns the command with the arguments that xargs will read.
func (c unwrapper) xargs(name arg, given optionList, command []arg) []arg {
	c.each(given.values("a arg-file"), reads)
	if len(command) == 0 {
		return nil // it runs echo
	}
	command = slices.Clone(command)
	placeholders := given.values("I replace")
	for _, placeholder := range placeholders {
		if !placeholder.known() {
			return []arg{placeholder}
		}
		text := placeholder.text
		if text == "" {
			text = "{}"
		}
		for i := range command {
			command[i] = command[i].replacing(text, nil)
		}
	}
	if len(placeholders) == 0 || given.has("L n max-args") { // these cancel -I
		command = append(command, anything(name.site))
	}
	return command
}

const readsInput = "it runs commands from its input, which cannot be checked beforehand"

func (c unwrapper) nestedShell(dialect Shell, name arg, args []arg) {
	given, rest, ok := c.options(name, args, "aceunvxfCo: norc noprofile posix version")
	for _, setting := range given.values("o") {
		if !among(setting.text, "errexit nounset pipefail xtrace noglob noclobber posix") {
			c.unknowable(setting.site, "this option may change how the script is read")
		}
	}
	switch {
	case !ok || given.has("version"):
	case len(rest) == 0 || among(rest[0].text, "- /dev/stdin") || rest[0].mayStart("+"):
		if len(rest) > 0 && given.has("c") {
			c.unknowable(rest[0].site, "the script is computed, so it cannot be checked beforehand")
		} else {
			c.unknowable(name.site, readsInput)
		}
	case given.has("c"):
		c.inline(dialect, rest[0])
		c.each(rest[min(2, len(rest)):], mayRead)
	default:
		if !rest[0].known() || !c.listedByPath(rest[0].text) {
			c.unseen(rest[0].site, "a script file cannot be checked beforehand: run it by its path, which an allow list must name")
		}
		c.notRewritten(literal("./", rest[0].site).then(rest[0]))
		c.each(rest, mayRead)
	}
}

func (c unwrapper) inline(dialect Shell, script arg) {
	if !script.known() {
		c.unknowable(script.site, "the script is computed, so it cannot be checked beforehand")
		return
	}
	c.apart(func() { c.shell(script.text, dialect, &script.site, nil) })
}
