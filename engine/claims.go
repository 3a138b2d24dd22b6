package engine

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// takeClaims waits for the live runs that have the plan's fixed ports, names and
// subnets, and then makes sure that nothing else has them.
func (s *sandbox) takeClaims(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.plan.Timeout, &timeoutError{s.plan.Timeout, "constraints.timeout"})
	defer cancel()
	wanted := s.unclaimed()
	// Every run takes its claims in the same order, so none can wait in a circle.
	for _, claim := range wanted {
		if s.claims[lockName(claim)] != nil {
			continue
		}
		lock, err := s.awaitTurn(ctx, claim)
		if err != nil {
			s.releaseClaims(wanted)
			return err
		}
		s.claims[lockName(claim)] = lock
	}
	s.reapOrphans(ctx)
	err := s.refuseStrangers(ctx, wanted)
	if err != nil {
		s.releaseClaims(wanted)
	}
	return err
}

func (s *sandbox) unclaimed() []plan.Claim {
	return slices.DeleteFunc(slices.Clone(s.plan.Claims), func(claim plan.Claim) bool { return s.claims[lockName(claim)] != nil })
}

func (s *sandbox) releaseClaims(claims []plan.Claim) {
	s.releaseLocks(func(name string) bool {
		return slices.ContainsFunc(claims, func(claim plan.Claim) bool { return lockName(claim) == name })
	})
}

// dropClaims gives up those that the plan no longer makes.
func (s *sandbox) dropClaims() {
	s.releaseLocks(func(name string) bool {
		return !slices.ContainsFunc(s.plan.Claims, func(claim plan.Claim) bool { return lockName(claim) == name })
	})
}

func (s *sandbox) releaseLocks(which func(name string) bool) {
	for name, lock := range s.claims {
		if which(name) {
			_ = lock.Close()
			delete(s.claims, name)
		}
	}
}

func lockName(claim plan.Claim) string {
	if claim.Kind == plan.ClaimSubnet {
		// Subnets collide without being equal, so those that begin alike share a lock.
		if subnet, err := netip.ParsePrefix(claim.Value); err == nil {
			claim.Value = netip.PrefixFrom(subnet.Addr(), 16).Masked().String()
		}
	}
	return stack.LockName(string(claim.Kind), claim.Value)
}

func (s *sandbox) awaitTurn(ctx context.Context, claim plan.Claim) (runners.Lock, error) {
	lock, err := stack.AwaitLock(ctx, s.stack.Host, lockName(claim), func() {
		s.notef("waiting for its turn: another run has %s %s", claim.Kind, claim.Value)
	})
	if err != nil {
		return nil, fmt.Errorf("wait for %s %s: %w", claim.Kind, claim.Value, err)
	}
	return lock, nil
}

func (s *sandbox) refuseStrangers(ctx context.Context, claims []plan.Claim) error {
	existing := map[runners.Kind][]runners.Resource{}
	for _, claim := range claims {
		kind := runners.KindContainer
		if claim.Kind == plan.ClaimSubnet {
			kind = runners.KindNetwork
		}
		if _, listed := existing[kind]; !listed && s.stack.Engine != nil {
			var err error
			if existing[kind], err = s.stack.Engine.List(ctx, kind, ""); err != nil {
				return err
			}
		}
		if i := slices.IndexFunc(existing[kind], func(r runners.Resource) bool { return holds(r, claim) }); i >= 0 {
			if s.outwait(ctx, existing[kind][i].Labels[plan.Label]) {
				return s.refuseStrangers(ctx, claims)
			}
			return s.taken(claim, &existing[kind][i])
		}
		if text, tcp := strings.CutSuffix(claim.Value, "/tcp"); tcp && claim.Kind == plan.ClaimPort {
			if port, err := strconv.Atoi(text); err == nil && stack.Answers(ctx, s.stack.Host, port) {
				return s.taken(claim, s.keptListener(text))
			}
		}
	}
	return nil
}

// keptListener stands for the kept sandbox whose process has this port, or is nil.
func (s *sandbox) keptListener(port string) *runners.Resource {
	sandboxes, _ := s.Sandboxes(false) // a damaged record only costs the holder's name
	for _, other := range sandboxes {
		if other.Kept && other.Host == s.record.Host && slices.Contains(slices.Collect(maps.Values(other.Addresses)), "127.0.0.1:"+port) {
			return &runners.Resource{Labels: map[string]string{plan.Label: other.ID}}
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

// taken describes a claim that holder has; nil stands for some program on the host.
func (s *sandbox) taken(claim plan.Claim, holder *runners.Resource) error {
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
	if claim.Kind == plan.ClaimSubnet || s.processVariable(claim.Owner) != "" {
		otherwise = "give " + claim.Owner + " another " + string(claim.Kind)
	}
	return fault.Newf("%s needs %s %s, which is in use by %s", claim.Owner, claim.Kind, claim.Value, who).Fixf("%s, or %s.", free, otherwise)
}
