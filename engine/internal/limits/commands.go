// Package limits holds a sandbox's commands, mounts and builds to its constraints.
package limits

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/internal/scriptcheck"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// unmadeWorkspace stands for a workspace that is not there yet.
const unmadeWorkspace = "/<workspace>"

// site is the place where a command will run, as far as the lists are concerned.
type site struct {
	// workspace is the workspace's path as the command sees it; files is where its content is now, if on this machine.
	workspace, files string
	// above is the plan's workspace.root.
	above string
	// outside is set if the command also sees the rest of this machine's files.
	outside bool
	windows bool
	// env is what the profile gives the command, as NAME=value.
	env  []string
	home string
}

func rulesFor(limits spec.Limits, step plan.Step) scriptcheck.Rules {
	rules := scriptcheck.Rules{Allow: limits.CommandAllowlist, Deny: limits.CommandDenylist}
	// A service's paths are its own: the lists bear on what it may mount.
	if step.Container == "" && (step.OneOff == nil || step.OneOff.Service == "") {
		rules.Read, rules.Write = limits.AllowedReadPaths, limits.AllowedWritePaths
	}
	return rules
}

// refusals checks one command. tree is the parsed script, if that is for PowerShell.
func refusals(rules scriptcheck.Rules, command plan.Command, at site, tree *scriptcheck.Tree) (problems spec.Problems) {
	script := scriptcheck.Script{Workspace: at.workspace, Above: at.above, Windows: at.windows, Values: map[string]string{"CUEBOX_WORKSPACE": at.workspace}}
	placed := strings.NewReplacer(plan.WorkspaceDir, at.workspace)
	script.Dir = placed.Replace(command.Dir)
	script.Text, script.Shell, script.Tree = command.Text, scriptcheck.Shell(command.Shell), tree
	if command.Shell == "" {
		script.Args = command.Args
	}
	if at.home != "" {
		script.Values["HOME"] = at.home
	}
	for _, variable := range slices.Concat(at.env, command.Env) {
		name, value, known := strings.Cut(placed.Replace(variable), "=")
		script.Env = append(script.Env, name)
		script.Values[name] = value
		if !known || strings.Contains(value, "${CUEBOX_") {
			delete(script.Values, name)
		}
	}
	for _, refusal := range scriptcheck.Check(rules, script, at.readlink(rules)) {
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
func (at site) readlink(rules scriptcheck.Rules) scriptcheck.Readlink {
	if at.files == "" {
		return nil
	}
	files := path.Join(filepath.ToSlash(at.files), at.above)
	if at.above != "" {
		at.workspace, at.files = path.Join(filepath.ToSlash(at.workspace), at.above), files
	}
	return func(file string) (string, error) {
		switch rest, _ := strings.CutPrefix(file, at.workspace); {
		case at.workspace != at.files && pathutil.Within(file, at.workspace):
			file = files + rest
		case !at.outside && !pathutil.Within(path.Dir(file), slices.Concat(rules.Read, rules.Write)...):
			return "", fs.ErrNotExist
		}
		target, err := os.Readlink(filepath.FromSlash(file))
		// A copy's links to the checkout lead into the copy.
		target = filepath.ToSlash(target)
		if at.workspace == unmadeWorkspace && pathutil.Within(target, files) {
			target = at.workspace + target[len(files):]
		}
		return target, err
	}
}

// Checker holds commands to the allow and deny lists, and to the allowed paths.
type Checker struct {
	caller  environ.Caller
	runners runnerset.Set
	// parsed maps a PowerShell script to its tree, since starting the parser takes half a second.
	parsed sync.Map
}

// NewChecker returns a checker for the commands of any plan.
func NewChecker(caller environ.Caller, all runnerset.Set) *Checker {
	return &Checker{caller: caller, runners: all}
}

// siteOf places a command of a plan whose workspace has this path, and its content in files.
func (c *Checker) siteOf(p *index.Plan, step plan.Step, workspace, files string) site {
	at := site{workspace: workspace, above: p.Workspace.Root, files: files, env: slices.Concat(c.caller.Passed(p.PassEnv), p.Env)}
	for _, secret := range p.StepSecrets() {
		at.env = append(at.env, secret.Name)
	}
	switch {
	case step.OneOff != nil && step.OneOff.Service == "":
		at.workspace = path.Join(plan.ContainerWorkspace, pathutil.Subfolder(p.Dir, p.Workspace.Root))
	case step.OneOff != nil || step.Container != "":
		at.workspace, at.files = "/", ""
	case p.Runner.Host != "" || c.runners.TraitsOf(p.Runner.Name).OffHost:
		at.files = ""
	default:
		at.outside, at.windows = true, runtime.GOOS == "windows"
		at.home, _ = c.caller.Lookup("HOME")
	}
	return at
}

// CheckPlan checks every command of a plan against the checkout as it is now. It adds a warning for one that it cannot check yet.
func (c *Checker) CheckPlan(ctx context.Context, p *index.Plan) error {
	problems := checkEntries(p.Plan)
	workspace := path.Join(unmadeWorkspace, pathutil.Subfolder(p.Dir, p.Workspace.Root))
	if p.Workspace.Strategy == "none" {
		workspace = p.Dir
	}
	for _, op := range p.Operations {
		step, field := commandOf(op)
		rules := rulesFor(p.Limits, step)
		if len(step.Args) == 0 || !rules.Any() {
			continue
		}
		field = "profiles." + p.Profile + "." + field
		tree, err := c.parse(ctx, step, nil)
		if err != nil {
			message := "this script is checked only when it is about to run: " + err.Error()
			p.Warnings = append(p.Warnings, spec.Problem{Pos: op.Pos, Field: field, Message: message})
			continue
		}
		for _, problem := range refusals(rules, step.Command, c.siteOf(p, step, workspace, p.Dir), tree) {
			problem.Pos, problem.Field = op.Pos, field
			problems = append(problems, problem)
		}
	}
	return cmp.Or(problems.Err(), context.Cause(ctx))
}

// checkEntries reports an entry of a list that could never match, and so would deny nothing.
func checkEntries(p *plan.Plan) (problems spec.Problems) {
	for _, hold := range p.Holds {
		lists := map[string][]string{"command_allowlist": p.Limits.CommandAllowlist, "command_denylist": p.Limits.CommandDenylist}
		for _, entry := range lists[hold.Field] {
			if err := scriptcheck.ValidateEntry(entry); err != nil {
				problems = append(problems, spec.Problem{Pos: hold.Pos, Field: "constraints." + hold.Field, Message: err.Error()})
			}
		}
	}
	return problems
}

// commandOf returns what an operation runs on the profile's behalf, as a step, and the field that says so.
func commandOf(op plan.Operation) (step plan.Step, field string) {
	switch {
	case op.Step != nil:
		return *op.Step, string(op.Stage) + ".steps." + op.Name
	case op.Process != nil:
		return plan.Step{Command: op.Process.Command}, "provision.processes." + op.Name
	case op.Ready != nil && op.Ready.Probe != nil && op.Ready.Probe.Run != nil:
		return plan.Step{Command: *op.Ready.Probe.Run, Container: op.Ready.Probe.RunIn}, "provision.ready." + op.Name
	}
	return step, ""
}

// Target is where a command is about to run.
type Target struct {
	// Workspace is its path on the sandbox's machine, and Remote is set if that is not this one.
	Workspace string
	Remote    bool
	// Run runs another command in the same place.
	Run RunFunc
}

// CheckStep checks a command that is about to run, against the workspace as earlier ones have left it.
func (c *Checker) CheckStep(ctx context.Context, p *index.Plan, step plan.Step, to Target) error {
	rules := rulesFor(p.Limits, step)
	if !rules.Any() || len(step.Args) == 0 {
		return nil
	}
	files := to.Workspace
	if to.Remote {
		files = ""
	} else if step.OneOff == nil && step.Container == "" {
		to.Run = nil
	}
	tree, err := c.parse(ctx, step, to.Run)
	if err != nil {
		return spec.Problems{{Field: "constraints", Message: "the script cannot be checked: " + err.Error()}}
	}
	return refusals(rules, step.Command, c.siteOf(p, step, to.Workspace, files), tree).Err()
}
