// Package egress notes which outside hosts a sandbox asks its gateways for, and who asks.
package egress

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/runners"
)

// most bounds the hosts of one round, since a program can make up names without end.
const most = 2000

// Log is safe for concurrent use.
type Log struct {
	// gateways is nil where there are no containers.
	gateways runners.Gateways
	// collecting makes sure that no request is in flight when its container is assigned to the next step.
	collecting sync.Mutex

	mu sync.Mutex
	// users says who runs in each container.
	users    map[string]string
	noted    map[event.Host]struct{}
	overflow bool
}

// NewLog returns an empty one. gateways may be nil.
func NewLog(gateways runners.Gateways) *Log {
	return &Log{gateways: gateways, users: map[string]string{}, noted: map[event.Host]struct{}{}}
}

// Note takes a request of the step, process or service of this name.
func (l *Log) Note(from string, request runners.HostRequest) {
	host := event.Host{Name: request.Name, Port: request.Port, From: from, Allowed: request.Refusal == "", Reason: string(request.Refusal)}
	if request.Refusal == runners.HostNotListed || request.Refusal == runners.HostPrivate {
		host.Suggestion = host.Entry()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.noted[host]; known || len(l.noted) < most {
		l.noted[host] = struct{}{}
	} else {
		l.overflow = true
	}
}

// Assign names the step or service that makes the requests of these containers from now on.
func (l *Log) Assign(from string, containers ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, container := range containers {
		l.users[container] = from
	}
}

// Collect fetches the requests of containers. Its error says that a gateway has died.
func (l *Log) Collect(ctx context.Context) error {
	if l.gateways == nil {
		return nil
	}
	l.collecting.Lock()
	defer l.collecting.Unlock()
	requests, err := l.gateways.Requests(ctx)
	for _, request := range requests {
		l.mu.Lock()
		from := cmp.Or(l.users[request.Container], "a container")
		l.mu.Unlock()
		l.Note(from, request)
	}
	return err
}

// Mend starts the gateways again that have died.
func (l *Log) Mend(ctx context.Context) error {
	if l.gateways == nil {
		return nil
	}
	return l.gateways.Mend(ctx)
}

// Take returns what was noted since the last call, sorted, and whether that is all. It leaves out
// the lookups that a connection followed, and those of the sandbox's own services, which were not up yet.
func (l *Log) Take(services []string) (hosts []event.Host, whole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := slices.SortedFunc(maps.Keys(l.noted), func(a, b event.Host) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.From, b.From), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Reason, b.Reason))
	})
	for i, host := range all {
		followed := host.Allowed && i+1 < len(all) && all[i+1].Name == host.Name && all[i+1].From == host.From && all[i+1].Port != 0
		if host.Port != 0 || !followed && !slices.Contains(services, host.Name) {
			hosts = append(hosts, host)
		}
	}
	whole, l.overflow = !l.overflow, false
	clear(l.noted)
	return hosts, whole
}

// shown is how many refusals are put into words.
const shown = 20

// Describe returns a line for each of the first refusals among hosts.
func Describe(hosts []event.Host) (lines []string) {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(host event.Host) bool { return host.Allowed })
	for _, host := range hosts[:min(len(hosts), shown)] {
		name := host.Name
		if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
			name = strconv.QuoteToASCII(name)
		}
		if host.Port != 0 {
			name = net.JoinHostPort(name, strconv.Itoa(host.Port))
		}
		line := fmt.Sprintf("%s was refused %s: %s", host.From, name, host.Reason)
		if host.Suggestion != "" {
			line += fmt.Sprintf("; add %q to constraints.allowed_hosts", host.Suggestion)
		}
		lines = append(lines, line)
	}
	if len(hosts) > shown {
		lines = append(lines, fmt.Sprintf("%d more hosts were refused", len(hosts)-shown))
	}
	return lines
}
