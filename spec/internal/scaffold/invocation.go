package scaffold

import (
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// invocation is a call of a compose program.
type invocation struct {
	global tasks.Flags
	verb   string
	flags  tasks.Flags
	// rest is the verb with all that follows it.
	rest []string
}

var composeProgram = lazy.Regexp(`^((docker|podman|nerdctl|finch)[- ]compose)( |$)`)

// parseInvocation returns one with no verb if the call is of another program.
func parseInvocation(c *tasks.Call) invocation {
	match := composeProgram().FindStringSubmatch(line(c.Args))
	if match == nil {
		return invocation{}
	}
	global := tasks.ParseFlags(c.Args[min(len(c.Args), 1+strings.Count(match[1], " ")):],
		"-f --file -p --project-name --profile --env-file --project-directory --ansi --progress --parallel --log-level", false)
	if len(global.Operands) == 0 {
		return invocation{verb: "version"}
	}
	verb := global.Operands[0]
	valued := "-t --timeout --exit-code-from --scale --pull --wait-timeout --attach --no-attach -s --signal"
	if verb == "run" || verb == "exec" {
		valued = "-e --env -w --workdir -u --user -v --volume -p --publish --name --entrypoint -l --label --index --pull --cap-add --cap-drop --env-from-file"
	}
	return invocation{global, verb, tasks.ParseFlags(global.Operands[1:], valued, verb != "run" && verb != "exec"), global.Operands}
}

func (i invocation) is(verbs ...string) bool { return slices.Contains(verbs, i.verb) }

// attached reports whether it is an `up` that waits for its services to end.
func (i invocation) attached() bool {
	return i.verb == "up" && !i.flags.Has("-d", "--detach", "--wait", "--no-start", "-dV", "-Vd")
}

// stack names a Compose project.
type stack struct {
	files, profiles, envFiles []string
	env                       map[string]string
}

// stackOf returns one with no files if they are not known to be in the repository.
func (s *survey) stackOf(c *tasks.Call, i invocation) stack {
	split := func(variable, separators string) []string {
		return strings.FieldsFunc(c.Env[variable], func(r rune) bool { return strings.ContainsRune(separators, r) })
	}
	paths := func(given, otherwise []string) (list []string) {
		if len(given) == 0 {
			given = otherwise
		}
		for _, file := range given {
			list = append(list, c.Path(file))
		}
		return list
	}
	st := stack{
		files:    paths(i.global.All("-f", "--file"), split("COMPOSE_FILE", ":;")),
		envFiles: paths(i.global.All("--env-file"), split("COMPOSE_ENV_FILES", ",")),
		profiles: slices.Concat(i.global.All("--profile"), split("COMPOSE_PROFILES", ",")), env: c.Env,
	}
	if len(st.files) == 0 {
		st.files = s.standardFiles(c.Path(i.global.Last("--project-directory")))
	}
	for n, file := range st.files {
		if strings.Contains(file, tasks.Unknown) { // such as a version that CI picks
			pattern := strings.ReplaceAll(file, tasks.Unknown, "*")
			for _, known := range s.compose {
				if matches, _ := path.Match(pattern, known.path); matches && path.Base(pattern) != "*" {
					st.files[n] = known.path
				}
			}
		}
	}
	if len(st.files) == 0 || slices.ContainsFunc(st.files, func(file string) bool { return !isInside(file) || s.root.Find(file) == "" }) {
		return stack{}
	}
	if sourced := c.EnvFiles; len(sourced) > 0 {
		if standard := s.root.Find(path.Join(path.Dir(st.files[0]), ".env")); standard != "" && st.envFiles == nil && !slices.Contains(sourced, s.root.Name(standard)) {
			st.envFiles = []string{s.root.Name(standard)}
		}
		st.envFiles = append(st.envFiles, sourced...)
	}
	st.profiles = slices.DeleteFunc(st.profiles, func(name string) bool { return name == "" || name == tasks.Unknown })
	return st
}
