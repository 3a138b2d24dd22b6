package execute

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/internal/timeline"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// SaveEvidence collects the artifacts and, unless the round has passed, the services' logs. It is for a sandbox that lives on.
func (r *Round) SaveEvidence(ctx context.Context) {
	if ctx.Err() == nil {
		r.performKind(ctx, plan.KindArtifacts)
	}
	if ctx.Err() == nil && !r.report.passing() {
		saveServiceLogs(ctx, r.session, r.report)
	}
}

// saveServiceLogs writes the whole output of every service and process to the logs.
func saveServiceLogs(ctx context.Context, s *session.Session, report *Report) {
	if len(s.Secrets.Unmasked) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	outputs := s.Stack.Supervisor.Outputs()
	services := describeServices(s, outputs)
	var saves errgroup.Group
	saves.SetLimit(16)
	for i, output := range outputs {
		path := s.Env.Store.Logs(s.ID, "services", output.Name+".log")
		services[i].Log = path
		saves.Go(func() error {
			services[i].FailedStart = output.FailedStart(ctx)
			log, err := state.CreateFile(path)
			if err != nil {
				return err
			}
			times, err := state.CreateFile(TimesPath(s.Env.Store, s.ID, output.Name))
			if err != nil {
				return errors.Join(err, log.Close())
			}
			return errors.Join(timeline.Save(ctx, output.Copy, log, times), log.Close(), times.Close())
		})
	}
	defer report.Amend(func(result *event.Result) { result.Services = services })
	if err := saves.Wait(); errors.Is(err, runners.ErrHung) {
		report.broke(fault.Newf("the services' logs cannot be read: %v", err))
	} else if err != nil {
		report.warn("the services' logs are incomplete: " + err.Error())
	}
}

func listServices(s *session.Session, report *Report) {
	services := describeServices(s, s.Stack.Supervisor.Outputs())
	report.Amend(func(result *event.Result) { result.Services = services })
}

func describeServices(s *session.Session, outputs []supervise.Output) []event.Service {
	services := make([]event.Service, len(outputs))
	for i, output := range outputs {
		services[i] = event.Service{Name: output.Name, Restarts: output.Restarts, Addresses: addressesOf(s, output.Name)}
	}
	return services
}

// TimesPath returns where the times of a service's saved log are.
func TimesPath(store state.Store, sandbox, service string) string {
	return store.Path(sandbox, "times", service)
}

func addressesOf(s *session.Session, owner string) (addresses []string) {
	known := s.Handle.Record().Addresses
	for _, address := range s.Plan.Addresses {
		if value, ok := known[address.Variable]; ok && address.Owner == owner {
			addresses = append(addresses, address.Variable+"="+value)
		}
	}
	return addresses
}
