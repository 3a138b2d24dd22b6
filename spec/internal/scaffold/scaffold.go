// Package scaffold writes a first spec for a repository, from its Compose files and from what its tasks do with them.
package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// maxProfiles keeps a first spec readable. The suites beyond it are named in a comment.
const maxProfiles = 12

// Spec is a first spec.
type Spec struct {
	// ComposeFiles holds every one in the repository.
	ComposeFiles []string
	Profiles     []*Profile
	// others holds the tasks that run tests with a stack, and were not taken.
	others []string
}

// survey is what is known of a repository.
type survey struct {
	root    source.Root
	loader  *compose.Loader
	project string
	files   []string
	compose []composeFile
	calls   []*tasks.Call
	// sources holds the lines of the test files that have been read.
	sources map[string][]string
}

// New looks through a repository. Its Compose projects are loaded under the given name.
func New(ctx context.Context, root source.Root, environ []string, project string) (*Spec, error) {
	files, err := listFiles(ctx, root)
	if err != nil {
		return nil, err
	}
	s := &survey{
		root: root, loader: compose.NewLoader(root, environ), project: project, sources: map[string][]string{},
		files: files, compose: findCompose(root, files), calls: tasks.Open(root, files).Calls(),
	}
	spec := &Spec{}
	for _, file := range s.compose {
		spec.ComposeFiles = append(spec.ComposeFiles, file.path)
	}
	chosen, others := s.choose(ctx)
	var failure error
	for _, u := range chosen {
		spec.ComposeFiles = union(spec.ComposeFiles, u.files)
		profile, err := s.profile(ctx, u)
		if err == nil || len(chosen) > 1 {
			spec.Profiles = append(spec.Profiles, profile)
		}
		failure = cmp.Or(failure, err)
	}
	if len(spec.Profiles) == 0 {
		return nil, failure
	}
	for _, u := range others {
		spec.others = union(spec.others, []string{describe(u.task)})
	}
	nameProfiles(spec.Profiles, chosen)
	return spec, context.Cause(ctx)
}

// candidates sorts the tasks: those that start a stack and test it, those that only start one, and those that only test, on the host.
func (s *survey) candidates() (whole, stacks, hosted []*suite) {
	for _, call := range s.calls {
		calledByOther := call.Pos.Line == 0 && slices.ContainsFunc(whole, func(u *suite) bool { return u.runs(call.Pos.File) })
		if calledByOther || isOtherWork(call.Task) || aside().MatchString(call.Pos.File) {
			continue
		}
		suites := s.suitesOf(call)
		for _, u := range suites {
			if u.has(tests) {
				whole = append(whole, u)
			} else if u.has(starts) {
				stacks = append(stacks, u)
			}
		}
		if call.Args != nil && len(suites) == 0 && len(commands(call, "")) == 1 {
			if u := (&suite{task: call, actions: commands(call, "")}); u.has(tests) && u.actions[0].compose.verb == "" {
				u.actions[0].late = true
				hosted = append(hosted, u)
			}
		}
	}
	return whole, stacks, hosted
}

// choose returns at least one suite, by the surest sign that the repository gives.
func (s *survey) choose(ctx context.Context) (chosen, others []*suite) {
	whole, stacks, hosted := s.candidates()
	if found := filter(whole, (*suite).isEndToEnd); len(found) > 0 {
		return distinct(found, whole)
	}
	// The tests and their stack may be two tasks, which people run one after the other.
	paired := filter(hosted, func(u *suite) bool { return endToEnd().MatchString(u.task.Task) })
	if len(paired) == 0 {
		paired = filter(hosted, (*suite).isEndToEnd)
	}
	guessed := s.guessStacks(stacks)
	marked := filter(guessed, func(u *suite) bool { return endToEnd().MatchString(u.names() + " " + strings.Join(u.files, " ")) })
	contained := filter(guessed, func(u *suite) bool { return u.task == nil && s.holdsSuite(ctx, u) })
	if found := filter(contained, func(u *suite) bool { return slices.Contains(marked, u) }); len(found) > 0 {
		return found[:min(len(found), maxProfiles)], whole
	}
	if len(paired) > 0 {
		for _, u := range paired {
			u.pairWith(guessed)
		}
		return distinct(paired, whole)
	}
	switch {
	case len(whole) > 0 && len(marked) == 0:
		// With no name to go by, tasks that share a stack are mostly parts of one suite.
		return distinct(filter(whole, func(u *suite) bool { return u == firstWith(whole, u.files) }), whole)
	case len(contained) > 0 && len(marked) == 0:
		return contained[:min(len(contained), maxProfiles)], nil
	case len(guessed) > 0:
		if callers := s.callersOf(ctx, guessed[0], hosted); len(callers) > 0 {
			return distinct(callers, whole)
		}
		return guessed[:1], slices.Concat(whole, hosted[:min(len(hosted), 5)])
	}
	return []*suite{s.unitSuite(hosted)}, nil
}

