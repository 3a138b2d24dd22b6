package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// role is what a command is to a suite.
type role int

const (
	unknown role = iota
	ignored
	starts   // `compose up`
	prepared // runs before the tests
	waits    // is repeated until the stack is ready
	controls // stops or restarts a service
	checks   // asks the stack something, and is a test if there is no better one
	tests
)

// action is a command of a suite, with the cleaning up and the wrappers around it taken away.
type action struct {
	*tasks.Call
	compose invocation
	role    role
	// late is set if the stack has been started by then.
	late bool
}

func (a action) is(roles ...role) bool { return slices.Contains(roles, a.role) }

// suite is a stack, and what some task does with it.
type suite struct {
	stack
	// task is nil for a suite that is guessed from a Compose file alone.
	task *tasks.Call
	// guess says why the stack was taken, if the task does not start it.
	guess   string
	actions []action
}

// commands opens up each task that starts or stops the stack, since cuebox does that itself. Any other stays whole.
func commands(c *tasks.Call, within string) (list []action) {
	invokes := func(verbs ...string) bool {
		return c.Any(func(c *tasks.Call) bool { return parseInvocation(c).is(verbs...) })
	}
	logic := c.Any(func(c *tasks.Call) bool {
		return parseInvocation(c).is(controlVerbs...) || checksURL().MatchString(line(c.Args)) && !c.Polls
	})
	if i := parseInvocation(c); i.verb != "" || c.Args != nil && !invokes("up", "down", "run", "build", "pull") && (logic || !invokes("exec")) {
		a := action{Call: c, compose: i}
		a.role = a.classify(within)
		return []action{a}
	}
	for _, below := range c.Calls {
		list = append(list, commands(below, cmp.Or(c.Task, within))...)
	}
	return list
}

var controlVerbs = []string{"restart", "stop", "kill", "pause", "unpause", "start"}

// classify is given the name of the task that the command is written in.
func (a action) classify(within string) role {
	text, name := line(a.Args), subject(a.Call)
	switch {
	case a.compose.is("up"):
		return starts
	case a.Polls || strings.HasPrefix(text, "sleep "):
		return waits
	case a.compose.is("run", "exec", "wait") && len(a.compose.flags.Operands) > 0:
		return classifyInService(a.compose.flags.Operands, within)
	case a.compose.is(controlVerbs...) && len(a.compose.flags.Operands) > 0:
		return controls
	case a.compose.verb != "", noise().MatchString(text) && a.Redirections == "", isOtherWork(a.Task), a.Task == "" && isOtherWork(within) && a.Any(isRunner):
		return ignored
	case a.Any(isRunner), strings.HasPrefix(text, "docker exec ") && mentionsTest().MatchString(text):
		return tests
	case a.Any(func(c *tasks.Call) bool {
		return reachesOut().MatchString(line(c.Args) + c.Redirections)
	}) && !testing().MatchString(a.Task), a.Background:
		return unknown
	case prepares().MatchString(text), seeding().MatchString(name), settingUp().MatchString(path.Base(name)) && (a.Task != "" || isInside(a.Path(a.Args[0])) && strings.Contains(name, "/")):
		return prepared
	case checksURL().MatchString(text):
		return checks
	case (testing().MatchString(name) || endToEnd().MatchString(name)) && !isOtherWork(name) && (a.Task != "" || runsFile().MatchString(text) || strings.Contains(a.Args[0], "/")):
		return tests
	}
	return unknown
}

func classifyInService(operands []string, within string) role {
	service, command := operands[0], strings.Join(operands[1:], " ")
	short := strings.Join(operands[1:min(len(operands), 4)], " ")
	switch {
	case isOtherWork(service), isOtherWork(short), command != "" && isIdle(operands[1:]):
		return ignored
	case mentionsTest().MatchString(command) && !skipsTests().MatchString(command) && !strings.Contains(command, "install "):
		return tests
	case seeding().MatchString(service + " " + command), settingUp().MatchString(short), command == "" && settingUp().MatchString(service):
		return prepared
	case command == "" && (testing().MatchString(service+" "+within) || endToEnd().MatchString(service+" "+within)):
		return tests
	case namedForTests(service), (testing().MatchString(short) || endToEnd().MatchString(short)) && !databaseClient().MatchString(command):
		return tests
	}
	return unknown
}

