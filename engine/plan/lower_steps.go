package plan

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
	"github.com/cuebox/cuebox/spec/toposort"
)

// ContainerWorkspace is where a step with an image finds the workspace.
const ContainerWorkspace = "/workspace"

// stepLowerer adds what the profile itself runs: steps, processes and the teardown.
type stepLowerer struct {
	profile    *spec.Profile
	stack      *stack
	graph      *graph
	paths      *pathLowerer
	commands   *commandLowerer
	ports      *portLowerer
	resources  *resourceLowerer
	images     *imageLowerer
	containers *containerLowerer
	probes     *probeLowerer
	services   *serviceLowerer
	found      *findings
	isStep     map[string]bool
	// movesSteps is set if host steps go into the profile's image.
	movesSteps bool
}

func stepNames(profile *spec.Profile) map[string]bool {
	names := map[string]bool{}
	for _, step := range allSteps(profile) {
		names[step.Name] = true
	}
	return names
}

// inRunningOrder keeps the written order, except that a step goes ahead of those that need it.
func inRunningOrder(steps []spec.Step) []*spec.Step {
	written, byName := make([]*spec.Step, len(steps)), make(map[string]*spec.Step, len(steps))
	for i := range steps {
		written[i], byName[steps[i].Name] = &steps[i], &steps[i]
	}
	needs := func(step *spec.Step) []string {
		return slices.DeleteFunc(slices.Clone(step.Needs), func(name string) bool { return byName[name] == nil })
	}
	ordered, _ := toposort.Sort(written, needs, func(name string) *spec.Step { return byName[name] }) // linking reports cycles
	return ordered
}

// provisionStep is a provision step with its place relative to the stack.
type provisionStep struct {
	spec.Step
	when string
}

// orderProvision also returns the operations of the steps that run before the stack.
// A step that comes after one which waits for the stack cannot be among them.
func orderProvision(profile *spec.Profile, st *stack) (steps []provisionStep, early []string) {
	var (
		isStep   = stepNames(profile)
		late     = map[string]bool{}
		serial   = !profile.Provision.Parallel
		previous string
	)
	waitsForStack := func(need string) bool { return !isStep[need] || late[need] }
	for _, step := range inRunningOrder(profile.Provision.Steps) {
		var when string
		switch {
		case step.Service != "" || slices.ContainsFunc(step.Needs, waitsForStack):
			late[step.Name] = true
		case step.Image != "" && (step.Needs == nil || st.builderOf(step.Image) != nil):
			late[step.Name] = true
		case serial && late[previous]:
			late[step.Name], when = true, ", once "+previous+" has run"
		case step.Image != "" || step.Needs != nil && len(step.Needs) == 0:
			when = ", beside builds and services"
		default:
			when = ", before anything is built or started"
			if serial {
				early = nil // this one waits for them
			}
			early = append(early, operationID(KindStep, step.Name))
		}
		steps, previous = append(steps, provisionStep{*step, when}), step.Name
	}
	return steps, early
}

func (l *stepLowerer) addProvisionSteps(steps []provisionStep) {
	var previous *node
	for _, step := range steps {
		n := l.addStep(Provision, step.Step)
		n.Cause += step.when
		if previous != nil && !l.profile.Provision.Parallel {
			n.needs(writtenOrder, previous.ID)
		}
		if step.Image != "" && step.Needs == nil {
			l.stack.awaitAll(n, wholeStack, l.probes.readinessNames())
		}
		previous = n
	}
}

// addSteps adds a stage in which a failure skips only the steps that need the failed one.
func (l *stepLowerer) addSteps(stage Stage, steps spec.Stage) (ids []string) {
	for _, step := range inRunningOrder(steps.Steps) {
		n := l.addStep(stage, *step)
		if len(ids) > 0 && !steps.Parallel {
			n.follows(writtenOrder, ids[len(ids)-1])
		}
		ids = append(ids, n.ID)
	}
	return ids
}

func (l *stepLowerer) addStep(stage Stage, step spec.Step) *node {
	at := profilePlace(l.profile, step.Pos, string(stage)+".steps."+step.Name)
	if step.Service == "" && step.Image == "" && l.movesSteps {
		step.Image = l.profile.Image
	}
	lowered := &Step{
		Command: l.commands.lower(at, step.Run, step.Service == "" && step.Image == ""),
		Timeout: step.Timeout, Retries: step.Retries, Reset: step.Reset, Sources: step.Sources,
	}
	lowered.Env, lowered.Dir = assignments(step.Env), step.Dir
	n := l.graph.add(Operation{Stage: stage, Kind: KindStep, Name: step.Name, Step: lowered}, at)
	switch {
	case step.Image != "":
		n.Cause = "a step in the image " + step.Image
		l.runInImage(n, step.Image)
	case step.Fresh:
		n.Cause = "a step in a fresh container of " + step.Service
		lowered.Entrypoint = step.Entrypoint && len(lowered.Args) > 0
		l.runFresh(n, step.Service)
	case step.Service != "":
		n.Cause = "a step in the service " + step.Service
		lowered.Container = l.stack.runningContainer(at, step.Service)
		n.needs(reason{"it runs there", "run the step elsewhere"}, operationID(KindReady, step.Service))
	default:
		n.Cause = "a step on the host"
		n.uses(workspaceID)
	}
	l.addNeeds(n, step.Needs)
	return n
}

