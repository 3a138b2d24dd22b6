package scriptcheck

import (
	"slices"
	"strings"
)

// harmless names the builtins that need no listing. The package's documentation repeats them.
const harmless = ": [ [[ true false test echo printf pwd cd pushd popd exit return break continue shift set shopt " +
	"export readonly local declare typeset unset read mapfile readarray getopts let wait trap umask " +
	"type command builtin exec"

// command checks a simple command of a shell script: a function, a builtin or a program.
func (w *walker) command(args []arg, isFunction bool) {
	name := args[0]
	switch {
	case !name.known() || strings.Contains(name.text, "/"):
		w.program(args)
	case builtins{w}.check(name, args[1:]), isFunction:
		if w.notDenied(name) && !isFunction && !among(name.text, harmless) && !among(name.text, unlistable) {
			w.listed(name)
		}
		if isFunction {
			w.arguments(name, args[1:])
		}
	default:
		w.program(args)
	}
}

// unlistable names the builtins that a command list refuses even if it names them.
const unlistable = "eval source . alias enable fc history compgen complete bind"

// builtins knows what the shell's own commands do with their arguments.
type builtins struct{ *walker }

// check checks a builtin's arguments, and reports whether name is one.
func (w builtins) check(name arg, args []arg) bool {
	switch name.text {
	case "eval":
		w.unknowable(name.site, "it runs text that cannot be checked beforehand")
	case "source", ".":
		w.unseen(name.site, "it runs a file that cannot be checked beforehand")
		w.arguments(name, args)
	case "alias", "enable", "fc", "history", "compgen", "complete", "bind":
		w.unknowable(name.site, "it changes what a name runs, or runs text as a command")
	case "hash", "jobs":
		w.options(name, args, "lrs")
	case "command", "builtin":
		if given, rest, ok := w.options(name, args, "pvV"); ok && len(rest) > 0 && !given.has("v V") {
			w.command(rest, false)
		}
	case "exec":
		if _, rest, ok := w.options(name, args, ""); ok && len(rest) > 0 {
			w.program(rest)
		}
	case "trap":
		w.trap(name, args)
	case "cd", "pushd", "popd":
		w.cd(name, args)
	case "export", "readonly", "local", "declare", "typeset":
		w.declare(name, args)
	case "test", "[":
		w.test(args)
	case "set", "shopt":
		w.set(name, args)
	case "let":
		w.let(args)
	default:
		return w.assigningBuiltin(name, args) || among(name.text, harmless)
	}
	return true
}

// assigningBuiltin handles the builtins that take a variable's name as an argument.
func (w builtins) assigningBuiltin(name arg, args []arg) bool {
	var targets []arg
	switch name.text {
	case "printf":
		if len(args) > 0 && args[0].mayStart("-v") {
			given, _, _ := w.options(name, args[:min(2, len(args))], "v:")
			targets = given.values("v")
			if len(args) > 2 && args[2].mayStart("-") || len(args) > 1 && args[0].text != "-v" && args[1].mayStart("-") {
				w.unknowable(name.site, "its format may be taken for another option")
			}
		}
	case "read":
		given, rest, _ := w.options(name, args, "rsa:d:n:N:p:t:u:")
		targets = rest
		w.arrays(given.values("a"))
	case "mapfile", "readarray":
		_, rest, _ := w.options(name, args, "td:n:O:s:u:")
		w.arrays(rest)
	case "getopts":
		if len(args) > 1 {
			targets = args[1:2]
			if args[0].many || args[0].mayBe("--") {
				targets = args
			}
		}
	case "wait":
		for _, a := range args {
			if !allNumbers(a.values) && a.mayStart("-") && !among(a.text, "-n -f --") {
				w.unknowable(a.site, "it may be wait's option -p, which can run commands: pass $! or a variable that holds it")
			}
		}
	case "unset":
		_, rest, _ := w.options(name, args, "fv")
		w.unset(rest)
	default:
		return false
	}
	for _, target := range targets {
		w.assignTo(target, nil)
	}
	return true
}

func (w builtins) arrays(names []arg) {
	for _, name := range names {
		if w.plainName(name) {
			w.assignArray(name.text, name.site)
		}
	}
}

func (w builtins) unset(names []arg) {
	for _, name := range names {
		w.assignTo(name, []string{""})
		if w.learnt != nil && w.learnt.functions[name.text] {
			w.unseen(name.site, "without the function, its name would run a program")
		}
	}
}

func (w builtins) let(args []arg) {
	for _, a := range args {
		if !allNumbers(a.values) {
			w.unknowable(a.site, "let evaluates text, which can run commands: write $((...))")
		}
	}
}

func (w builtins) trap(name arg, args []arg) {
	_, rest, ok := w.options(name, args, "lp")
	switch {
	case !ok || len(rest) == 0 || rest[0].text == "-" || allNumbers(rest[0].values):
	case !rest[0].known():
		w.unknowable(rest[0].site, "the trap's command is computed: put it in single quotes")
	case len(rest) > 1:
		w.repeatedly(func() { w.shell(rest[0].text, w.dialect, &rest[0].site, w.functions) })
	}
}

func (w builtins) cd(name arg, args []arg) {
	for len(args) > 0 && among(args[0].text, "-L -P -e --") {
		args = args[1:]
	}
	switch {
	case name.text == "popd", len(args) > 0 && (args[0].text == "-" || strings.HasPrefix(args[0].text, "+")):
		w.goBack()
	case len(args) == 0:
		home := w.lookUp("HOME")
		home.site = name.site
		w.changeDir(home)
	default:
		w.changeDir(args[0])
	}
}

func (w builtins) declare(name arg, args []arg) {
	// -i and -n make later assignments evaluate their text, and -l and -u rewrite it.
	given, rest, _ := w.options(name, args, "aAfFgprx")
	for _, a := range rest {
		variable, _, assigns := strings.Cut(a.prefix(), "=")
		if !assigns {
			variable = a.text
		}
		if !w.plainName(literal(variable, a.site)) {
			continue
		}
		if given.has("a A") {
			w.assignArray(variable, a.site)
		}
		if !assigns {
			if name.text != "export" && name.text != "readonly" {
				w.assign(variable, []string{""}, a.site)
			}
			continue
		}
		value := a.from(len(variable) + 1)
		w.assign(variable, value.values, a.site)
		if value.splits && value.values == nil {
			w.unknowable(a.site, "this value may split into further assignments: quote it")
		} else if value.mayStart("(") && w.mayBeArray(variable) {
			w.unknowable(a.site, "bash evaluates text that is declared as an array, which can run commands")
		}
	}
}

// test refuses what may become `-v 'a[$(cmd)]'`.
func (w builtins) test(args []arg) {
	for i, a := range args {
		if !a.mayBe("-v") {
			continue
		}
		next := args[i+1 : min(i+2, len(args))]
		if a.many || slices.ContainsFunc(next, func(n arg) bool { return !n.known() || strings.Contains(n.text, "[") }) {
			w.unknowable(a.site, "it may become test's -v, which can run commands: quote it, and write the operator out")
		}
	}
}

// set refuses the options that change how later text is read: keyword and history expansion.
func (w builtins) set(name arg, args []arg) {
	for _, a := range args {
		if a.text == "--" && name.text == "set" {
			return
		}
		flags := strings.HasPrefix(a.text, "-") && strings.ContainsAny(a.text, "kH")
		if !a.known() || flags || among(a.text, rereading) {
			w.unknowable(a.site, "this option may change how the script is read (put -- before set's operands)")
		}
	}
}

const rereading = "keyword histexpand history cdable_vars autocd"
