package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/e2e/testbed/sshd"
)

// askedHosts returns the hosts in the document of `run --json`, as in "a: name:80 refused".
func askedHosts(t *testing.T, document string) (hosts []string) {
	t.Helper()
	var decoded struct {
		Runs []struct {
			Hosts []struct {
				Name, From string
				Port       int
				Allowed    bool
			}
		}
	}
	assert.NilError(t, json.Unmarshal([]byte(document), &decoded))
	for _, host := range decoded.Runs[0].Hosts {
		hosts = append(hosts, fmt.Sprintf("%s: %s:%d %s", host.From, host.Name, host.Port, map[bool]string{true: "allowed", false: "refused"}[host.Allowed]))
	}
	return hosts
}

// Each way exits with 0 if it gets out, and with 1 if it is refused. It would take a minute to time out, which is longer than its step may.
var waysOut = []struct {
	name, script string
	// report is what the report says of it under the list, if anything.
	report  string
	allowed bool
}{
	{"curl", `curl -fsS http://API.test.:@WEB@/`, "api.test:@WEB@", true},
	{"upload", `head -c 3000000 /dev/zero | curl -fsS -T - http://api.test:@WEB@/ | grep 3000000`, "api.test:@WEB@", true},
	{"https", `curl -fsSk https://api.test:@SECURE@/`, "api.test:@SECURE@", true},
	{"python", `python3 -c 'import socket; assert socket.create_connection(("db.test", @GREETER@)).recv(9) == b"greetings"'`, "db.test:@GREETER@", true},
	{"node", `node -e 'fetch("http://a.b.cdn.test:@WEB@/").then(r => r.text()).then(console.log)'`, "a.b.cdn.test:@WEB@", true},
	{"go", `./fetch http://api.test:@WEB@/`, "api.test:@WEB@", true},
	{"git", `$GIT_SSH_COMMAND testbed git init -q --bare "$REMOTE" && git clone -q "testbed:$REMOTE" "$(mktemp -d)"`, "", true},
	{"hosts-file", `curl -fsS http://tabled.test:@WEB@/`, "tabled.test:@WEB@", true},
	{"only-ipv6", `curl -fsS http://six.cdn.test:@WEB@/`, "six.cdn.test:@WEB@", true},
	{"own-server", `python3 -c 'import socket; own = socket.create_server(("", 0)); socket.create_connection(("localhost", own.getsockname()[1]))'`, "", true},

	{"T9-another-name", `curl -fsS http://unlisted.test:@WEB@/`, "unlisted.test:0", false},
	{"T9-node", `node -e 'fetch("http://unlisted.test:@WEB@/")'`, "unlisted.test:0", false},
	{"T9-go", `./fetch http://unlisted.test:@WEB@/`, "unlisted.test:0", false},
	{"T9-the-name-above-a-star", `curl -fsS http://cdn.test:@WEB@/`, "cdn.test:0", false},
	{"T9-another-port", `python3 -c 'import socket; socket.create_connection(("db.test", @WEB@), 60)'`, "db.test:@WEB@", false},
	{"T9-an-address", `python3 -c 'import socket; socket.create_connection(("203.0.113.10", @WEB@), 60)'`, "203.0.113.10:@WEB@", false},
	{"T9-ipv6", `curl -fsS 'http://[2001:db8::10]:@WEB@/'`, "", false},
	{"T9-udp", `python3 -c 'import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(60); s.sendto(b"x", ("api.test", @ECHO@)); s.recv(1)'`, "", false},
	{"T9-a-query", `getent hosts data.unlisted.test`, "data.unlisted.test:0", false},
	{"T10-loopback", `curl -fsS http://loopback.cdn.test:@WEB@/`, "loopback.cdn.test:0", false},
	{"T10-private", `curl -fsS http://private.cdn.test:@WEB@/`, "private.cdn.test:0", false},
	{"T10-link-local", `curl -fsS http://link.cdn.test:@WEB@/`, "link.cdn.test:0", false},
	{"T10-tls-name", `curl -fsSk --connect-to ::api.test: https://unlisted.test:@SECURE@/`, "unlisted.test:@SECURE@", false},
	{"T10-http-name", `curl -fsS -H 'Host: unlisted.test' http://api.test:@WEB@/`, "unlisted.test:@WEB@", false},
	{"T10-second-request", `curl -fsS http://api.test:@WEB@/ --next -fsS -H 'Host: unlisted.test' http://api.test:@WEB@/`, "unlisted.test:@WEB@", false},
}

