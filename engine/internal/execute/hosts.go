package execute

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/egress"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
)

// gatewayCheck is how often a round looks whether the gateways of containers still work.
const gatewayCheck = 250 * time.Millisecond

// guardGateways starts those again that died before the round, and ends the round if one dies in it. stop looks a last time.
func (r *Round) guardGateways(ctx context.Context, abort context.CancelCauseFunc) (stop func()) {
	log := r.session.Egress
	if r.session.Plan.Limits.AllowedHosts == nil {
		return func() {}
	}
	held := func(ctx context.Context, err error) bool {
		if err != nil && ctx.Err() == nil && r.report.Verdict() != event.Error { // A container that could not start has said so.
			r.report.broke(fault.From(err).Blame(event.CauseInfrastructure))
			abort(errAborted)
		}
		return err == nil
	}
	held(ctx, log.Mend(ctx))
	var checking sync.WaitGroup
	lasting, stopping := context.WithoutCancel(ctx), make(chan struct{})
	checking.Go(func() {
		for last := false; !last; {
			select {
			case <-stopping:
				last = true
			case <-time.After(gatewayCheck):
			}
			last = !held(lasting, log.Collect(lasting)) || last
		}
	})
	return func() {
		close(stopping)
		checking.Wait()
	}
}

// addHosts puts what the sandbox asked for into a result. A refusal is told beside the failure of who asked, or else as a warning.
func addHosts(result *event.Result, s *session.Session, operations []plan.Operation) {
	if s.Plan.Limits.AllowedHosts == nil {
		return
	}
	asked, whole := s.Egress.Take(s.Plan.Services())
	result.Hosts, result.HostsAudited = symbol.Rewrite(append([]event.Host{}, asked...), s.Secrets.Mask.String), s.Plan.Limits.AuditHosts
	untold := slices.Clone(result.Hosts)
	for i, failure := range result.Failures {
		at := slices.IndexFunc(operations, func(op plan.Operation) bool { return op.ID == failure.Operation })
		if at < 0 {
			continue
		}
		isOwn := func(host event.Host) bool { return host.From == operations[at].Name }
		if own := egress.Describe(slices.DeleteFunc(slices.Clone(untold), func(host event.Host) bool { return !isOwn(host) })); len(own) > 0 {
			result.Failures[i].Evidence = append(result.Failures[i].Evidence, event.Evidence{Title: "refused hosts", Text: strings.Join(own, "\n")})
			untold = slices.DeleteFunc(untold, isOwn)
		}
	}
	result.Warnings = append(result.Warnings, egress.Describe(untold)...)
	if !whole {
		result.Warnings = append(result.Warnings, "more hosts were asked for than the report holds")
	}
}
