package kubernetes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// commandOf merges a container's entrypoint and command with its image's, as Docker does.
func commandOf(c runners.Container, from image) []string {
	entrypoint, command := c.Entrypoint, c.Command
	if entrypoint == nil {
		if entrypoint = from.config.Entrypoint; command == nil {
			command = from.config.Cmd
		}
	}
	if slices.Equal(entrypoint, []string{""}) {
		entrypoint = nil
	}
	return slices.Concat(entrypoint, command)
}

func environmentOf(c runners.Container, from image) environ.Env {
	env := environ.Env{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	if c.TTY {
		env = append(env, "TERM=xterm")
	}
	for _, pair := range slices.Concat(from.config.Env, c.Env) {
		name, _, set := strings.Cut(pair, "=")
		if env = env.Filter(func(other string) bool { return other != name }); set {
			env = append(env, pair)
		}
	}
	return env
}

// assignments quotes variables for launch. Those that a shell would drop or change, such as discovery.type, go inside the one called carrier.
func assignments(env []string, carrier string) string {
	ordinary, shells := regexp.MustCompile(`^[A-Za-z_]\w*=`), regexp.MustCompile(`^(PWD|OLDPWD|SHLVL|IFS|OPTIND|PPID|LINENO|RANDOM)=`)
	var plain, carried []string
	for _, pair := range env {
		if ordinary.MatchString(pair) && !shells.MatchString(pair) {
			plain = append(plain, pair)
		} else if strings.Contains(pair, "=") {
			carried = append(carried, pair)
		}
	}
	if len(carried) > 0 {
		plain = append(plain, carrier+"="+posix.Quote(carried...))
	}
	return posix.Quote(plain...)
}

// setupScript gives a new pod all that stays out of its spec. service.sh describes the settings.
func setupScript(c runners.Container, from image) string {
	var user, input string
	if switchesUser(c) {
		user = cmp.Or(c.User, from.config.User)
	}
	if c.OpenStdin {
		input = "open"
	}
	signal := strings.TrimPrefix(strings.ToUpper(cmp.Or(c.StopSignal, from.config.StopSignal, "TERM")), "SIG")
	settings := script("service.sh") + fmt.Sprintf(
		"user=%s signal=%s policy=%s max_restarts=%d input=%s environment=%s\nlimit() { %s; }\nservice() { launch \"$user\" $bb sh -c \"$enter\" \"$1\" %s; }\n",
		posix.Quote(user), posix.Quote(signal), posix.Quote(c.Restart), c.MaxRestarts, input, posix.Quote(assignments(environmentOf(c, from), "cuebox_own")),
		ulimitCommands(c.Limits.Ulimits), posix.Quote(commandOf(c, from)...))
	return fmt.Sprintf("$bb chmod 755 %s 2>/dev/null\n%s(umask 77; printf '%%sown_uid=%%s\\n' %s \"$($bb id -u)\" >$me) && . $me",
		toolsDir, resolverCommands(c.Networking), posix.Quote(settings))
}

func resolverCommands(n runners.Networking) string {
	var commands, text string
	if len(n.DNS) > 0 {
		commands, text = ": >"+toolsDir+"/resolv.conf\n", "nameserver "+strings.Join(n.DNS, "\nnameserver ")+"\n"
	}
	if len(n.DNSSearch) > 0 {
		text += "search " + strings.Join(n.DNSSearch, " ") + "\n"
	}
	if len(n.DNSOptions) > 0 {
		text += "options " + strings.Join(n.DNSOptions, " ") + "\n"
	}
	return commands + "printf %s " + posix.Quote(text) + " >>" + toolsDir + "/resolv.conf\n"
}

// ulimitOption is an option of the shell's ulimit, which counts some limits in blocks of several bytes.
type ulimitOption struct {
	letter rune
	unit   int64
}

func ulimitOptions() map[string]ulimitOption {
	return map[string]ulimitOption{
		"core": {'c', 512}, "cpu": {'t', 1}, "data": {'d', 1024}, "fsize": {'f', 512}, "memlock": {'l', 1024},
		"nofile": {'n', 1}, "nproc": {'u', 1}, "stack": {'s', 1024},
	}
}

// ulimitCommands fails the start if a limit is above the node's, which no pod may raise.
func ulimitCommands(limits []runners.Ulimit) string {
	commands := []string{":"}
	for _, limit := range limits {
		option := ulimitOptions()[limit.Name]
		value := func(n int64) string {
			if n < 0 {
				return "unlimited"
			}
			return fmt.Sprint(n / option.unit)
		}
		commands = append(commands, fmt.Sprintf(`{ ulimit -%[1]c %[2]s && ulimit -S -%[1]c %[3]s || { echo "the node allows no ulimit %[4]s of %[5]d" >&2; exit 125; }; }`,
			option.letter, value(limit.Hard), value(limit.Soft), limit.Name, limit.Hard))
	}
	return strings.Join(commands, " && ")
}