// firstWith returns the suite that stands for a stack: the task test, or else the first.
func firstWith(suites []*suite, files []string) *suite {
	same := filter(suites, func(u *suite) bool { return slices.Equal(u.files, files) })
	return same[max(0, slices.IndexFunc(same, func(u *suite) bool { return u.task.Task == "test" }))]
}

func filter(suites []*suite, keep func(*suite) bool) []*suite {
	return slices.DeleteFunc(slices.Clone(suites), func(u *suite) bool { return !keep(u) })
}

// distinct drops the suites whose tests others run too, such as a CI job that calls a Makefile's target.
// It also returns those of all that run other tests.
func distinct(suites, all []*suite) (chosen, others []*suite) {
	rank := func(u *suite) int {
		switch {
		case !slices.ContainsFunc(u.actions, func(a action) bool { return a.compose.is("up", "run") }) && u.guess == "":
			return 2 // another task starts its stack
		case endToEnd().MatchString(u.task.Task):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(suites, func(a, b *suite) int { return cmp.Or(rank(a)-rank(b), len(a.keys())-len(b.keys())) })
	var covered []string
	for _, u := range slices.Concat(suites, all) {
		before := len(covered)
		if covered = union(covered, u.keys()); len(covered) == before {
			continue
		}
		if slices.Contains(suites, u) && len(covered)-before == len(union(nil, u.keys())) && len(chosen) < maxProfiles {
			chosen = append(chosen, u)
		} else {
			others = append(others, u)
		}
	}
	return chosen, others
}

var production = word(`prod\w*|deploy\w*|staging|release|monitoring`)

// guessStacks returns the stacks that tasks start and those of the Compose files, the likeliest to serve tests first.
func (s *survey) guessStacks(started []*suite) []*suite {
	stacks := slices.Clone(started)
	for _, file := range s.compose {
		files := s.withBase(file)
		if !file.empty && !slices.ContainsFunc(stacks, func(u *suite) bool { return u.task == nil && slices.Equal(u.files, files) }) {
			stacks = append(stacks, &suite{stack: stack{files: files}})
		}
	}
	rank := func(u *suite) int {
		last := u.files[len(u.files)-1]
		switch words := u.names() + " " + last; {
		case aside().MatchString(last):
			return 6
		case production().MatchString(words):
			return 5
		case endToEnd().MatchString(words):
			return 0
		case testing().MatchString(words) || word("ci")().MatchString(last):
			return 1
		case slices.Equal(u.files, s.standardFiles(path.Dir(last))):
			return 2
		case u.task != nil:
			return 3
		}
		return 4
	}
	slices.SortStableFunc(stacks, func(a, b *suite) int { return rank(a) - rank(b) })
	return filter(stacks, func(u *suite) bool { return rank(u) < 5 || u == stacks[0] })
}

// pairWith gives tests that start no stack the one whose name is most like theirs.
func (u *suite) pairWith(stacks []*suite) {
	if len(stacks) == 0 {
		return
	}
	kind := strings.ToLower(notInName().ReplaceAllString(endToEnd().FindString(u.task.Task), ""))
	best := stacks[max(0, slices.IndexFunc(stacks, func(other *suite) bool {
		return strings.Contains(strings.ToLower(other.names()+strings.Join(other.files, " ")), strings.Trim(kind, "-_."))
	}))]
	if best.task != nil {
		u.adopt(best, describe(best.task)+" starts it")
	} else {
		u.adopt(best, "its name and place make it the likeliest")
	}
}

func (u *suite) adopt(other *suite, why string) {
	u.stack, u.actions, u.guess = other.stack, slices.Concat(other.actions, u.actions), why
}

// callersOf gives a stack to those tests whose commands name a port that it publishes, and returns them.
func (s *survey) callersOf(ctx context.Context, stack *suite, hosted []*suite) (callers []*suite) {
	b := s.newBuilder(stack)
	if b.load(ctx) != nil {
		return nil
	}
	for _, u := range hosted {
		u.task.Any(func(c *tasks.Call) bool {
			for _, match := range namedPort().FindAllStringSubmatch(c.Text+" "+fmt.Sprint(c.Env), -1) {
				if service, _ := b.publisher(match[1]); service != "" {
					u.adopt(stack, fmt.Sprintf("%s names the port %s of its service %s", c.Pos, match[1], service))
					callers = append(callers, u)
					return true
				}
			}
			return false
		})
	}
	return callers
}

var namedPort = lazy.Regexp(`(?i)(?:localhost:|127\.0\.0\.1:|port[:= ])(\d+)`)

// holdsSuite reports whether one of a stack's services is a test suite.
func (s *survey) holdsSuite(ctx context.Context, u *suite) bool {
	b := s.newBuilder(u)
	return b.load(ctx) == nil && len(b.ownSuites()) > 0
}

// unitSuite is for a repository with no stack and no sign of end-to-end tests.
func (s *survey) unitSuite(hosted []*suite) *suite {
	for _, u := range hosted {
		if u.task.Task == "test" && u.task.Dir == "." && len(u.task.Calls) > 0 { // npm's own placeholder only prints
			return u
		}
	}
	for _, usual := range [][]string{{"go.mod", "go", "test", "./..."}, {"Cargo.toml", "cargo", "test"}} {
		if s.root.Find(usual[0]) != "" {
			call := &tasks.Call{Pos: source.Position{File: usual[0]}, Args: usual[1:], Text: tasks.Quote(usual[1:]...), Dir: "."}
			return &suite{task: call, actions: []action{{Call: call, role: tests, late: true}}}
		}
	}
	return &suite{}
}

var notInName = lazy.Regexp(`[^A-Za-z0-9_.-]+`)

func asName(text string) string { return strings.Trim(notInName().ReplaceAllString(text, "-"), "-.") }

// nameProfiles calls a profile e2e only if something says that it is one.
func nameProfiles(profiles []*Profile, suites []*suite) {
	taken := map[string]bool{"compose-e2e": true, "process-e2e": true, "locked-shell": true}
	for i, u := range suites {
		var name string
		switch {
		case len(suites) == 1 && (u.isEndToEnd() || u.task == nil || len(profiles[i].Gaps) > 0):
			name = "e2e"
		case u.files == nil && !u.isEndToEnd():
			name = "unit"
		case u.task == nil:
			name = strings.NewReplacer("docker-compose", "", "compose", "", ".yaml", "", ".yml", "", "/.", "-").Replace(u.files[len(u.files)-1])
		case u.task.Args != nil && path.Dir(u.task.Pos.File) != "." && (u.task.Pos.Line > 0 || !testing().MatchString(u.task.Task)):
			name = path.Base(path.Dir(u.task.Pos.File)) + "-" + u.task.Task
		default:
			name = u.task.Task
		}
		profiles[i].Name = unique(cmp.Or(asName(name), "default"), taken)
	}
}

func unique(name string, taken map[string]bool) string {
	free := name
	for n := 2; taken[free]; n++ {
		free = fmt.Sprintf("%s-%d", name, n)
	}
	taken[free] = true
	return free
}

// describe names a task, and where it is written.
func describe(task *tasks.Call) string {
	if task.Args == nil {
		return fmt.Sprintf("the job %s (%s)", task.Task, task.Pos)
	}
	return fmt.Sprintf("`%s` (%s)", task.Text, task.Pos)
}
