package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// profile returns a suite's profile, even with the error of a stack that cannot be loaded.
func (s *survey) profile(ctx context.Context, u *suite) (*Profile, error) {
	b := s.newBuilder(u)
	p, err := b.profile, b.load(ctx)
	switch {
	case u.guess != "":
		p.Origin = fmt.Sprintf("%s, which starts no stack. The stack is a guess: %s", describe(u.task), u.guess)
	case u.task != nil:
		p.Origin = describe(u.task)
	case u.files != nil:
		p.Origin = u.files[len(u.files)-1] + " alone: no task starts it and runs tests"
	}
	if u.task != nil && u.task.HasMatrix {
		p.note("Of the job's matrix, the first row is taken.")
	}
	hasTests := u.has(tests)
	for i, a := range u.actions {
		// Of what follows the last test, only checks are kept.
		upToLastTest := slices.ContainsFunc(u.actions[i:], func(a action) bool { return a.role == tests })
		if upToLastTest || hasTests && a.role == checks || !hasTests && a.is(starts, prepared, waits) {
			b.add(a)
		}
	}
	if !hasTests {
		for _, name := range b.ownSuites() {
			b.addService(name, fmt.Sprintf("%s looks like a test suite. Its exit code is the verdict.", name))
		}
	}
	if len(p.validate) == 0 && (len(p.Gaps) == 0 || !hasTests) {
		p.Gaps = append(p.Gaps, b.whyNoTests())
	}
	started := b.chooseServices()
	b.addProbes(started)
	b.orderSteps(started)
	b.addSeeded(started)
	b.addControls(started)
	p.gapStep = unique("fill-in", b.names)
	return p, err
}

func (b *builder) whyNoTests() string {
	for _, name := range b.services.ServiceNames() {
		if namedForTests(name) && runsNothing(b.root, b.services.Services[name]) {
			return fmt.Sprintf("the service %s runs no tests by itself: add a step with service: %q and your test command", name, name)
		}
	}
	return "no command for end-to-end tests was found: add yours under validate.steps"
}

func (b *builder) add(a action) {
	p := b.profile
	if a.role == unknown && a.late && (b.callsOwnDatabase(line(a.Args)) || b.entersOwnContainer(a.Args)) {
		a.role = prepared
	}
	switch {
	case a.role == ignored, a.role == waits && a.Polls:
	case a.role == starts:
		for _, scale := range a.compose.flags.All("--scale") {
			if name, count, _ := strings.Cut(scale, "="); b.names[name] && strings.Trim(count, "0123456789") == "" && count != "" {
				p.override(name, "scale", count, "From "+a.Pos.String()+".")
			}
		}
	case a.role == tests && a.compose.is("up", "wait"):
		b.addAwaited(a)
	case a.Background:
		p.Gaps = append(p.Gaps, fmt.Sprintf("%s starts `%s` in the background: add it under provision.processes", a.Pos, shown(a.Text)))
	case a.role == unknown && (a.compose.verb == "" || a.Optional), a.Optional && a.role != tests, a.role == checks && a.Output == "" && !failsOnError().MatchString(a.Text):
		p.note("Left out: `%s` (%s).", shown(a.Text), a.Pos)
	case a.isKnown():
		b.addCommand(a)
	case a.role == tests:
		p.Gaps = append(p.Gaps, fmt.Sprintf("%s runs `%s`, of which a part is only known then: add it under validate.steps", a.Pos, shown(a.Text)))
	default:
		p.note("Left out, since a part is only known when it runs: `%s` (%s).", shown(a.Text), a.Pos)
	}
}

var (
	onLocalhost = word(`localhost|127\.0\.0\.1`)
	portFlag    = lazy.Regexp(`(?: -[pP] ?| --port[= ]|localhost:|127\.0\.0\.1:)(\d+)\b`)
)

