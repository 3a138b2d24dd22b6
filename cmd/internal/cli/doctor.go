package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// diagnosis is how one thing is on this machine.
type diagnosis struct {
	Name   string `json:"name"`
	Works  bool   `json:"works"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
	// Sharing is an engine's files and ports, each of which has Shared.
	Sharing []diagnosis `json:"sharing,omitempty"`
	Shared  *bool       `json:"shared,omitempty"`
	// engine is that of a runner which works and has one.
	engine *runners.EngineInfo
}

// checkup is all that doctor has found.
type checkup struct {
	Format  int         `json:"format"`
	Runners []diagnosis `json:"runners"`
	Engine  *preference `json:"engine,omitempty"`
	Host    []diagnosis `json:"host,omitempty"`
	State   diagnosis   `json:"state"`
}

func doctorCommand() command {
	return command{
		name: "doctor", group: groupSetup,
		summary:  "Say which runners work here, and how to fix the others",
		details:  "For each engine it tests whether files and ports are shared with this machine.\nThe exit status is 3 if the state folder cannot be used,\nor if the runner that --runner names does not work.",
		examples: []string{"cuebox doctor", "cuebox doctor --runner podman"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			var s selection
			s.declareRunner(flags)
			examine := onEngine(func(ctx context.Context, a *app, e *engine.Engine, _ input) error {
				names := runnerNames()
				if only := s.request.Runner; only != "" && !slices.Contains(names, only) {
					return usagef("unknown runner %q%s", only, didYouMean(only, names))
				} else if only != "" {
					names = []string{only}
				} else {
					names = slices.DeleteFunc(names, func(name string) bool { return traitsOf(name).OnlyByName })
				}
				found := checkup{Format: documentFormat}
				if host := cmp.Or(s.request.Host, a.getenv("SANDBOXER_HOST")); host == "" {
					found.Runners = diagnoseRunners(ctx, e, "", names)
				} else if takesNoHost(s.request.Runner) {
					return usagef("%s is a runner of this machine, not of the host %s", s.request.Runner, host)
				} else {
					found.Runners, found.Host = diagnoseHost(ctx, e, host, names)
				}
				if s.request.Runner == "" {
					found.Engine = preferredEngine(found.Runners)
				}
				found.State = a.diagnoseState(ctx, e)
				if err := a.printCheckup(found, *asJSON); err != nil {
					return err
				}
				if !found.State.Works || !slices.ContainsFunc(found.Runners, func(d diagnosis) bool { return d.Works }) {
					return exitError(exitSandbox)
				}
				return nil
			})
			return func(ctx context.Context, a *app, in input) error {
				a.retest = true
				return examine(ctx, a, in)
			}
		},
	}
}

func diagnoseRunners(ctx context.Context, e *engine.Engine, host string, names []string) []diagnosis {
	var found []diagnosis
	for _, name := range names {
		found = append(found, diagnoseRunner(e.Examine(ctx, engine.Target{Runner: name, Host: host})))
	}
	return found
}

func diagnoseRunner(facts plan.RunnerFacts) diagnosis {
	if facts.Unavailable != nil {
		return diagnosis{Name: facts.Name, Detail: facts.Unavailable.Reason, Fix: facts.Unavailable.Fix}
	}
	info := facts.Engine
	if info == nil {
		shells := slices.DeleteFunc([]string{facts.Host.Sh, facts.Host.Bash, facts.Host.PowerShell}, func(path string) bool { return path == "" })
		return diagnosis{Name: facts.Name, Works: true, Detail: facts.Host.OS + ", with " + cmp.Or(strings.Join(shells, ", "), "no shell")}
	}
	details := []string{info.Name + " " + info.Version + " at " + cmp.Or(info.Place, info.Endpoint)}
	if info.Rootless {
		details = append(details, "rootless")
	}
	if info.Distant {
		details = append(details, "cannot see this machine's files")
	}
	if !info.Enforces.Memory || !info.Enforces.CPUs || !info.Enforces.Pids {
		details = append(details, "ignores some resource limits")
	}
	return diagnosis{Name: facts.Name, Works: true, Detail: strings.Join(details, "; "), Sharing: diagnoseSharing(info.Sharing), engine: info}
}

func (a *app) diagnoseState(ctx context.Context, e *engine.Engine) diagnosis {
	dir, _ := a.stateDir() // the engine could not have been made without it
	state := diagnosis{Name: "state", Detail: dir}
	probe, err := "", os.MkdirAll(dir, 0o700)
	if err == nil {
		probe, err = os.MkdirTemp(dir, "doctor-")
	}
	if err != nil {
		state.Detail, state.Fix = err.Error(), "Set CUEBOX_STATE_DIR to a folder that you can write to."
		return state
	}
	state.Works = os.Remove(probe) == nil
	garbage, err := e.GC(ctx, engine.GCOptions{DryRun: true})
	if leftovers := len(garbage.Expired) + len(garbage.Orphaned); leftovers > 0 {
		state.Detail += fmt.Sprintf("; expired or orphaned sandboxes: %d", leftovers)
		state.Fix = "`cuebox gc` removes them."
	}
	if err != nil {
		state.Fix = strings.TrimSpace(state.Fix + "\n" + err.Error())
	}
	return state
}

func (a *app) printCheckup(found checkup, asJSON bool) error {
	if asJSON {
		return printJSON(a, found)
	}
	var rows []string
	for _, d := range slices.Concat(found.Runners, found.Engine.rows(), found.Host, []diagnosis{found.State}) {
		rows = append(rows, d.rows("")...)
		for _, part := range d.Sharing {
			rows = append(rows, part.rows("  ")...)
		}
	}
	a.printTable(rows)
	return nil
}

func (d diagnosis) rows(indent string) []string {
	verdict := "no"
	if d.Works {
		verdict = "ok"
	}
	rows := []string{indent + d.Name + "\t" + verdict + "\t" + d.Detail}
	for line := range strings.Lines(d.Fix) {
		rows = append(rows, "\t\t"+strings.TrimSpace(line))
	}
	return rows
}
