package kubernetes

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// peerPatience is how long a service waits for the addresses of pods that it does not depend on.
// An engine starts those within moments of each other, and many projects rely on that.
const peerPatience = 10 * time.Second

const localHosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"

// identityOf lacks the mounts.
func identityOf(c runners.Container, sandbox, podName string) identity {
	n := c.Networking
	id := identity{Name: c.Name, Title: titleOf(c, sandbox), Names: map[string][]string{}, OwnNames: []string{cmp.Or(n.Hostname, podName)}}
	if n.Domainname != "" {
		id.OwnNames = []string{id.OwnNames[0] + "." + n.Domainname, id.OwnNames[0]}
	}
	for _, attachment := range n.Networks {
		id.Names[attachment.Network] = slices.Concat(attachment.Aliases, []string{c.Name}, id.OwnNames)
	}
	for _, entry := range n.ExtraHosts {
		name, address, _ := strings.Cut(entry, ":")
		id.Hosts = append(id.Hosts, strings.Trim(address, "[]")+"\t"+name)
	}
	return id
}

func titleOf(c runners.Container, sandbox string) string {
	return cmp.Or(c.Labels["com.docker.compose.service"], strings.TrimLeft(strings.TrimPrefix(c.Name, runners.ProjectName(sandbox)), "-_"))
}

// hostsOf returns a pod's /etc/hosts. The caller holds the lock of pods.
func (ps *pods) hostsOf(p *pod) string {
	lines := append(slices.Clone(p.Hosts), p.ip+"\t"+strings.Join(p.OwnNames, " "))
	for _, peer := range ps.services() {
		var names []string
		for network := range p.Names {
			names = append(names, peer.Names[network]...)
		}
		slices.Sort(names)
		// One name to a line, as some resolvers read only so many.
		for _, name := range slices.Compact(names) {
			overridden := slices.ContainsFunc(p.Hosts, func(line string) bool { return strings.HasSuffix(line, "\t"+name) })
			if address := peer.ip; address != "" && !overridden {
				lines = append(lines, address+"\t"+name)
			}
		}
	}
	return localHosts + strings.Join(lines, "\n") + "\n"
}

// shareHosts makes a pod that is about to start and the others know each other's names.
func (ps *pods) shareHosts(ctx context.Context, starting *pod) error {
	patient, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	_ = ps.await(patient, func() bool { // a later one gets its entries when it starts
		return !slices.ContainsFunc(ps.services(), func(peer *pod) bool { return peer.ip == "" })
	})
	peers, err := ps.running(ctx)
	if err != nil {
		return err
	}
	var (
		telling sync.WaitGroup
		errs    = make([]error, len(peers))
	)
	for i, peer := range peers {
		telling.Go(func() {
			// Whoever waits for a peer that is lost tells of that.
			if err := peer.updateHosts(ctx); peer == starting || peer.alive.Err() == nil {
				errs[i] = err
			}
		})
	}
	telling.Wait()
	return cmp.Or(errs...)
}

func (p *pod) updateHosts(ctx context.Context) error {
	p.naming.Lock()
	defer p.naming.Unlock()
	p.pods.mu.Lock()
	text := p.pods.hostsOf(p)
	p.pods.mu.Unlock()
	if text == p.hosts {
		return nil
	}
	_, err := p.shell.tell(ctx, "set_hosts "+posix.Quote(text))
	if err == nil {
		p.hosts = text
	}
	return err
}