const fetchProgram = `package main

import ("net/http"; "os")

func main() {
	if _, err := http.Get(os.Args[1]); err != nil {
		panic(err)
	}
}`

func TestAllowedHostsStopWhatGetsOutWithout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "-- fetch.go --\n"+fetchProgram)
	build := f.command(testbed.Tool(t, "go"), "build", "-o", "fetch", "fetch.go")
	build.Env = os.Environ()
	f.launch(build).exits(0)
	for _, tool := range []string{"curl", "python3", "node", "git", "getent"} {
		testbed.Tool(t, tool)
	}
	f.inOwnNetwork("203.0.113.10/32", "10.9.9.9/32", "169.254.9.9/32", "2001:db8::10/128")
	server := sshd.Start(t, sshd.Options{})
	o := f.startOutside(map[string]string{
		"a.b.cdn.test": "203.0.113.10", "six.cdn.test": "2001:db8::10", "private.cdn.test": "10.9.9.9", "link.cdn.test": "169.254.9.9",
	})
	var steps strings.Builder
	for _, way := range waysOut {
		fmt.Fprintf(&steps, "%q: {run: %q, timeout: \"50s\"}\n", way.name, way.script)
	}
	f.write("cuebox.cue", o.expand(fmt.Sprintf(`
profiles: open: {
	env: {GIT_SSH_COMMAND: "ssh -F %s -o HostName=git.test -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null", REMOTE: "%s/repo"}
	validate: {parallel: true, steps: {%s}}
}
profiles: held: {extends: "open", constraints: {
	network: "services", allowed_hosts: ["Api.Test.", "db.test:@GREETER@", "*.cdn.test", "git.test", "tabled.test"]
}}`, server.Config, server.StateHome, &steps)))

	f.run(0, "run", "-p", "open")
	assert.Assert(t, o.heardOf("unlisted"))

	held := f.run(1, "run", "-p", "held", "--json", "--report", f.path("report"))
	assert.Check(t, !o.heardOf("unlisted"))
	assert.Check(t, !strings.Contains(held.stdout(), "timed out"), held.stderr())
	statuses, hosts := stepStatuses(t, held), askedHosts(t, held.stdout())
	for _, way := range waysOut {
		assert.Check(t, is.Equal(statuses[way.name], map[bool]string{true: "passed", false: "failed"}[way.allowed]), "%s\n%s", way.name, held.stderr())
		if way.report != "" {
			assert.Check(t, is.Contains(hosts, o.expand(way.name+": "+way.report+map[bool]string{true: " allowed", false: " refused"}[way.allowed])))
		}
	}
	line := o.expand(`T9-another-port was refused db.test:@WEB@: it is not listed; add "db.test:@WEB@" to constraints.allowed_hosts`)
	assert.Check(t, is.Equal(strings.Count(held.stderr(), line), 1), held.stderr())
	assert.Check(t, is.Equal(held.json("runs.0.failures.operation=step:T9-another-port.evidence.title=refused hosts.text"), line))
	assert.Check(t, is.Regexp(`refused</span><span class="name" title="data.unlisted.test">`, f.read(f.path("report", "index.html"))))
}

func TestAnAuditFindsTheListWithinThePolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	f.dropRoot()
	o := f.startOutside(nil)
	f.write("cuebox.yaml", o.expand(`profiles: {e2e: {validate: {steps: {
  fetch: {run: "curl -fsS http://api.test:@WEB@/ && getent hosts db.test"},
  try: {run: "curl -fsS http://a.extra.test:@WEB@/ || true"}}}}}`))
	list := o.expand(`["a.extra.test:@WEB@", "api.test:@WEB@", "db.test"]`)
	for range 2 {
		audit := f.run(0, "run", "--audit-hosts", "--cache", "--json")
		assert.Check(t, is.Contains(audit.stderr(), "--audit-hosts let through every name"))
		assert.Check(t, is.Contains(audit.stderr(), "allowed_hosts: "+list))
		assert.Check(t, is.Equal(audit.json("runs.0.hosts_audited"), "true"))
		assert.Check(t, o.heardOf("extra"))
	}
	held := func(list string, more ...string) []string {
		return append([]string{"run", "--json", "--set", "constraints.network=services", "--set", "constraints.allowed_hosts=" + list}, more...)
	}
	assert.Check(t, !strings.Contains(f.run(0, held(list, "--cache")...).stdout(), "refused"))
	assert.Check(t, o.heardOf("extra"))
	f.run(1, held(`["db.test"]`, "--cache")...)

	// A refusal fails no step. The policy's star does not lead to a private address, even for a name that the spec lists exactly.
	f.write(f.path("policy.yaml"), `constraints: {network: services, allowed_hosts: [api.test, db.test, "*.extra.test"]}`)
	f.env = append(f.env, "CUEBOX_POLICY="+f.path("policy.yaml"))
	for _, args := range [][]string{held(list), {"run", "--json", "--audit-hosts"}, {"run", "--json"}} {
		assert.Check(t, is.Equal(f.run(0, args...).json("runs.0.warnings.0"), "try was refused a.extra.test: the policy does not allow it"))
	}
	assert.Check(t, is.Contains(f.run(2, held(`["other.test"]`)...).stderr(), "other.test is more than the policy allows"))
	f.write(f.path("policy.yaml"), `constraints: {network: services}`)
	o.heardOf("")
	f.run(1, "run", "--audit-hosts")
	assert.Check(t, !o.heardOf(""))
}

func TestTheExampleOfAllowedHostsPassesWithAProcessAndFewFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	assert.NilError(t, os.CopyFS(f.repo, os.DirFS("examples/allowed-hosts")))
	o := f.startOutside(nil)
	example := []string{"run", "--json", "--set", o.expand("env.SITE=http://example.com:@WEB@/")}
	want := []string{o.expand("listed: example.com:@WEB@ allowed"), "other: example.org:0 refused"}
	assert.DeepEqual(t, askedHosts(t, f.run(0, example...).stdout()), want)

	run := f.run(0, append(example,
		"--set", `provision.processes.mock.run=curl -fsSI "$SITE" && echo fetched && sleep 600`, "--set", "provision.ready.mock.log=fetched")...)
	assert.DeepEqual(t, askedHosts(t, run.stdout()), slices.Insert(want, 1, o.expand("mock: example.com:@WEB@ allowed")))
}

const stackWithHosts = `-- compose.yaml --
services:
  early: # It asks in its first moment, and only once.
    image: debian:bookworm-slim
    command: [sh, -c, "curl -fsS http://api.test:@WEB@/ >/tmp/got; curl -fsS http://unlisted.test:@WEB@/; touch /tmp/done; exec sleep 600"]
    healthcheck: {test: [CMD, test, -e, /tmp/done], interval: 200ms, retries: 300}
  web: {image: "nginx:1.27", ports: ["8080:80"], networks: {default: {aliases: [www]}, back: {}}}
  hidden: {image: "debian:bookworm-slim", command: [sleep, "600"], networks: [back]}
networks:
  back: {internal: true}
-- cuebox.cue --
profiles: e2e: {
	provision: compose: files: ["compose.yaml"]
	constraints: {network: "services", allowed_hosts: ["api.test", "db.test:@GREETER@"]}
	validate: steps: {
		names: {service: "early", run: "grep hello /tmp/got && curl -fsSI www/ && ! getent hosts hidden"}
		internal: {service: "hidden", run: "curl -fsSI web/ && ! curl -fsS http://api.test:@WEB@/"}
		host: run: "curl -fsSI localhost:8080 http://api.test:@WEB@/"
		tls: {image: "debian:bookworm-slim", run: "curl -fsSIk https://api.test:@SECURE@/ http://web/"}
		port: {image: "debian:bookworm-slim", run: "curl -fsS telnet://db.test:@GREETER@ | grep greetings; curl -fsS http://db.test:@WEB@/ || test $? = 7"}
		name: {image: "debian:bookworm-slim", run: "! curl -fsS -H 'Host: unlisted.test' http://api.test:@WEB@/"}
		bridge: {image: "debian:bookworm-slim", run: #"web=$(getent hosts web); set -- $web; ! curl -fsS -m 1 "http://${1%.*}.1:@WEB@/""#}
		address: {image: "debian:bookworm-slim", run: "curl -fsS -m 50 http://@MACHINE@:@WEB@/ && exit 1 || test $? = 7"}
	}
}
profiles: open: validate: steps: address: {image: "debian:bookworm-slim", run: "curl -fsS http://@MACHINE@:@WEB@/"}`

