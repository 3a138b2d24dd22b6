package daemon

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

var errDead = errors.New("the host does not answer")

// slowHosts opens any host after a second, but for "dead", which fails after a minute.
type slowHosts struct{ opened, closed atomic.Int32 }

type countedHost struct {
	runners.Host
	closed *atomic.Int32
}

func (countedHost) Info() runners.HostInfo { return runners.HostInfo{} }

func (h countedHost) Close() error {
	h.closed.Add(1)
	return nil
}

func (s *slowHosts) open(ctx context.Context, at runners.Locator) (runners.Host, error) {
	s.opened.Add(1)
	if at.Host == "dead" {
		return nil, errors.Join(errDead, sleep(ctx, time.Minute))
	}
	if err := sleep(ctx, time.Second); err != nil {
		return nil, err
	}
	return countedHost{closed: &s.closed}, nil
}

func probe(ctx context.Context, runner runners.Runner, host string) error {
	_, err := runner.Probe(ctx, runners.Connection{Locator: runners.Locator{Host: host}})
	return err
}

func withSlowHosts(t *testing.T, test func(*testing.T, *slowHosts, runners.Runner, *sync.WaitGroup)) {
	synctest.Test(t, func(t *testing.T) {
		var hosts slowHosts
		var others sync.WaitGroup
		defer others.Wait()
		test(t, &hosts, New(Config{Hosts: NewHosts(hosts.open)}), &others)
	})
}

func TestASlowHostDoesNotStallAnother(t *testing.T) {
	withSlowHosts(t, func(t *testing.T, _ *slowHosts, runner runners.Runner, others *sync.WaitGroup) {
		others.Go(func() { assert.Check(t, is.ErrorIs(probe(t.Context(), runner, "dead"), errDead)) })
		synctest.Wait()
		began := time.Now()
		assert.NilError(t, probe(t.Context(), runner, "well"))
		assert.Equal(t, time.Since(began), time.Second)
	})
}

func TestThoseWhoWaitShareAFailureThatIsNotRemembered(t *testing.T) {
	withSlowHosts(t, func(t *testing.T, hosts *slowHosts, runner runners.Runner, others *sync.WaitGroup) {
		began := time.Now()
		for range 5 {
			others.Go(func() { assert.Check(t, is.ErrorIs(probe(t.Context(), runner, "dead"), errDead)) })
		}
		others.Wait()
		assert.Equal(t, time.Since(began), time.Minute)
		assert.Equal(t, hosts.opened.Load(), int32(1))
		assert.ErrorIs(t, probe(t.Context(), runner, "dead"), errDead)
		assert.Equal(t, hosts.opened.Load(), int32(2))
	})
}

func TestOneWhoWaitsCanGiveUp(t *testing.T) {
	withSlowHosts(t, func(t *testing.T, _ *slowHosts, runner runners.Runner, others *sync.WaitGroup) {
		others.Go(func() { assert.Check(t, is.ErrorIs(probe(t.Context(), runner, "dead"), errDead)) })
		synctest.Wait()
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, probe(ctx, runner, "dead"), context.DeadlineExceeded)
		assert.Equal(t, time.Since(began), time.Second)
	})
}

func TestTheFirstGivingUpDoesNotFailTheRest(t *testing.T) {
	withSlowHosts(t, func(t *testing.T, _ *slowHosts, runner runners.Runner, others *sync.WaitGroup) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		others.Go(func() { assert.Check(t, is.ErrorIs(probe(ctx, runner, "well"), context.DeadlineExceeded)) })
		synctest.Wait()
		assert.NilError(t, probe(t.Context(), runner, "well"))
	})
}

func TestAPassiveFailureDoesNotFailOneWhoMayStartTheEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var engines pool[runners.Host]
		go func() {
			_, _ = engines.get(t.Context(), runners.Locator{}, true, func() (runners.Host, error) {
				return nil, errors.Join(errDead, sleep(t.Context(), time.Second))
			})
		}()
		synctest.Wait()
		_, err := engines.get(t.Context(), runners.Locator{}, false, func() (runners.Host, error) { return countedHost{}, nil })
		assert.NilError(t, err)
	})
}

func TestRunnersShareAHostUntilTheLastCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hosts slowHosts
		shared := NewHosts(hosts.open)
		first, second := New(Config{Hosts: shared}), New(Config{Hosts: shared})
		assert.NilError(t, errors.Join(probe(t.Context(), first, "well"), probe(t.Context(), second, "well"), first.Close()))
		assert.Check(t, hosts.opened.Load() == 1 && hosts.closed.Load() == 0)
		assert.NilError(t, second.Close())
		assert.Equal(t, hosts.closed.Load(), int32(1))
	})
}

func TestRemovalCommandsLeadToWhereTheSandboxLives(t *testing.T) {
	const (
		docker = "unix:///run/docker.sock"
		podman = "unix:///run/podman/podman.sock"
		filter = " ps -aq --filter label=cuebox.sandbox=abc)"
	)
	remove := func(client string) string { return client + " rm -f -v $(" + client + filter }
	inDistro := runners.Traits{Name: "wsl2", OffHost: true}
	for name, c := range map[string]struct {
		traits runners.Traits
		at     runners.Locator
		first  string
	}{
		"docker":      {runners.Traits{Name: "docker"}, runners.Locator{Endpoint: docker}, remove("docker -H " + docker)},
		"podman":      {runners.Traits{Name: "podman"}, runners.Locator{Endpoint: podman}, remove("podman --url " + podman)},
		"own service": {runners.Traits{Name: "podman"}, runners.Locator{Endpoint: "unix:///state/podman/api.sock"}, remove("podman")},
		"odd path":    {runners.Traits{Name: "docker"}, runners.Locator{Endpoint: "unix:///a b/$x"}, remove("docker -H 'unix:///a b/$x'")},
		"ssh": {
			runners.Traits{Name: "docker"}, runners.Locator{Host: "me@box", Endpoint: docker},
			"ssh me@box '" + remove("docker -H "+docker) + "'",
		},
		"distro with docker": {
			inDistro, runners.Locator{Distro: "My Linux", User: "me", Endpoint: docker},
			"wsl -d 'My Linux' -u me -e sh -c '" + remove("docker -H "+docker) + "'",
		},
		"default distro with podman": {inDistro, runners.Locator{Endpoint: podman}, "wsl -e sh -c '" + remove("podman --url "+podman) + "'"},
	} {
		commands := New(Config{Traits: c.traits, Hosts: NewHosts(nil)}).RemovalCommands(c.at, "abc")
		assert.Assert(t, is.Len(commands, 3), name)
		assert.Check(t, is.Equal(commands[0], c.first), name)
		assert.Check(t, is.Contains(commands[1], " network rm $("), name)
		assert.Check(t, is.Contains(commands[2], " volume rm $("), name)
	}
	local := New(Config{Traits: runners.Traits{Name: "local"}, Hosts: NewHosts(nil)})
	assert.Check(t, is.Len(local.RemovalCommands(runners.Locator{}, "abc"), 0))
}
