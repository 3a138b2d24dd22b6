package plan

import (
	"cmp"
	"math"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

// defaultCPUPeriod is the kernel's, in microseconds.
const defaultCPUPeriod = 100_000

// lowerLimits merges the two spellings of a limit; as in Compose, deploy.resources wins.
func (p *planner) lowerLimits(s *service, c types.ContainerSpec) runners.Limits {
	resources := valueOf(s.Deploy).Resources
	limit, reserved := valueOf(resources.Limits), valueOf(resources.Reservations)
	quota := float64(max(c.CPUQuota, 0)) / float64(cmp.Or(c.CPUPeriod, defaultCPUPeriod))
	cpus := cmp.Or(float64(limit.NanoCPUs), float64(c.CPUS), quota)
	limits := runners.Limits{
		CPUs:              math.Round(cpus*defaultCPUPeriod) / defaultCPUPeriod, // 0.1 is not exact in a float32
		CPUShares:         c.CPUShares,
		CPUSet:            c.CPUSet,
		Memory:            int64(cmp.Or(limit.MemoryBytes, c.MemLimit)),
		MemoryReservation: int64(cmp.Or(reserved.MemoryBytes, c.MemReservation)),
		MemorySwap:        int64(c.MemSwapLimit),
		Pids:              cmp.Or(limit.Pids, c.PidsLimit),
		ShmSize:           int64(c.ShmSize),
		OOMScoreAdj:       int(c.OomScoreAdj),
		Ulimits:           lowerUlimits(c.Ulimits),
	}
	warnUnless := func(enforced, wanted bool, resource string) {
		if wanted && !enforced {
			p.warn(p.serviceKey(s), "this engine does not enforce the limit on "+resource, "use an engine that has the cgroup controller for it")
		}
	}
	warnUnless(p.enforces.Memory, limits.Memory > 0, "memory")
	warnUnless(p.enforces.CPUs, limits.CPUs > 0, "CPUs")
	warnUnless(p.enforces.Pids, limits.Pids > 0, "processes")
	return limits
}

func lowerUlimits(ulimits map[string]*types.UlimitsConfig) []runners.Ulimit {
	var lowered []runners.Ulimit
	for _, name := range sortedKeys(ulimits) {
		limit := valueOf(ulimits[name])
		lowered = append(lowered, runners.Ulimit{Name: name, Soft: int64(cmp.Or(limit.Soft, limit.Single)), Hard: int64(cmp.Or(limit.Hard, limit.Single))})
	}
	return lowered
}