// addNeeds makes n wait for the steps, services and processes that it names.
func (l *stepLowerer) addNeeds(n *node, names []string) {
	for _, name := range names {
		if l.isStep[name] {
			n.needs(statedNeed, operationID(KindStep, name))
			continue
		}
		if l.stack.services[name] != nil {
			l.stack.runningContainer(n.at, name)
		}
		n.needs(statedNeed, operationID(KindReady, name))
	}
}

func (l *stepLowerer) addProcesses() {
	for _, process := range l.profile.Provision.Processes {
		at := profilePlace(l.profile, process.Pos, "provision.processes."+process.Name)
		lowered := &Process{Command: l.commands.lower(at, process.Run, true), Port: process.Port, Sources: process.Sources}
		lowered.Env, lowered.Dir = assignments(process.Env), process.Dir
		n := l.graph.add(Operation{Stage: Provision, Kind: KindProcess, Name: process.Name, Cause: "a process on the host", Process: lowered}, at)
		n.uses(workspaceID)
		l.graph.awaitEarlySteps(n)
		l.addNeeds(n, process.Needs)
		if process.Port != 0 {
			l.ports.claim(at, process.Name, process.Port, "tcp")
		}
	}
}

// runInImage gives a step a container of its own, with the workspace and on the stack's networks.
func (l *stepLowerer) runInImage(n *node, image string) {
	step := n.Step
	home := path.Join(ContainerWorkspace, pathutil.Subfolder(l.profile.Root, l.profile.Workspace.Root))
	container := runners.Container{
		Name:   oneOffName("step", n.Name),
		Image:  l.images.ofStep(n, image),
		Labels: map[string]string{Label: SandboxID},
		Dir:    strings.Replace(step.Dir, WorkspaceDir, home, 1),
		Mounts: []runners.Mount{{Type: runners.MountBind, Source: workspacePath(l.profile.Workspace.Root), Target: ContainerWorkspace, Relabel: l.paths.relabels(WorkspaceDir)}},
	}
	if !path.IsAbs(container.Dir) {
		container.Dir = path.Join(home, container.Dir)
	}
	rules.SetCommand(&container, step.Args, step.Entrypoint)
	for _, name := range l.stack.joinedNetworks() {
		container.Networking.Networks = append(container.Networking.Networks, runners.Attachment{Network: l.resources.network(n, name)})
	}
	if len(container.Networking.Networks) == 0 {
		container.Networking.Mode = "bridge"
	}
	l.containers.reachProcesses(&container.Networking)
	n.uses(workspaceID)
	step.OneOff = &Create{Container: container}
}

// runFresh gives a step a new container of a service.
func (l *stepLowerer) runFresh(n *node, name string) {
	s, step := l.stack.services[name], n.Step
	create := l.containers.lower(n, s, s.ContainerSpec)
	container := &create.Container
	container.Name, container.Image = oneOffName("step", n.Name), l.images.ofService(n, s)
	container.Labels = containerLabels(s.Name, s.Labels, 0)
	if s.started {
		detach(container)
		n.Cause += ", whose name stays with its running containers"
	}
	if step.Entrypoint && ignoresArguments(s.Entrypoint) {
		l.found.refuse(n.at, "the entrypoint of "+name+" is a script that never reads its arguments, so the step's run would not run",
			`remove entrypoint: true, or end that script with exec "$$@" and put one more word, such as "--", after it`)
	}
	step.SkipsEntrypoint = !step.Entrypoint && len(step.Args) > 0 && len(s.Entrypoint) > 0 && !ignoresArguments(s.Entrypoint)
	rules.SetCommand(container, step.Args, step.Entrypoint)
	switch {
	case step.Dir == "":
	case path.IsAbs(step.Dir):
		container.Dir = step.Dir
	case container.Dir != "":
		container.Dir = path.Join(container.Dir, step.Dir)
	default:
		l.found.refuse(n.at, fmt.Sprintf("dir %q is relative, and %s has no working_dir to start from", step.Dir, name), "write an absolute path")
	}
	if len(s.PreStart)+len(s.PostStart)+len(s.PreStop) > 0 {
		l.found.warn(n.at, "the lifecycle hooks of "+name+" do not run for a fresh container", "make what the step needs of them part of its script")
	}
	l.graph.awaitEarlySteps(n)
	l.services.awaitDependencies(n, s)
	step.OneOff = &create
}

