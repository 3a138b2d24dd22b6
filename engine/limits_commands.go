package engine

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/hostpath"
	"github.com/cuebox/cuebox/engine/internal/policy"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// unmadeWorkspace stands for a workspace that is not there yet.
const unmadeWorkspace = "/<workspace>"

// scene is the place where a command will run, as far as the lists are concerned.
type scene struct {
	// workspace is the workspace's path as the command sees it; files is where its content is now, if on this machine.
	workspace, files string
	// outside is set if the command also sees the rest of this machine's files.
	outside bool
	windows bool
	// env is what the profile gives the command, as NAME=value.
	env  []string
	home string
}

func rulesFor(limits spec.Limits, step plan.Step) policy.Rules {
	rules := policy.Rules{Allow: limits.CommandAllowlist, Deny: limits.CommandDenylist}
	// A service's paths are its own: the lists bear on what it may mount.
	if step.Container == "" && (step.OneOff == nil || step.OneOff.Service == "") {
		rules.Read, rules.Write = limits.AllowedReadPaths, limits.AllowedWritePaths
	}
	return rules
}

// refusals checks one command. tree is the parsed script, if that is for PowerShell.
func refusals(rules policy.Rules, command plan.Command, at scene, tree *policy.Tree) (problems spec.Problems) {
	script := policy.Script{Workspace: at.workspace, Windows: at.windows, Values: map[string]string{"CUEBOX_WORKSPACE": at.workspace}}
	placed := strings.NewReplacer(plan.WorkspaceDir, at.workspace)
	script.Dir = placed.Replace(command.Dir)
	if script.Text, script.Shell, script.Tree = command.Text, policy.Shell(command.Shell), tree; command.Shell == "" {
		script.Args = command.Args
	}
	if at.home != "" {
		script.Values["HOME"] = at.home
	}
	for _, variable := range slices.Concat(at.env, command.Env) {
		name, value, known := strings.Cut(placed.Replace(variable), "=")
		script.Env = append(script.Env, name)
		if script.Values[name] = value; !known || strings.Contains(value, "${CUEBOX_") {
			delete(script.Values, name)
		}
	}
	for _, refusal := range policy.Check(rules, script, at.readlink(rules)) {
		where := fmt.Sprintf("at line %d, column %d of the script", refusal.Line, refusal.Column)
		if command.Shell == "" {
			where = fmt.Sprintf("word %d of the command", refusal.Column)
		}
		problems = append(problems, spec.Problem{
			Message: fmt.Sprintf("%q (%s) is refused by constraints.%s: %s", refusal.Command, where, refusal.Field, refusal.Reason),
		})
	}
	return problems
}

// readlink reads links as the command would find them.
func (at scene) readlink(rules policy.Rules) policy.Readlink {
	if at.files == "" {
		return nil
	}
	files := filepath.ToSlash(at.files)
	return func(file string) (string, error) {
		switch rest, _ := strings.CutPrefix(file, at.workspace); {
		case at.workspace != at.files && hostpath.Within(file, at.workspace):
			file = files + rest
		case !at.outside && !hostpath.Within(path.Dir(file), slices.Concat(rules.Read, rules.Write)...):
			return "", fs.ErrNotExist
		}
		target, err := os.Readlink(filepath.FromSlash(file))
		// A copy's links to the checkout lead into the copy.
		if target = filepath.ToSlash(target); at.workspace == unmadeWorkspace && hostpath.Within(target, files) {
			target = at.workspace + target[len(files):]
		}
		return target, err
	}
}

// sceneOf places a command of a plan whose workspace has this path, and its content in files.
func (e *Engine) sceneOf(p *plan.Plan, step plan.Step, workspace, files string) scene {
	at := scene{workspace: workspace, files: files, env: slices.Concat(e.passedTo(p), p.Env)}
	for _, secret := range stepSecrets(p) {
		at.env = append(at.env, secret.Name)
	}
	switch {
	case step.OneOff != nil && step.OneOff.Service == "":
		at.workspace = plan.ContainerWorkspace
	case step.OneOff != nil || step.Container != "":
		at.workspace, at.files = "/", ""
	case p.Runner.Host != "" || p.Runner.Name == "wsl2":
		at.files = ""
	default:
		at.outside, at.windows = true, runtime.GOOS == "windows"
		at.home, _ = e.callerVariable("HOME")
	}
	return at
}

// vetPlan checks every command of a plan against the checkout as it is now.
func (e *Engine) vetPlan(ctx context.Context, p *plan.Plan) error {
	problems := checkEntries(p)
	workspace := unmadeWorkspace
	if p.Workspace.Strategy == "none" {
		workspace = p.Dir
	}
	for _, op := range p.Operations {
		step, field, ok := commandOf(op)
		rules := rulesFor(p.Limits, step)
		if !ok || !rules.Any() {
			continue
		}
		field = "profiles." + p.Profile + "." + field
		var tree *policy.Tree
		if step.Shell == "powershell" {
			var err error
			if tree, err = e.parseHere(ctx, step.Text); err != nil {
				p.Warnings = append(p.Warnings, spec.Problem{Pos: op.Pos, Field: field, Message: "this script is checked only when it is about to run: " + err.Error()})
				continue
			}
		}
		for _, problem := range refusals(rules, step.Command, e.sceneOf(p, step, workspace, p.Dir), tree) {
			problem.Pos, problem.Field = op.Pos, field
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return context.Cause(ctx)
}

// checkEntries reports an entry of a list that could never match, and so would deny nothing.
func checkEntries(p *plan.Plan) (problems spec.Problems) {
	for _, hold := range p.Holds {
		lists := map[string][]string{"command_allowlist": p.Limits.CommandAllowlist, "command_denylist": p.Limits.CommandDenylist}
		for _, entry := range lists[hold.Field] {
			if err := policy.ValidateEntry(entry); err != nil {
				problems = append(problems, spec.Problem{Pos: hold.Pos, Field: "constraints." + hold.Field, Message: err.Error()})
			}
		}
	}
	return problems
}

// commandOf returns what an operation runs on the profile's behalf, and the field that says so.
func commandOf(op plan.Operation) (step plan.Step, field string, ok bool) {
	switch {
	case op.Step != nil:
		return *op.Step, string(op.Stage) + ".steps." + op.Name, len(op.Step.Args) > 0
	case op.Process != nil:
		return plan.Step{Command: op.Process.Command}, "provision.processes." + op.Name, true
	case op.Ready != nil && op.Ready.Probe != nil && op.Ready.Probe.Run != nil:
		return plan.Step{Command: *op.Ready.Probe.Run, Container: op.Ready.Probe.RunIn}, "provision.ready." + op.Name, true
	}
	return step, "", false
}

// vet checks a command that is about to run, against the workspace as earlier ones have left it.
func (s *sandbox) vet(ctx context.Context, step plan.Step) error {
	rules := rulesFor(s.plan.Limits, step)
	if !rules.Any() || len(step.Args) == 0 {
		return nil
	}
	var tree *policy.Tree
	if step.Shell == "powershell" {
		var err error
		if tree, err = s.parseThere(ctx, step); err != nil {
			return spec.Problems{{Field: "constraints", Message: "the script cannot be checked: " + err.Error()}}
		}
	}
	workspace := s.current().Workspace
	files := workspace
	if s.stack.Host.Info().Remote {
		files = ""
	}
	if problems := refusals(rules, step.Command, s.sceneOf(s.plan, step, workspace, files), tree); len(problems) > 0 {
		return problems
	}
	return nil
}
