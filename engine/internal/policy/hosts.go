package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// hosts returns the policy's list, or nil if it leaves the network open. With a limit on the network and no list, it allows none.
func (p *Policy) hosts() runners.HostList {
	if !p.Constraints.Offline() {
		return nil
	}
	return append(runners.HostList{}, p.Constraints.AllowedHosts...)
}

// boundHosts comes before the network is bounded. A profile that limits the network itself and lists nothing stays without hosts.
func (c *ceiling) boundHosts() {
	asked, most := c.asked, c.hosts()
	switch {
	case most == nil:
	case c.Constraints.Network == "none":
		asked.AllowedHosts, asked.HostCeilings = nil, nil // The network is what exceeds it.
	case !asked.Offline() && c.Constraints.AllowedHosts != nil:
		asked.AllowedHosts, asked.HostCeilings = most, [][]string{most}
		asked.Written["allowed_hosts"] = c.Constraints.Written["allowed_hosts"]
	case asked.AllowedHosts != nil:
		own := runners.HostList(asked.AllowedHosts)
		c.narrow("allowed_hosts", &asked.AllowedHosts, most, covering(most))
		// Where the list is another policy's, it may be wider than this one in part.
		both := slices.DeleteFunc(slices.Clone(most), func(entry string) bool { return !covering(own)(entry) || covering(asked.AllowedHosts)(entry) })
		asked.AllowedHosts = append(slices.Clip(asked.AllowedHosts), both...)
		asked.HostCeilings = append(slices.Clip(asked.HostCeilings), most)
	}
}

// covers is [runners.HostList.Match] for all that a pattern matches.
func covers(list runners.HostList, pattern string) (listed, exact bool) {
	name, written, _ := strings.Cut(pattern, ":")
	port, err := strconv.Atoi(written)
	if err != nil {
		port = -1
	}
	return list.Match(name, port)
}

func covering(list runners.HostList) func(string) bool {
	return func(pattern string) bool {
		listed, _ := covers(list, pattern)
		return listed
	}
}

// admitsHosts reports whether one of the lists that a sandbox's gateways obey is no wider than the policy's.
func (p *Policy) admitsHosts(made spec.Limits) bool {
	most, lists := p.hosts(), made.HostCeilings
	if !made.AuditHosts {
		lists = append(slices.Clip(lists), made.AllowedHosts)
	}
	return most == nil || slices.ContainsFunc(lists, func(list []string) bool {
		return !slices.ContainsFunc(list, func(entry string) bool {
			listed, exact := covers(most, entry)
			return !listed || !exact && entry[0] != '*'
		})
	})
}

// audited returns a copy of a profile that the policies have bounded, in which only they limit the outside names.
func audited(profile *spec.Profile, policies []*Policy) (*spec.Profile, error) {
	copied := *profile
	asked := &copied.Constraints
	if asked.Network == "none" {
		return nil, spec.Problems{{
			Pos: cmp.Or(asked.Written["network"], profile.Pos), Field: "profiles." + profile.Name + ".constraints.network",
			Message: `--audit-hosts cannot let anything through under "none"`, Fix: `write network: "services"`,
		}}
	}
	asked.Network, asked.AllowedHosts, asked.AuditHosts = "services", append([]string{}, asked.AllowedHosts...), true
	asked.HostCeilings = nil
	for _, policy := range policies {
		if most := policy.hosts(); most != nil {
			asked.HostCeilings = append(asked.HostCeilings, most)
		}
	}
	return &copied, nil
}
