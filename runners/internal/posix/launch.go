package posix

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/fence"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

// launchScript runs one process, in a shell whose environment is empty.
//
// The process records itself in the ledger before it leaves for a session of its own. Its
// output passes through cat, which keeps the shell, and so the carrier, alive for as long as
// a background child might write. The shell's own stderr is shut while it waits, or it
// would add "Killed" to the output.
const launchScript = `
PATH={path}
cd {dir} 2>/dev/null || fail "there is no such folder"
[ -d {sandbox} ] || (umask 077 && mkdir -p {sandbox}) || fail "cannot make" {sandbox}
command exec 5>>{sandbox}/processes || fail "cannot write to" {sandbox}
read -r boot </proc/sys/kernel/random/boot_id
run() {
	exec 3>&- 4>&2 2>/dev/null
	(
		exec 2>&4 4>&-
		read -r stat </proc/self/stat
		printf 'named {token} %s\n' {name} >&5
		echo "started {token} $boot $stat" >&5
		ulimit -S -m {kilobytes} 2>/dev/null
		unset PATH OLDPWD boot stat
		{exports}
		exec {command} 5>&-
	)
	status=$?
	exec 2>&4
	read -r uptime idle </proc/uptime
	echo "seen {token} $uptime" >&5
	end $status
}
{ run 2>&1 >&3 | cat >&2 3>&-; } 3>&1 | {relay}
exit 0
`

var (
	shellName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	otherName = regexp.MustCompile(`^[^\s'"\\$#-][^\s'"\\$]*$`)
)

// launcher composes the script for one command.
type launcher struct {
	far     farEnd
	command runners.Command
	sandbox string
	token   hostwide.Token
}

func (l launcher) check() error {
	if len(l.command.Args) == 0 {
		return errors.New("the command is empty")
	}
	if strings.Contains(strings.Join(slices.Concat(l.command.Args, l.command.Env), "")+l.command.Dir, "\x00") {
		return errors.New("the command or its environment holds a NUL byte")
	}
	for _, variable := range l.command.Env {
		if name, _, _ := strings.Cut(variable, "="); !otherName.MatchString(name) {
			return fmt.Errorf("a variable named %q cannot be sent to another host: rename it", name)
		}
	}
	if l.command.Terminal != nil && l.far.script == "" {
		return errors.New("a terminal needs the program `script` on that host: install util-linux there, or redirect the input")
	}
	return nil
}

func (l launcher) script(sh *shell) string {
	exports, args := l.environment()
	if l.command.Terminal != nil {
		exports += "\nexport SHELL=/bin/sh"
		args = []string{l.far.script, "-qec", l.terminalScript(args), "/dev/null"}
	}
	// The process begins only once it has its session: Kill must never meet it in the shell's.
	starter := sh.beginMarks() + `; exec "$@"` + l.redirections()
	dir := Quote(cmp.Or(l.command.Dir, "."))
	relay := "cat"
	if sh.stdout == nil {
		// A process that writes to a log outlives cuebox, and must not die of SIGPIPE with the connection.
		relay = "{ cat; cat >/dev/null; }"
	}
	return strings.NewReplacer(
		"{relay}", relay,
		"{name}", Quote(strconv.Quote(l.command.Name)),
		"{path}", Quote(l.far.path),
		"{dir}", "-- "+dir,
		"{sandbox}", Quote(l.sandbox),
		"{token}", l.token.String(),
		"{kilobytes}", (l.token / 1024).String(),
		"{exports}", exports,
		"{command}", Quote(append([]string{l.far.setsid, "/bin/sh", "-c", starter, "sh"}, args...)...),
	).Replace(launchScript)
}

// environment returns the commands that set the variables, and the arguments to run after them.
// A variable that a shell would drop or refuse travels under an alias, which env(1) undoes.
func (l launcher) environment() (exports string, args []string) {
	var lines, unset, restore []string
	for i, variable := range append(slices.Clip(l.command.Env), hostwide.TokenVariable+"="+l.token.String()) {
		name, value, _ := strings.Cut(variable, "=")
		if l.needsAlias(name) {
			alias := fmt.Sprintf("CUEBOX_ALIAS_%d", i)
			unset, restore = append(unset, "-u", alias), append(restore, name+"=${"+alias+"}")
			name = alias
		} else if name == "SHELL" && l.command.Terminal != nil {
			name = "CUEBOX_SHELL"
		}
		lines = append(lines, "export "+name+"="+Quote(value))
	}
	if len(restore) > 0 {
		args = []string{"/usr/bin/env", "-S", strings.Join(append(unset, restore...), " ")}
	}
	return strings.Join(lines, "\n"), append(args, l.command.Args...)
}

func (l launcher) needsAlias(name string) bool {
	switch name {
	case "IFS", "OPTIND", "PPID":
		return true
	case "UID", "EUID", "SHELLOPTS", "BASHOPTS":
		return l.far.shIsBash
	}
	return !shellName.MatchString(name)
}

func (l launcher) redirections() string {
	var text string
	if l.command.Stdin == nil {
		text += " </dev/null"
	}
	if l.command.Stdout == nil {
		text += " >/dev/null"
	}
	switch {
	case l.command.Terminal != nil, fence.SameWriter(l.command.Stdout, l.command.Stderr):
		text += " 2>&1"
	case l.command.Stderr == nil:
		text += " 2>/dev/null"
	}
	return text
}

// terminalScript runs inside script(1), which needed SHELL for itself.
// It leaves a link to the terminal for [launcher.resizeScript].
func (l launcher) terminalScript(args []string) string {
	return fmt.Sprintf(`(PATH=%s; %s; ln -s "$(tty)" %s)
if [ "${CUEBOX_SHELL+set}" ]; then SHELL=$CUEBOX_SHELL; else unset SHELL; fi
unset CUEBOX_SHELL
exec %s`, Quote(l.far.path), stty(l.command.Terminal.Size), l.terminalLink(), Quote(args...))
}

func (l launcher) resizeScript(size runners.WindowSize) string {
	return fmt.Sprintf("for try in 1 2 3 4 5; do [ -e %s ] || sleep 1; done\n%s -F %[1]s", l.terminalLink(), stty(size))
}

func (l launcher) terminalLink() string { return Quote(l.sandbox + "/terminal-" + l.token.String()) }

func stty(size runners.WindowSize) string {
	return fmt.Sprintf("stty rows %d cols %d", size.Rows, size.Columns)
}
