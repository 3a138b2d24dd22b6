package rules

import (
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Hosts returns the rules of a sandbox's gateways, or nil if it has none.
func Hosts(limits spec.Limits) *runners.HostRules {
	if limits.AllowedHosts == nil {
		return nil
	}
	hosts := &runners.HostRules{Allowed: limits.AllowedHosts, Audit: limits.AuditHosts}
	for _, ceiling := range limits.HostCeilings {
		hosts.Ceilings = append(hosts.Ceilings, ceiling)
	}
	return hosts
}