// callsOwnDatabase reports whether a command is a client of a port that the stack publishes, and so of no other database.
func (b *builder) callsOwnDatabase(command string) bool {
	client := databaseClient().FindString(command)
	port := map[string]string{"psql": "5432", "createdb": "5432", "mysql": "3306", "mariadb": "3306", "mongosh": "27017", "redis-cli": "6379"}[client]
	if match := portFlag().FindStringSubmatch(command); match != nil {
		port = match[1]
	}
	service, _ := b.publisher(port)
	return client != "" && port != "" && service != "" && onLocalhost().MatchString(command)
}

// entersOwnContainer reports whether a command is a `docker exec` or `docker cp` for a container_name of the stack.
func (b *builder) entersOwnContainer(args []string) bool {
	operands := tasks.ParseFlags(args, "-e --env -u --user -w --workdir", true).Operands
	if len(operands) < 3 || operands[0] != "docker" || operands[1] != "exec" && operands[1] != "cp" {
		return false
	}
	return slices.ContainsFunc(b.services.ServiceNames(), func(service string) bool {
		name := b.services.Services[service].ContainerName
		return name != "" && (operands[2] == name || operands[1] == "cp" && strings.Contains(" "+strings.Join(operands, " "), " "+name+":"))
	})
}

// inService reports whether the command becomes a step in a service, and not one on the host.
func (a action) inService() bool {
	return a.Input == "" && a.Output == "" && (a.compose.is("run") || a.compose.is("exec") && !a.compose.flags.Has("-u", "--user", "-d", "--detach"))
}

// isKnown reports whether all is known that the command's step would hold.
func (a action) isKnown() bool {
	parts := []string{a.Text}
	if a.inService() {
		parts = slices.Concat(a.compose.flags.Operands, a.compose.flags.All("--entrypoint", "-w", "--workdir", "-v", "--volume"))
	} else if a.compose.verb != "" {
		parts = a.compose.rest
	}
	return isInside(a.Dir) && !strings.Contains(a.Input+strings.Join(parts, " ")+a.Output, tasks.Unknown)
}

var failsOnError = lazy.Regexp(`^wget | -\w*f| --fail`)

func shown(text string) string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, tasks.Unknown, "…")), " ")
	if runes := []rune(text); len(runes) > 100 {
		return string(runes[:100]) + "…"
	}
	return text
}

// addAwaited adds the services whose end an `up` or a `wait` takes for the verdict.
func (b *builder) addAwaited(a action) {
	names := a.compose.flags.All("--exit-code-from")
	if a.compose.is("wait") {
		names = a.compose.flags.Operands
	}
	if len(names) == 0 {
		listed := a.compose.flags.Operands
		names = slices.DeleteFunc(b.ownSuites(), func(name string) bool { return len(listed) > 0 && !slices.Contains(listed, name) })
	}
	if len(names) == 0 && a.compose.flags.Has("--abort-on-container-exit", "--abort-on-container-failure") {
		names = b.unneeded(a.compose.flags.Operands)
	}
	for _, name := range names {
		if service, ok := b.services.Services[name]; ok && !runsNothing(b.root, service) {
			b.addService(name, fmt.Sprintf("From %s. The service's exit code is the verdict.", a.Pos))
		}
	}
}

// unneeded returns the one service that is built here and that nothing depends on, if there is just one.
func (b *builder) unneeded(among []string) []string {
	names := slices.DeleteFunc(b.services.ServiceNames(), func(name string) bool {
		s := b.services.Services[name]
		serves := len(b.services.GetDependentsForService(s)) > 0 || len(s.Ports) > 0 || serverPort(s.Image) != 0
		return serves || s.Build == nil && len(s.Command) == 0 || len(among) > 0 && !slices.Contains(among, name)
	})
	if len(names) != 1 {
		return nil
	}
	return names
}

func (b *builder) addService(name, comment string) {
	s := b.services.Services[name]
	command, _ := commandOf(b.root, s)
	if slices.ContainsFunc(b.profile.validate, func(other *step) bool { return other.service == name && other.args == nil }) {
		return
	}
	st := &step{name: unique("run-"+name, b.names), comment: comment, service: name, fresh: true, late: true, command: line(command)}
	st.reports, st.reportSign = reports(st.command, nil)
	b.profile.validate = append(b.profile.validate, st)
}