var (
	posixShell    = regexp.MustCompile(`(^|/)(a|ba|da|z)?sh$`)
	readsArgument = regexp.MustCompile(`\$\{?[@*0-9]|\bfor \w+\s*(;|\sdo\b)`)
)

// ignoresArguments recognises an entrypoint such as `sh -c "npm test"`.
func ignoresArguments(entrypoint []string) bool {
	return len(entrypoint) >= 3 && posixShell.MatchString(entrypoint[0]) && introducesScript(entrypoint[1]) && !readsArgument.MatchString(entrypoint[2])
}

// detach keeps a one-off container from answering for its service, under its names or its fixed addresses.
func detach(container *runners.Container) {
	for i, attachment := range container.Networking.Networks {
		container.Networking.Networks[i] = runners.Attachment{Network: attachment.Network}
	}
}

// shell returns the container for a command that is given to a kept sandbox, if it may not run on the host.
// It is no operation, but its image and networks must be provided.
func (l *stepLowerer) shell() *node {
	if l.profile.Image == "" || !l.movesSteps {
		return nil
	}
	n := &node{Operation: Operation{Kind: KindStep, Name: "exec", Step: &Step{}}, at: profilePlace(l.profile, l.profile.Pos, "image")}
	l.runInImage(n, l.profile.Image)
	return n
}

// shareContainers lets the steps of one image take turns in one container. Steps that may run side
// by side keep their own, so that each has its limits to itself.
func (l *stepLowerer) shareContainers() {
	parallel := map[Stage]bool{Provision: l.profile.Provision.Parallel, Validate: l.profile.Validate.Parallel, Teardown: l.profile.Teardown.Parallel}
	byImage := map[string][]*node{}
	for _, n := range l.graph.nodes {
		if step := n.Step; step != nil && step.OneOff != nil && step.OneOff.Service == "" && !parallel[n.Stage] {
			byImage[step.OneOff.Container.Image] = append(byImage[step.OneOff.Container.Image], n)
		}
	}
	for _, image := range sortedKeys(byImage) {
		sharers := byImage[image]
		if len(sharers) == 1 {
			continue
		}
		for _, n := range sharers {
			n.Step.Warm = oneOffName("image", strings.ReplaceAll(image, SandboxID, ""))
		}
		l.found.note(Rewritten, sharers[0].at, "the steps in %s share a container that idles in /bin/sh; if it cannot start, each gets its own", image)
	}
}

// commandLowerer lowers what a step, a process or a probe runs.
type commandLowerer struct {
	host  runners.HostInfo
	found *findings
}

func (l *commandLowerer) lower(at place, run spec.Run, onHost bool) Command {
	var host *runners.HostInfo
	if onHost {
		host = &l.host
		l.warnOfHostShell(at, run)
	}
	if run.Script != "" {
		return Command{Args: script.Argv(run, host), Text: run.Script, Shell: cmp.Or(run.Shell, "sh")}
	}
	if i := slices.IndexFunc(run.Args, mentionsSymbol); i >= 0 && !slices.ContainsFunc(run.Args[:i], introducesScript) {
		l.found.warn(at, fmt.Sprintf("%q is passed as it stands: a list runs without a shell", run.Args[i]), "write run as a string to have variables expanded")
	}
	return Command{Args: run.Args, Text: quoteWords(run.Args)}
}

func (l *commandLowerer) warnOfHostShell(at place, run spec.Run) {
	switch {
	case run.Script == "":
	case run.Shell == "powershell":
		if strings.HasSuffix(strings.ToLower(l.host.PowerShell), "powershell.exe") {
			l.found.warn(at, "Windows PowerShell goes on after a program fails, so only the last program can fail this script", "install PowerShell 7.4 or later")
		}
	case l.host.Bash == "" && script.HasPipeline(run.Script):
		l.found.warn(at, "the host has no bash, and its sh may miss a failure inside a pipeline", "install bash")
	}
}

func mentionsSymbol(arg string) bool {
	return strings.Contains(arg, "$CUEBOX_") || strings.Contains(arg, "${CUEBOX_")
}

// introducesScript recognises the -c of a shell, alone or as in -ec.
func introducesScript(arg string) bool {
	return strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, "c")
}

// quoteWords writes a list as a shell would read it.
func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		if quoted[i], err = syntax.Quote(word, syntax.LangBash); err != nil {
			quoted[i] = fmt.Sprintf("%q", word)
		}
	}
	return strings.Join(quoted, " ")
}