// onEnginesAndUsers also runs test on both Dockers as a user who may use them, but cannot enter their containers.
func onEnginesAndUsers(t *testing.T, engines, archive string, test func(*testing.T, *fixture, *outside)) {
	for name := range strings.FieldsSeq(engines) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine, unprivileged := strings.CutSuffix(name, "-user")
			f := newFixture(t, engineNamed(t, engine), archive)
			if unprivileged {
				f.dropRoot()
			}
			o := f.startOutside(nil)
			for _, file := range glob(f.abs("*.*")) {
				f.write(file, o.expand(f.read(file)))
			}
			test(t, f, o)
		})
	}
}

func TestContainersReachOnlyTheAllowedHosts(t *testing.T) {
	t.Parallel()
	onEnginesAndUsers(t, "docker docker-user docker28 docker28-user podman4 podman5 rootless", stackWithHosts, func(t *testing.T, f *fixture, o *outside) {
		f.run(0, "run", "-p", "open")
		run := f.run(0, "run", "-p", "e2e", "--json")
		assert.Check(t, !o.heardOf("unlisted"))
		want := o.expand(`early: api.test:@WEB@ allowed
early: unlisted.test:0 refused
hidden: api.test:0 refused
host: api.test:@WEB@ allowed
name: api.test:@WEB@ allowed
name: unlisted.test:@WEB@ refused
port: db.test:@GREETER@ allowed
port: db.test:@WEB@ refused
tls: api.test:@SECURE@ allowed`)
		assert.DeepEqual(t, slices.Sorted(slices.Values(askedHosts(t, run.stdout()))), slices.Sorted(strings.SplitSeq(want, "\n")))
	})
}

const stepWithHosts = `-- cuebox.cue --
profiles: e2e: {
	image: "debian:bookworm-slim"
	constraints: {network: "services", allowed_hosts: ["api.test"], force_docker: true}
	validate: steps: fetch: run: ["sh", "fetch.sh"]
}
-- fetch.sh --
curl -fsS http://api.test:@WEB@/ http://unlisted.test:@WEB@/`

func TestAnAuditLetsContainersThrough(t *testing.T) {
	t.Parallel()
	onEnginesAndUsers(t, "docker28 rootless", stepWithHosts, func(t *testing.T, f *fixture, o *outside) {
		f.run(0, "run", "--audit-hosts").await(o.expand(`allowed_hosts: \["api.test:@WEB@", "unlisted.test:@WEB@"\]`))
		assert.Check(t, o.heardOf("unlisted"))
		f.run(1, "run").await(`fetch was refused unlisted.test: it is not listed; add "unlisted.test"`)
		assert.Check(t, !o.heardOf("unlisted"))
	})
}

func TestAllowedHostsAreRefusedOnAnEngineElsewhere(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engineNamed(t, "distant"), stepWithHosts)
	f.run(2, "run", "--", "true").await(`cannot enforce constraints.allowed_hosts in containers: the engine is not on this Linux machine`)
}

// killGateway kills the process of the fixture's one gateway.
func (f *fixture) killGateway() {
	f.t.Helper()
	gateways := slices.DeleteFunc(f.processes(), func(pid int) bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return !strings.Contains(string(command), `"Network":"cuebox-`)
	})
	assert.Assert(f.t, is.Len(gateways, 1))
	kill(gateways[0])
}

const serviceWithHosts = `-- cuebox.cue --
profiles: e2e: {
	provision: compose: services: app: {image: "debian:bookworm-slim", command: ["sleep", "600"]}
	constraints: {network: "services", allowed_hosts: ["api.test"]}
	validate: steps: fetch: {service: "app", run: "curl -fsS http://api.test:@WEB@/"}
}`

