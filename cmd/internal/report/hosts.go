package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

// auditNote says that a run was not held to its list of hosts, and gives the list that would have let it do the same.
func auditNote(r event.Result) []string {
	if !r.HostsAudited {
		return nil
	}
	var entries []string
	for _, host := range r.Hosts {
		// One that was connected to may have been only looked up by another.
		if host.Allowed && (host.Port != 0 || !slices.ContainsFunc(r.Hosts, func(h event.Host) bool { return h.Allowed && h.Name == host.Name && h.Port != 0 })) {
			entries = append(entries, strconv.Quote(host.Entry()))
		}
	}
	slices.Sort(entries)
	return []string{"--audit-hosts let through every name that the policy allows, listed or not. To allow just what was used, write under constraints:\n" +
		`network: "services"` + "\nallowed_hosts: [" + strings.Join(slices.Compact(entries), ", ") + "]"}
}

type jsonHost struct {
	Name       string `json:"name"`
	Port       int    `json:"port"`
	From       string `json:"from"`
	Allowed    bool   `json:"allowed"`
	Reason     string `json:"reason,omitempty"`
	Suggestion string `json:"add,omitempty"`
}

// newJSONHosts returns nil for a run without a list of hosts.
func newJSONHosts(hosts []event.Host) []jsonHost {
	if hosts == nil {
		return nil
	}
	return each(hosts, func(host event.Host) jsonHost {
		host.Name = cleanLine(host.Name)
		return jsonHost(host)
	})
}

func hostsOf(hosts []jsonHost) []event.Host {
	if hosts == nil {
		return nil
	}
	return each(hosts, func(host jsonHost) event.Host { return event.Host(host) })
}

type pageHost struct {
	Status           event.Status
	Mark, Name, From string
	Reason           string
}

func newPageHost(host event.Host) pageHost {
	row := pageHost{Status: event.StatusPassed, Mark: "allowed", Name: cleanLine(host.Entry()), From: cleanLine(host.From), Reason: cleanLine(host.Reason)}
	if !host.Allowed {
		row.Status, row.Mark = event.StatusFailed, "refused"
	}
	return row
}