func (b *builder) addCommand(a action) {
	p := b.profile
	st := &step{comment: "From " + a.Pos.String() + ".", late: a.late, command: line(a.Args), call: a.Call}
	if !a.inService() {
		b.fillOnHost(st, a)
	} else if !b.fillInService(st, a) {
		return
	}
	isRepeat := func(other *step) bool { return other.call != nil && other.sameAs(st) }
	if a.role == prepared && slices.ContainsFunc(slices.Concat(p.provision, p.validate), isRepeat) {
		return
	}
	st.name = unique(cmp.Or(asName(st.name), "step"), b.names)
	if a.is(tests, checks, controls) || len(p.validate) > 0 {
		p.validate = append(p.validate, st)
	} else {
		p.provision = append(p.provision, st)
	}
	if a.role == tests {
		b.findReports(st, a)
		b.findTestFiles(st, a)
	}
}

func (b *builder) findReports(st *step, a action) {
	st.reports, st.reportSign = reports(st.command, st.env)
	if st.service != "" || a.compose.verb != "" {
		return
	}
	st.reports = nil
	for c := range a.All {
		if files, sign := reports(line(c.Args)+c.Redirections, c.Env); isRunner(c) {
			for _, file := range files {
				if isInside(c.Path(file)) && !strings.HasPrefix(tasks.Relative(a.Dir, c.Path(file)), "../") {
					st.reports, st.reportSign = union(st.reports, []string{tasks.Relative(a.Dir, c.Path(file))}), sign
				}
			}
		}
	}
}

// findTestFiles hands a runner the files of the one folder that it is given, where their names are beyond doubt.
func (b *builder) findTestFiles(st *step, a action) {
	match := folderOfTests().FindStringSubmatch(st.script)
	if match == nil || a.Dir != "." {
		return
	}
	folder, pattern := path.Clean(match[3]), "test_*.py"
	if match[2] == "rspec" {
		pattern = "*_spec.rb"
	}
	for _, file := range []string{"pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", ".rspec"} {
		if text, _ := b.root.Read(file); ownPatterns().Match(text) {
			return
		}
	}
	holds := func(pattern string) bool {
		return slices.ContainsFunc(b.files, func(file string) bool {
			matches, _ := path.Match(pattern, path.Base(file))
			return matches && strings.HasPrefix(file, folder+"/")
		})
	}
	if holds(pattern) && !holds("*_test.py") {
		st.script, st.files = match[1]+match[4]+` "$@"`, []string{folder + "/**/" + pattern}
	}
}

var (
	folderOfTests = lazy.Regexp(`^((?:[\w.-]+ )*(pytest|rspec)(?: -[vqxs]+| --\S+=\S+)*) ([\w./-]+)((?: -[vqxs]+| --\S+=\S+)*)$`)
	ownPatterns   = lazy.Regexp(`python_files|norecursedirs|--ignore|--doctest|--(exclude-)?pattern`)
)