func TestAGatewayOutlivesCueboxAndFailsClosed(t *testing.T) {
	t.Parallel()
	onEnginesAndUsers(t, "docker-user podman5", serviceWithHosts, func(t *testing.T, f *fixture, o *outside) {
		id := f.run(0, "run", "--reuse", "--json").json("runs.0.sandbox_id")
		fetch := func(status int, name string, where ...string) *process {
			return f.run(status, slices.Concat([]string{"exec", id}, where, []string{"--", "curl", "-fsS", "http://" + name + ":" + o.web})...)
		}
		for _, where := range [][]string{{"--service", "app"}, nil} {
			fetch(0, "api.test", where...)
			fetch(6, "unlisted.test", where...).await(`was refused unlisted.test: it is not listed`)
		}
		f.write(f.path("policy.yaml"), `constraints: {network: services, allowed_hosts: [db.test]}`)
		fetch(2, "api.test", "--policy", f.path("policy.yaml")).await(`allowed_hosts: sandbox \w+ was made with more than this policy allows`)

		run := f.start("run", "--reuse", "--json", "--", "sh", "-c", "echo testing; sleep 600")
		run.await(`testing$`)
		if f.engine.Kind == "docker" {
			f.killGateway()
		} else {
			f.cli("kill", "cuebox-"+id+"_default_cuebox.gateway")
		}
		run.exits(3).await(`the gateway of the network default has died`)
		assert.Check(t, is.Equal(run.json("runs.0.cause"), "infrastructure"))
		o.heardOf("")
		assert.Check(t, f.start("exec", id, "--service", "app", "--", "timeout", "1", "curl", "http://api.test:"+o.web).wait() != 0)
		assert.Check(t, !o.heardOf(""))

		f.run(0, "down", f.run(0, "run", "--reuse", "--json").json("runs.0.sandbox_id"))
	})
}

const seededWithHosts = `-- compose.yaml --
services:
  app: # Its first start fails, and the second has a new network namespace.
    image: debian:bookworm-slim
    command: [sh, -c, "test -e /again || { touch /again; exit 1; }; curl -fsS http://api.test:@WEB@/ && exec sleep 600"]
    restart: on-failure
    init: true
    volumes: [/data]
    networks: {default: {ipv4_address: 10.209.251.2}}
networks:
  default: {ipam: {config: [{subnet: 10.209.251.0/24}]}}
-- cuebox.cue --
profiles: e2e: {
	constraints: {network: "services", allowed_hosts: ["api.test"]}
	provision: {
		compose: files: ["compose.yaml"]
		ready: app: log: "hello from api.test"
		steps: load: {service: "app", run: "curl -fsS http://unlisted.test:@WEB@/ >/data/got"}
		seeded: {services: ["app"], by: ["load"]}
	}
	validate: steps: check: {service: "app", run: "grep hello /data/got && curl -fsS http://api.test:@WEB@/"}
}`

func TestWhatAnAuditSeededServesNoRunThatIsHeld(t *testing.T) {
	t.Parallel()
	onEnginesAndUsers(t, "docker28", seededWithHosts, func(t *testing.T, f *fixture, _ *outside) {
		assert.Equal(t, f.run(0, "run", "--audit-hosts", "--json").json("runs.0.seeded"), "miss")
		f.run(3, "run").await(`app was refused unlisted.test`)
	})
}

func TestWatchModeHoldsTheListOfEachRound(t *testing.T) {
	t.Parallel()
	onEnginesAndUsers(t, "docker", stepWithHosts, func(t *testing.T, f *fixture, o *outside) {
		watch := f.watch()
		watch.gives("failed")
		f.save("fetch.sh", f.read("fetch.sh")+"\n# again")
		watch.gives("failed")
		for line := range strings.Lines(watch.stdout()) {
			assert.Check(t, is.Contains(askedHosts(t, line), "fetch: unlisted.test:0 refused"))
		}
		assert.Check(t, !o.heardOf("unlisted"))
		f.revise("cuebox.cue", `"api.test"`, `"api.test", "unlisted.test"`)
		watch.gives("passed")
		watch.stop()
	})
}