// suitesOf returns a suite for each stack that a task starts.
func (s *survey) suitesOf(task *tasks.Call) (found []*suite) {
	current, ended := &suite{task: task}, false
	for _, a := range commands(task, "") {
		if a.compose.is("up", "run", "exec") {
			st := s.stackOf(a.Call, a.compose)
			if st.files == nil {
				continue
			}
			if current.files != nil && a.compose.verb != "exec" && current.has(tests) && (ended || !slices.Equal(st.files, current.files)) {
				found, current = append(found, current), &suite{task: task}
			}
			current.use(st, a)
			ended = false
		}
		ended = ended || a.compose.is("down") && current.files != nil && !a.Optional
		a.late = current.files != nil
		if !ended && (a.late || !a.is(tests, checks, waits, controls)) {
			current.actions = append(current.actions, a)
		}
	}
	if current.files != nil {
		found = append(found, current)
	}
	for _, one := range found {
		one.findTests()
	}
	return found
}

// use takes the stack of the first command that starts one, and what later ones add.
func (u *suite) use(st stack, a action) {
	if u.files == nil || a.compose.verb != "exec" && len(st.files) > len(u.files) {
		u.files, u.env = st.files, st.env
	}
	for _, file := range st.files {
		if a.compose.verb != "exec" && !slices.Contains(u.files, file) {
			u.files = append(u.files, file)
		}
	}
	u.profiles, u.envFiles = union(u.profiles, st.profiles), union(u.envFiles, st.envFiles)
}

func union(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (u *suite) has(wanted role) bool {
	return slices.ContainsFunc(u.actions, func(a action) bool { return a.role == wanted })
}

// findTests marks the actions that only their place in the suite shows to be tests.
func (u *suite) findTests() {
	name := u.task.Task
	if u.task.Pos.Line == 0 || u.task.Args == nil { // a script or a job, whose file says what it is for
		name = u.names()
	}
	forTests := (testing().MatchString(name) || endToEnd().MatchString(name)) && !settingUp().MatchString(u.task.Task) && !seeding().MatchString(u.task.Task)
	for i, a := range u.actions {
		judged := a.compose.flags.Has("--exit-code-from", "--abort-on-container-exit", "--abort-on-container-failure")
		if a.compose.attached() && !a.Background && (judged || forTests) && !seeding().MatchString(strings.Join(a.compose.rest, " ")) {
			u.actions[i].role = tests
		}
	}
	// A task that is named for its tests ends with them, whatever the program is.
	for i, a := range slices.Backward(u.actions) {
		if forTests && !u.has(tests) && a.late && a.role == unknown && !a.Optional && !a.Background &&
			(a.compose.verb != "" || a.Task != "" || runsFile().MatchString(line(a.Args)) || strings.Contains(a.Args[0], "/")) {
			u.actions[i].role = tests
		}
	}
	// Checks are the tests only if all of them can be carried over.
	if !u.has(tests) && forTests && !slices.ContainsFunc(u.actions, func(a action) bool {
		return a.late && !a.Polls && (a.Args[0] == "exit" || a.role == checks && a.Optional)
	}) {
		for i, a := range u.actions {
			if a.role == checks {
				u.actions[i].role = tests
			}
		}
	}
}

// runs reports whether the task runs commands of a file.
func (u *suite) runs(file string) bool {
	return u.task.Any(func(c *tasks.Call) bool { return c.Pos.File == file })
}

// names returns what the task and its file are called.
func (u *suite) names() string {
	if u.task == nil {
		return ""
	}
	return u.task.Task + " " + u.task.Pos.File
}

func (u *suite) isEndToEnd() bool {
	says := func(c *tasks.Call) bool { return endToEnd().MatchString(line(c.Args)) }
	return endToEnd().MatchString(u.names()+" "+strings.Join(slices.Concat(u.files, u.profiles), " ")) ||
		slices.ContainsFunc(u.actions, func(a action) bool { return a.role == tests && a.Any(says) })
}

// keys tell one suite's tests from another's, by whichever task they are reached.
func (u *suite) keys() (keys []string) {
	for _, a := range u.actions {
		if a.role != tests {
			continue
		}
		what := slices.Concat(a.compose.flags.All("--exit-code-from"), a.compose.flags.Operands)
		if a.compose.verb == "" {
			what = a.Args
			for c := range a.All {
				if isRunner(c) {
					what = slices.Concat(tasks.ParseFlags(c.Args, "", true).Operands, []string{c.Dir})
				}
			}
		}
		keys = append(keys, fmt.Sprint(u.files, slices.Compact(what)))
	}
	return keys
}
