package launch

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/reap"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Claims holds the locks on a sandbox's fixed ports, names and subnets.
type Claims struct {
	env     *session.Env
	events  *session.Events
	sandbox runners.Sandbox
	held    map[string]runners.Lock
	// inherited holds those that a kept sandbox has without a lock.
	inherited []plan.Claim
}

// Missing returns the claims of a plan that are not held yet.
func (c *Claims) Missing(p *index.Plan) []plan.Claim {
	return slices.DeleteFunc(slices.Clone(p.Claims), func(claim plan.Claim) bool {
		return c.held[lockName(claim)] != nil || hasLock(c.inherited, lockName(claim))
	})
}

// Take waits for the live runs that have the plan's claims, removes orphans,
// and then makes sure that nothing else has them. It takes all or none.
func (c *Claims) Take(ctx context.Context, p *index.Plan) (err error) {
	ctx, cancel := fault.WithTimeout(ctx, p.Timeout, "constraints.timeout")
	defer cancel()
	wanted := c.Missing(p)
	defer func() {
		if err != nil {
			c.release(func(name string) bool { return hasLock(wanted, name) })
		}
	}()
	// Every run takes its claims in the same order, so none can wait in a circle.
	for _, claim := range wanted {
		if err := c.lock(ctx, claim); err != nil {
			return err
		}
	}
	reap.Orphans(ctx, c.env, p.Runner.Host, c.events)
	return c.checkConflicts(ctx, p, wanted)
}

func (c *Claims) lock(ctx context.Context, claim plan.Claim) error {
	name := lockName(claim)
	if c.held[name] != nil {
		return nil
	}
	lock, err := runners.AwaitLock(ctx, c.sandbox.Machine(), name, func() {
		c.events.Notef("waiting for its turn: another run has %s %s", claim.Kind, claim.Value)
	})
	if err != nil {
		return fmt.Errorf("wait for %s %s: %w", claim.Kind, claim.Value, err)
	}
	c.held[name] = lock
	return nil
}

// KeepOnly gives up all other claims.
func (c *Claims) KeepOnly(claims []plan.Claim) {
	c.release(func(name string) bool { return !hasLock(claims, name) })
}

func (c *Claims) release(which func(name string) bool) {
	for name, lock := range c.held {
		if which(name) {
			_ = lock.Close()
			delete(c.held, name)
		}
	}
}

func hasLock(claims []plan.Claim, name string) bool {
	return slices.ContainsFunc(claims, func(claim plan.Claim) bool { return lockName(claim) == name })
}

func lockName(claim plan.Claim) string {
	if claim.Kind == plan.ClaimSubnet {
		// Subnets collide without being equal, so those that begin alike share a lock.
		if subnet, err := netip.ParsePrefix(claim.Value); err == nil {
			claim.Value = netip.PrefixFrom(subnet.Addr(), 16).Masked().String()
		}
	}
	return stack.LockName(claim.Kind, claim.Value)
}

// checkConflicts looks for what holds a claim without its lock: a kept sandbox, or something that is not cuebox's.
func (c *Claims) checkConflicts(ctx context.Context, p *index.Plan, claims []plan.Claim) error {
	existing := map[runners.Kind][]runners.Resource{}
	for _, claim := range claims {
		kind := runners.KindContainer
		if claim.Kind == plan.ClaimSubnet {
			kind = runners.KindNetwork
		}
		if _, listed := existing[kind]; !listed {
			var err error
			if existing[kind], err = c.sandbox.Neighbors(ctx, kind); err != nil {
				return err
			}
		}
		if i := slices.IndexFunc(existing[kind], func(r runners.Resource) bool { return holds(r, claim) }); i >= 0 {
			if c.waitForRemoval(ctx, existing[kind][i].Labels[plan.Label]) {
				return c.checkConflicts(ctx, p, claims)
			}
			return conflict(p, claim, &existing[kind][i])
		}
		port, err := strconv.Atoi(strings.TrimSuffix(claim.Value, "/tcp"))
		if claim.Kind == plan.ClaimPort && err == nil && stack.Answers(ctx, c.sandbox.Machine(), port) {
			return conflict(p, claim, c.keptListener(p.Runner.Host, port))
		}
	}
	return nil
}

// waitForRemoval reports whether an orphan of this state folder, which another program may be removing, is gone now.
func (c *Claims) waitForRemoval(ctx context.Context, id string) bool {
	if record, err := c.env.Store.Read(id); err != nil || id == c.events.Sandbox || !record.Orphaned() {
		return false
	}
	_, _ = reap.Orphan(ctx, c.env, id, time.Minute) // the record shows the outcome, whoever removed it
	record, err := c.env.Store.Read(id)
	return err == nil && record.State == state.Destroyed
}

// keptListener stands for the kept sandbox whose process has this port, or is nil.
func (c *Claims) keptListener(host string, port int) *runners.Resource {
	ids, _ := c.env.Store.Live() // what cannot be read only costs the holder's name
	for _, id := range ids {
		other, _ := c.env.Store.Read(id)
		listens := slices.Contains(slices.Collect(maps.Values(other.Addresses)), "127.0.0.1:"+strconv.Itoa(port))
		if other.Kept && other.State != state.Destroyed && other.Host == host && listens {
			return &runners.Resource{Labels: map[string]string{plan.Label: id}}
		}
	}
	return nil
}

func holds(resource runners.Resource, claim plan.Claim) bool {
	switch claim.Kind {
	case plan.ClaimPort:
		return slices.ContainsFunc(resource.Ports, func(p runners.Port) bool { return fmt.Sprintf("%d/%s", p.Host, p.Protocol) == claim.Value })
	case plan.ClaimSubnet:
		wanted, _ := netip.ParsePrefix(claim.Value)
		return slices.ContainsFunc(resource.Subnets, func(cidr string) bool {
			used, _ := netip.ParsePrefix(cidr)
			return used.Overlaps(wanted)
		})
	}
	return resource.Name == claim.Value
}

// conflict describes a claim that holder has; nil stands for some program on the host.
func conflict(p *index.Plan, claim plan.Claim, holder *runners.Resource) error {
	who, free := "another program", "Stop it"
	switch {
	case holder == nil:
	case holder.Labels[plan.Label] != "":
		id := holder.Labels[plan.Label]
		who, free = "the sandbox "+id, "Remove it with `cuebox down "+id+"`"
	default:
		who, free = fmt.Sprintf("the %s %s, which is not cuebox's", holder.Kind, holder.Name), "Remove it yourself"
	}
	otherwise := `run beside it with --set provision.compose.ports=ephemeral`
	if claim.Kind == plan.ClaimSubnet || p.ProcessVariable(claim.Owner) != "" {
		otherwise = "give " + claim.Owner + " another " + string(claim.Kind)
	}
	return fault.Newf("%s needs %s %s, which is in use by %s", claim.Owner, claim.Kind, claim.Value, who).Fixf("%s, or %s.", free, otherwise)
}