// fillInService fills in a step in a service, and reports whether the command can be one.
func (b *builder) fillInService(st *step, a action) bool {
	flags, from := a.compose.flags, "From "+a.Pos.String()+"."
	st.service, st.args, st.fresh, st.dir = flags.Operands[0], flags.Operands[1:], a.compose.is("run"), flags.Last("-w", "--workdir")
	service, ok := b.services.Services[st.service]
	if flags.Has("--entrypoint") {
		st.args = append(strings.Fields(flags.Last("--entrypoint")), st.args...)
	}
	if !ok || len(st.args) == 0 && (!st.fresh || runsNothing(b.root, service)) || flags.Has("-d", "--detach") {
		b.profile.note("Left out: `%s` (%s).", shown(a.Text), a.Pos)
		return false
	}
	st.entrypoint = st.fresh && len(st.args) > 0 && !flags.Has("--entrypoint")
	if text := strings.Join(service.Entrypoint, " "); st.entrypoint && isIdle(service.Entrypoint) && !strings.Contains(text, "$") && len(service.Entrypoint) > 1 {
		st.entrypoint = false // it would never get to the command
	}
	st.name, st.command = commandName(st.args), line(st.args)
	if len(st.args) == 0 {
		command, _ := commandOf(b.root, service)
		st.name, st.args, st.command = "run-"+st.service, nil, line(command)
	}
	env := map[string]string{}
	for _, pair := range flags.All("-e", "--env") {
		if name, value, given := strings.Cut(pair, "="); given {
			env[name] = value
		} else {
			env[name] = a.Env[name]
		}
	}
	st.env = b.variables(env, nil)
	if flags.Has("--no-deps") && len(service.DependsOn) > 0 {
		b.profile.override(st.service, "depends_on", "null", "From --no-deps at "+a.Pos.String()+".")
		service.DependsOn = nil
		b.services.Services[st.service] = service
	}
	if user := flags.Last("-u", "--user"); strings.Contains(user, tasks.Unknown) {
		b.profile.note("Left out, since it is only known when it runs: the --user at %s.", a.Pos)
	} else if user != "" {
		b.profile.override(st.service, "user", cuefile.Quote(user), from)
	}
	var mounts []string
	for _, mount := range flags.All("-v", "--volume") {
		if source, target, _ := strings.Cut(mount, ":"); strings.HasPrefix(source, ".") || strings.HasPrefix(source, tasks.Root) {
			mounts = append(mounts, "./"+tasks.Relative(path.Dir(b.profile.Files[0]), a.Path(source))+":"+target)
		}
	}
	if len(mounts) > 0 {
		b.profile.override(st.service, "volumes", cuefile.List(mounts), from)
	}
	return true
}

func (b *builder) fillOnHost(st *step, a action) {
	text := a.Text
	st.name = cmp.Or(a.Task, commandName(a.Args))
	if a.compose.verb != "" {
		// The sandbox's variables name the project and its files.
		text, st.name = "docker compose "+tasks.Quote(a.compose.rest...), a.compose.verb+"-"+a.compose.flags.Operands[0]
	}
	if env := a.Env[tasks.ToxEnvironment]; env != "" && a.compose.verb == "" && a.Task != env {
		text = "tox exec -e " + tasks.Quote(env) + " -- " + text
	}
	st.script = strings.Join(slices.DeleteFunc([]string{a.Input, text, a.Output}, func(part string) bool { return part == "" }), " | ")
	if bin := a.Env[tasks.BinFolder]; bin != "" && a.Task == "" && a.compose.verb == "" && !prepares().MatchString(line(a.Args)) && a.role != waits && !strings.Contains(a.Args[0], "/") {
		st.script = "PATH=" + tasks.Quote(bin) + `:"$PATH"; ` + st.script
	}
	for _, file := range slices.Backward(a.EnvFiles) {
		if b.root.Find(file) == "" {
			file = b.standIn(file)
		}
		if file != "" && a.role != waits {
			st.script = "set -a; . " + tasks.Quote("./"+tasks.Relative(a.Dir, file)) + "; set +a; " + st.script
		}
	}
	st.env = b.variables(a.Env, b.profile.env)
	if a.Dir != "." {
		st.dir = a.Dir
	}
	b.profile.passEnv = union(b.profile.passEnv, slices.Concat(toolVariables(a.Call), slices.DeleteFunc(slices.Clone(a.Reads), ownVariable().MatchString)))
}

var plainName = lazy.Regexp(`^[a-z][a-z0-9:_-]*$`)

// commandName returns a program's name, with that of its subcommand.
func commandName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	for len(args) > 1 && slices.Contains([]string{"bundle", "exec", "npx", "poetry", "uv", "run", "python", "python3", "-m", "php", "node"}, args[0]) {
		args = args[1:]
	}
	name := strings.TrimSuffix(path.Base(args[0]), path.Ext(args[0]))
	if args = slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return arg == "run" }); len(args) > 0 && plainName().MatchString(args[0]) {
		name += "-" + args[0]
	}
	return name
}

func (s *step) sameAs(other *step) bool {
	return s.script == other.script && s.service == other.service && s.dir == other.dir && slices.Equal(s.args, other.args) && maps.Equal(s.env, other.env)
}
