// Package split runs one plan in several sandboxes, and shows them as one run.
package split

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// maxSandboxes is how many sandboxes a run may have.
const maxSandboxes = 64

// Count returns how many of the wanted sandboxes a plan has work for. It refuses a plan whose sandboxes would not be private.
func Count(p *plan.Plan, wanted int, shard *suite.Share) (int, error) {
	if wanted <= 1 || !slices.ContainsFunc(p.Operations, suite.IsDealt) {
		return 1, nil
	}
	var problems spec.Problems
	refuse := func(message, fix string) {
		problems = append(problems, spec.Problem{Pos: spec.Position{File: "--split"}, Message: message, Fix: fix})
	}
	if wanted > maxSandboxes {
		refuse(fmt.Sprintf("%d sandboxes are more than the limit of %d", wanted, maxSandboxes), "spread the suite over machines with --shard")
	}
	if p.Workspace.Strategy == workspace.None {
		refuse(`the sandboxes would share one folder, as workspace.strategy is "none"`, "add --set workspace.strategy=copy_on_write")
	}
	for _, claim := range p.Claims {
		fix := `have ports and names picked with --set provision.compose.ports=ephemeral, and read them from $CUEBOX_ADDR_…;` + "\n" +
			`or keep the ports on a private localhost with --set constraints.network=services`
		if claim.Kind == plan.ClaimSubnet {
			fix = "leave the subnet out of the Compose file"
		} else if slices.ContainsFunc(p.Operations, func(op plan.Operation) bool { return op.Process != nil && op.Name == claim.Owner }) {
			fix = "leave its port out, and have it listen on $PORT; or keep it on a private localhost with --set constraints.network=services"
		}
		refuse(fmt.Sprintf("%s has the fixed %s %s, which only one sandbox can have at a time", claim.Owner, claim.Kind, claim.Value), fix)
	}
	if len(problems) > 0 || p.Workspace.Ref != "" {
		return wanted, problems.Err()
	}
	most := 1
	for _, op := range p.Operations {
		if !suite.IsDealt(op) {
			continue
		}
		files, err := suite.Files(p.Dir, op)
		if err != nil {
			return 0, err
		}
		if shard != nil {
			files = shard.Of(files, op.Name, suite.NewTracer(files, op.Step.Tests.Base))
		}
		most = max(most, len(files))
	}
	return min(wanted, most), nil
}

// Run calls run for each of n new sandboxes of a plan, side by side, and joins their results. sink may be nil.
func Run(env *session.Env, p *plan.Plan, n int, sink event.Sink, run func(draft *session.Draft, index int) event.Result) (event.Result, error) {
	r := &relay{sink: sink, count: n, told: map[event.Notice]bool{}}
	drafts := make([]*session.Draft, n)
	for i := range drafts {
		var err error
		if drafts[i], err = env.Draft(p, func(e event.Event) { r.pass(i, e) }); err != nil {
			return event.Result{}, err
		}
	}
	r.sandbox = drafts[0].ID
	results := make([]event.Result, n)
	var runs sync.WaitGroup
	for i, draft := range drafts {
		runs.Go(func() { results[i] = run(draft, i) })
	}
	runs.Wait()
	joined := event.Join(results)
	r.send(event.Event{Time: time.Now(), Sandbox: r.sandbox, Body: event.RunFinished{Result: joined}})
	return joined, nil
}

// relay turns the events of several sandboxes into those of one run, whose operations bear the number of their share.
type relay struct {
	sink    event.Sink
	count   int
	sandbox string

	mu      sync.Mutex
	started bool
	told    map[event.Notice]bool
}

func (r *relay) send(e event.Event) {
	if r.sink != nil {
		r.sink(e)
	}
}

func (r *relay) pass(share int, e event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch body := e.Body.(type) {
	case event.RunFinished:
		return
	case event.Moved:
		r.send(e)
		return
	case event.RunStarted:
		if r.started {
			return
		}
		r.started, e.Body = true, r.forAll(body)
	case event.Notice:
		if r.told[body] {
			return
		}
		r.told[body] = true
	case event.OperationStarted:
		body.ID = event.ShareName(body.ID, share)
		e.Body = body
	case event.Output:
		body.ID = event.ShareName(body.ID, share)
		e.Body = body
	case event.Progress:
		body.ID = event.ShareName(body.ID, share)
		e.Body = body
	case event.OperationFinished:
		body.Operation = inShare(body.Operation, share)
		e.Body = body
	}
	e.Sandbox = r.sandbox
	r.send(e)
}

func (r *relay) forAll(started event.RunStarted) event.RunStarted {
	var operations []event.Operation
	for _, op := range started.Operations {
		for share := range r.count {
			operations = append(operations, inShare(op, share))
		}
	}
	started.Operations = operations
	return started
}

func inShare(op event.Operation, share int) event.Operation {
	op.ID, op.Name, op.After = event.ShareName(op.ID, share), event.ShareName(op.Name, share), slices.Clone(op.After)
	for i, id := range op.After {
		op.After[i] = event.ShareName(id, share)
	}
	return op
}
