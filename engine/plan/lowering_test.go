package plan_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// stackOf makes a repository of a Compose file and further fields of the profile.
func stackOf(compose, fields string) string {
	return "-- compose.yaml --\n" + compose + "\n-- cuebox.cue --\nprofiles: e2e: {\nextends: \"compose-e2e\"\n" + fields + "\n}\n"
}

const project = plan.Project

func TestEdges(t *testing.T) {
	planned := planOf(t, fixture(t, "plans/stack.txtar"))
	for id, want := range map[string]string{
		"pull:postgres:16": " / ",
		"network:default":  " / ",
		"build:web":        "step:assets workspace / ",
		"create:migrate":   "build:web network:default step:assets / ",
		"create:web":       "build:web network:default step:assets workspace / ",
		"start:web":        "create:web ready:migrate / start:metrics",
		"step:seed":        "ready:db step:assets / ",
		"step:api":         "step:smoke / ",
		"step:browser":     " / step:api",
		"remove":           " / artifacts",
	} {
		op := operation(t, planned, id)
		assert.Check(t, cmp.Equal(strings.Join(op.Needs, " ")+" / "+strings.Join(op.After, " "), want), id)
	}
}

func TestProbeEndpoints(t *testing.T) {
	const compose = `services:
  web: {image: a, ports: ["8080:80"], networks: {default: {aliases: [www]}}}
  side: {image: a, network_mode: "service:web"}
  bare: {image: a, network_mode: host}`
	web := project + "-web-1"
	for probe, want := range map[string]plan.Endpoint{
		`web: http: "http://web/"`:             {Container: web, Port: 80},
		`web: http: "https://www/"`:            {Container: web, Port: 443},
		`web: http: "http://127.0.0.1:8080/"`:  {Container: web, Port: 80},
		`web: tcp: "localhost:81"`:             {Container: web, Port: 81},
		`side: http: "http://side:9000/"`:      {Container: web, Port: 9000},
		`side: tcp: "side:9000"`:               {Container: project + "-side-1", Port: 9000},
		`bare: http: "http://bare:7000/"`:      {Port: 7000},
		`check: tcp: "localhost:8080"`:         {Container: web, Port: 80},
		`check: tcp: "localhost:3000"`:         {Process: "ui"},
		`check: http: "http://localhost:123/"`: {Port: 123},
		`ui: http: "http://localhost/"`:        {Process: "ui"},
	} {
		planned := planOf(t, stackOf(compose, `provision: {compose: ports: "ephemeral", processes: ui: {run: "x", port: 3000}, ready: `+probe+`}`))
		name, _, _ := strings.Cut(probe, ":")
		assert.Check(t, cmp.Equal(*operation(t, planned, "ready:"+name).Ready.Probe.Endpoint, want), probe)
	}
}

func TestAHealthCheckMayGoThroughAProxy(t *testing.T) {
	planned := planOf(t, `-- e2e/e2e.yml --
health_checks: [{name: api, url: "http://localhost:8080/api/health"}]
-- e2e/compose.yml --
services:
  api: {image: api, healthcheck: {test: [CMD, ping]}}
  cache: {image: cache, depends_on: {api: {condition: service_healthy}}}
  proxy: {image: proxy, ports: ["8080:80"], depends_on: [cache]}`)
	assert.Check(t, operation(t, planned, "ready:api").Ready.Probe == nil)
	check := operation(t, planned, "ready:api@proxy")
	assert.Equal(t, *check.Ready.Probe.Endpoint, plan.Endpoint{Container: project + "-proxy-1", Port: 80})
	assert.DeepEqual(t, check.Needs, []string{"ready:api", "ready:cache", "ready:proxy", "start:proxy"})
}

func TestOneOffsDoNotStandInForTheirService(t *testing.T) {
	planned := planOf(t, stackOf(`services:
  app: {image: a, container_name: app, ports: ["80:80"], restart: always, entrypoint: [serve], working_dir: /srv}
  client: {image: a, depends_on: [app]}`,
		`validate: steps: {
			own: {service: "app", fresh: true}
			given: {service: "app", fresh: true, run: ["test"], dir: "tests"}
			image: {image: "b", run: ["test"], dir: "${CUEBOX_WORKSPACE}/tests"}
		}`))
	container := func(step string) runners.Container {
		c := operation(t, planned, "step:"+step).Step.OneOff.Container
		assert.Equal(t, c.Labels[plan.Label], plan.SandboxID)
		c.Labels = nil
		return c
	}
	networking := runners.Networking{Networks: []runners.Attachment{{Network: project + "_default"}}}
	assert.DeepEqual(t, container("own"), runners.Container{
		Name: project + "_step_own", Image: "a", Entrypoint: []string{"serve"}, Dir: "/srv", Networking: networking,
	})
	assert.DeepEqual(t, container("given"), runners.Container{
		Name: project + "_step_given", Image: "a", Entrypoint: []string{"test"}, Command: []string{}, Dir: "/srv/tests", Networking: networking,
	})
	assert.DeepEqual(t, container("image"), runners.Container{
		Name: project + "_step_image", Image: "b", Entrypoint: []string{"test"}, Command: []string{}, Dir: "/workspace/tests", Networking: networking,
		Mounts: []runners.Mount{{Type: runners.MountBind, Source: plan.WorkspaceDir, Target: "/workspace", Relabel: true}},
	})
	operation(t, planned, "start:app") // client depends on it
}

func TestOnlyTheSandboxsCopyIsRelabelledUnasked(t *testing.T) {
	const compose = `services: {app: {image: a, volumes: [".:/a", "../near:/b:z", "/opt/far:/c:Z", {type: bind, source: "${CUEBOX_WORKSPACE}/d", target: /d}, "/opt/e:/e", "./f:/f:z"]}}`
	for strategy, relabel := range map[string]bool{"copy_on_write": true, "none": false} {
		mounts := operation(t, planOf(t, stackOf(compose, `workspace: strategy: "`+strategy+`"`)), "create:app").Create.Container.Mounts
		assert.DeepEqual(t, mounts, []runners.Mount{
			{Type: runners.MountBind, Source: plan.WorkspaceDir, Target: "/a", CreateSource: true, Relabel: relabel},
			{Type: runners.MountBind, Source: plan.SourceDir + "/../near", Target: "/b", CreateSource: true, Relabel: true},
			{Type: runners.MountBind, Source: "/opt/far", Target: "/c", CreateSource: true, Relabel: true},
			{Type: runners.MountBind, Source: plan.WorkspaceDir + "/d", Target: "/d", Relabel: relabel},
			{Type: runners.MountBind, Source: "/opt/e", Target: "/e", CreateSource: true},
			{Type: runners.MountBind, Source: plan.WorkspaceDir + "/f", Target: "/f", CreateSource: true, Relabel: true},
		})
	}
}

func TestNeitherALabelNorACacheGetsAroundTheAllowedPaths(t *testing.T) {
	const compose = `services: {app: {
  volumes: ["/opt/far:/far:ro,z"],
  build: {cache_from: [example/cache, "type=local,src=/opt/cache"], cache_to: [example/cache, "type=local,dest=/opt/cache"]}}}`
	planned := planOf(t, stackOf(compose, `constraints: allowed_read_paths: ["/opt/far"]`))
	assert.Check(t, !operation(t, planned, "create:app").Create.Container.Mounts[0].Relabel)
	build := operation(t, planned, "build:app").Build
	assert.DeepEqual(t, slices.Concat(build.CacheFrom, build.CacheTo), []string{"example/cache"})
}

func TestOnlyARelativePathMovesWithTheCheckout(t *testing.T) {
	near := filepath.ToSlash(filepath.Join(filepath.Dir(t.TempDir()), "near"))
	repository := stackOf(`include: [sub/compose.yaml]
services: {app: {image: a, volumes: ["${NEAR}/fixed:/a", "../moving:/b"], secrets: [fixed, moving]}}
secrets: {fixed: {file: "${NEAR}/key"}, moving: {file: ../key}}`, "") +
		"-- sub/compose.yaml --\nservices: {sub: {build: ../../lib, volumes: [\"${NEAR}/sub:/a\"]}}\n"
	planned := planOf(t, repository, "NEAR="+near)
	var sources []string
	for _, id := range []string{"create:app", "create:sub"} {
		for _, mount := range operation(t, planned, id).Create.Container.Mounts {
			sources = append(sources, mount.Source)
		}
	}
	assert.DeepEqual(t, sources, []string{near + "/fixed", plan.SourceDir + "/../moving", near + "/key", plan.SourceDir + "/../key", near + "/sub"})
	assert.Equal(t, operation(t, planned, "build:sub").Build.Dockerfile, plan.SourceDir+"/../lib/Dockerfile")
}

func TestASecretsValueStaysOutOfThePlan(t *testing.T) {
	planned := planOf(t, stackOf(`services: {app: {image: a, secrets: [s], configs: [c]}}
secrets: {s: {environment: TOKEN}}
configs: {c: {environment: TOKEN}}`, ""), "TOKEN=hunter2")
	data, err := json.Marshal(planned)
	assert.NilError(t, err)
	assert.Assert(t, !strings.Contains(string(data), "hunter2"))
	assert.DeepEqual(t, planned.Secrets, []plan.Secret{{Name: "TOKEN", Env: "TOKEN", Private: true, Value: new("hunter2")}})
}

func TestASecretInsideAnotherVariableStaysOutOfThePlan(t *testing.T) {
	const compose = `services:
  app:
    build: {context: "https://${URL}", labels: {url: "${URL}"}}
    command: [run, "${URL}", "${CUEBOX_SANDBOX_ID}", "${COMPOSE_PROJECT_NAME}"]
    configs: [c]
    volumes: ["v:/v"]
    develop: {watch: [{path: ., target: /a, action: sync+exec, exec: {command: [reload, "${URL}"]}}]}
configs: {c: {content: "url=${URL}"}}
volumes: {v: {labels: {url: "${URL}"}, driver_opts: {o: "password=${URL}"}}}
networks: {default: {labels: {url: "${URL}"}}}`
	for _, secret := range []string{"hunter2", "xq", "cuebox", "SANDBOX"} {
		planned := planOf(t, stackOf(compose, `secrets: PW: env: "PW"`), "PW="+secret, "URL=me:"+secret+"@host")
		data, err := json.Marshal(planned)
		assert.NilError(t, err)
		assert.Check(t, !strings.Contains(string(data), secret+"@"), "%s", data)
		assert.DeepEqual(t, operation(t, planned, "create:app").Create.Container.Command, []string{"run", "me:${CUEBOX_SECRET_PW}@host", plan.SandboxID, project})
	}
}

func TestAShortSecretIsSoughtOnlyIfSomethingCarriesIt(t *testing.T) {
	for file, want := range map[string]string{"A=b": "test", "A=test": "${CUEBOX_SECRET_PW}"} {
		archive := stackOf(`services: {app: {image: a, command: [npm, test], env_file: app.env}}`, `secrets: PW: env: "PW"`) + "-- app.env --\n" + file
		assert.DeepEqual(t, operation(t, planOf(t, archive, "PW=test"), "create:app").Create.Container.Command, []string{"npm", want})
	}
}

func TestAwkwardNamesStayApart(t *testing.T) {
	planned := planOf(t, stackOf(`services:
  web: {build: ., scale: 2}
  Web: {build: .}
  web-2: {image: a, ports: ["80"]}
  web_2: {image: a, ports: ["80"]}`, ""))
	assert.Equal(t, operation(t, planned, "create:web#2").Create.Service, "web")
	assert.Equal(t, operation(t, planned, "create:web-2").Create.Service, "web-2")
	assert.Assert(t, cmp.Regexp(`-web-[0-9a-f]{6}:latest$`, operation(t, planned, "build:Web").Build.Tag))
	assert.Equal(t, len(planned.Addresses), 0)
	assert.Equal(t, planned.Warnings[0].Message, "CUEBOX_ADDR_WEB_2_80 is not set: it could mean web-2 or web_2")
}

func TestAContainerOfTheStackIsKnownByItsWrittenName(t *testing.T) {
	planned := planOf(t, stackOf(`services:
  vpn: {image: a, container_name: tunnel}
  app: {image: a, network_mode: "container:tunnel"}`, `provision: {compose: ports: "ephemeral", processes: mock: run: "x"}`))
	assert.DeepEqual(t, operation(t, planned, "create:app").Create.Container.Networking, runners.Networking{Mode: "container:" + project + "-vpn-1"})
	assert.DeepEqual(t, operation(t, planned, "start:app").Needs, []string{"create:app", "start:vpn"})
	assert.DeepEqual(t, operation(t, planned, "create:vpn").Create.Container.Networking.ExtraHosts, []string{"host.docker.internal:host-gateway", "mock:host-gateway"})
}

func TestComposeEnv(t *testing.T) {
	planned := planOf(t, stackOf(`services: {app: {image: a, profiles: [x]}}`, `provision: compose: profiles: ["x"]`)+"-- compose.override.yaml --\nservices: {app: {user: me}}\n-- .env --\n")
	assert.DeepEqual(t, planned.ComposeEnv, []string{
		"COMPOSE_PROJECT_NAME=" + project,
		"COMPOSE_FILE=${CUEBOX_WORKSPACE}/compose.yaml;${CUEBOX_WORKSPACE}/compose.override.yaml",
		"COMPOSE_PATH_SEPARATOR=;",
		"COMPOSE_ENV_FILES=${CUEBOX_WORKSPACE}/.env",
		"COMPOSE_PROFILES=x",
	})
	assert.DeepEqual(t, planOf(t, fixture(t, "plans/processes.txtar")).ComposeEnv, []string{"COMPOSE_PROJECT_NAME=" + project})
}

func TestValuesThatAreRefused(t *testing.T) {
	for compose, want := range map[string]string{
		`services: {a: {image: a, external_links: ["db:alias"]}}`:                                                "services.a.external_links",
		`services: {a: {image: a, network_mode: slirp4netns}}`:                                                   "services.a.network_mode",
		`services: {a: {image: a, profiles: [off]}}`:                                                             "no service is enabled",
		`services: {a: {image: a, expose: [http]}}`:                                                              `"http" is not a port`,
		`services: {a: {image: a, volumes: [{type: bind, source: ., target: /a, bind: {recursive: readonly}}]}}`: "recursive: readonly",
		`services: {a: {image: a, volumes: [{type: npipe, source: p, target: /a}]}}`:                             "not of type npipe",
		`{services: {a: {image: a}}, networks: {default: {enable_ipv4: false}}}`:                                 "networks.default.enable_ipv4",
		`{services: {a: {image: a}}, networks: {default: {ipam: {driver: dhcp}}}}`:                               "not from dhcp",
		`{services: {a: {image: a}}, networks: {default: {ipam: {config: [{subnet: ten}]}}}}`:                    `"ten" is not a subnet`,
	} {
		_, err := plan.New(load(t, stackOf(compose, "")), plan.Request{}, usual)
		assert.Check(t, cmp.ErrorContains(err, want))
	}
}

func TestAPrivateSecretMayComeFromAnEnvFile(t *testing.T) {
	const uses = "{services: {%[1]s: {image: a, secrets: [%[1]s]}}, secrets: {%[1]s: {environment: %[1]s}}%[2]s}\n"
	profile := load(t, stackOf(fmt.Sprintf(uses, "top", ", include: [sub/compose.yaml]"), "")+
		"-- .env --\ntop=one\n-- sub/.env --\nsub=two\n-- sub/compose.yaml --\n"+fmt.Sprintf(uses, "sub", ""))
	planned, err := plan.New(profile, plan.Request{}, usual)
	assert.NilError(t, err)
	var values []string
	for _, secret := range planned.Secrets {
		value := *secret.Value
		values = append(values, value)
	}
	assert.DeepEqual(t, values, []string{"two", "one"})
}

func TestAnOverrideGetsPastARefusedKey(t *testing.T) {
	repository := stackOf("services: {trainer: {image: a, gpus: all}}", "")
	_, err := plan.New(load(t, repository), plan.Request{}, usual)
	assert.ErrorContains(t, err, "services.trainer.gpus")
	operation(t, planOf(t, repository+"-- compose.override.yaml --\nservices:\n  trainer:\n    gpus: !reset null\n"), "start:trainer")
}

// Forty layers of two services make 2^40 chains of depends_on.
func TestLayersOfSharedDependencies(t *testing.T) {
	layers := func(bottom string) string {
		var compose strings.Builder
		fmt.Fprintf(&compose, "services:\n  a0: %s\n  b0: {image: a}\n", bottom)
		for i := 1; i <= 40; i++ {
			fmt.Fprintf(&compose, "  a%d: &l%[1]d {image: a, depends_on: [a%d, b%[2]d]}\n  b%[1]d: *l%[1]d\n", i, i-1)
		}
		return stackOf(compose.String(), "")
	}
	assert.DeepEqual(t, operation(t, planOf(t, layers("{image: a}")), "start:a40").Needs, []string{"create:a40", "start:a39", "start:b39"})
	_, err := plan.New(load(t, layers("{image: a, depends_on: [a1]}")), plan.Request{}, usual)
	assert.ErrorContains(t, err, "drop a depends_on")
}

func TestAnImageThatCannotExistIsAWarning(t *testing.T) {
	planned := planOf(t, stackOf(`services: {a: {image: "nginx:${TAG:-}"}, b: {image: "b:${CUEBOX_SANDBOX_ID}"}, c: {image: "host:5000/c"}}`, ""))
	assert.Equal(t, len(planned.Warnings), 1)
	assert.Equal(t, planned.Warnings[0].Message, `"nginx:" is not the name of an image`)
}

func TestPortsKeepTheirAddresses(t *testing.T) {
	at := func(address string, host, container int) runners.Port {
		return runners.Port{HostIP: address, Host: host, Container: container, Protocol: "tcp"}
	}
	const local = "127.0.0.1"
	plain := runners.Port{HostIP: local, Host: 8080, Container: 80, Protocol: "tcp", AlsoIPv6: true}
	for written, want := range map[string][]runners.Port{
		`"8080:80"`:                                {plain},
		`"127.0.0.1:8080:80", "8080:80"`:           {plain},
		`"127.0.0.1:8080:80"`:                      {at(local, 8080, 80)},
		`"8080:80", "0.0.0.0:8080:80"`:             {at("0.0.0.0", 8080, 80)},
		`"8080:80", "[::1]:8080:80"`:               {at(local, 8080, 80), at("::1", 8080, 80)},
		`"0.0.0.0:8080:80", "[::]:8080:80"`:        {at("0.0.0.0", 8080, 80), at("::", 8080, 80)},
		`"[::1]:8080:80"`:                          {at("::1", 8080, 80), at(local, 0, 80)},
		`"127.0.0.1:8080:80", "127.0.0.2:8080:81"`: {at(local, 8080, 80), at("127.0.0.2", 8080, 81), at(local, 0, 81)},
		`"0.0.0.0::80"`:                            {at("0.0.0.0", 0, 80)},
		`"127.0.0.1:8000-8002:53/udp"`:             {{HostIP: local, Container: 53, Protocol: "udp", Among: runners.PortRange{First: 8000, Last: 8002}}},
	} {
		ports := func(fields string) []runners.Port {
			return operation(t, planOf(t, stackOf("services: {a: {image: a, ports: ["+written+"]}}", fields)), "create:a").Create.Container.Networking.Ports
		}
		assert.Check(t, slices.Equal(ports(""), want), "%s: %v", written, ports(""))
		for _, port := range ports(`provision: compose: ports: "ephemeral"`) {
			assert.Check(t, port == runners.Port{HostIP: local, Container: port.Container, Protocol: port.Protocol}, "%s: %v", written, port)
		}
	}
}

func TestAHostPortLeadsToOnePlace(t *testing.T) {
	for services, want := range map[string]string{
		`a: {image: a, ports: ["0.0.0.0:8080:80", "127.0.0.2:8080:81"]}`:              "the port 8080 of 127.0.0.2 cannot lead to both 80 and 81",
		`a: {image: a, ports: ["[::]:80:80"]}, b: {image: a, ports: ["[::1]:80:80"]}`: "a and b both ask for the port 80/tcp",
		`a: {image: a, scale: 3, ports: ["8000-8001:80"]}`:                            "3 replicas cannot share the host port 8000-8001",
	} {
		_, err := plan.New(load(t, stackOf("services: {"+services+"}", "")), plan.Request{}, usual)
		assert.ErrorContains(t, err, want)
	}
}

func TestThePlanTellsWhereAnEngineCannotPublish(t *testing.T) {
	limited := docker
	limited.Engine = &runners.EngineInfo{NoGatewayPorts: true, NoIPv6Proxy: true}
	planned, err := plan.New(load(t, fixture(t, "plans/ports.txtar")), plan.Request{}, plan.Facts{Runners: []plan.RunnerFacts{limited}})
	assert.NilError(t, err)
	assert.Check(t, strings.Contains(planned.Text(), "host-gateway reaches it only as 0.0.0.0:8080:80"), planned.Text())
	var warnings []string
	for _, warning := range planned.Warnings {
		warnings = append(warnings, warning.Message)
	}
	assert.DeepEqual(t, slices.Sorted(slices.Values(warnings)), []string{
		"on this engine host-gateway does not lead to a port that is published without an address",
		"this engine cannot publish [::1]:8081:80 over IPv6, and publishes it on 127.0.0.1",
	})
}

func TestPlatformsAreSpeltOneWay(t *testing.T) {
	for written, want := range map[string]string{"linux/x86_64": "linux/amd64", "aarch64": "linux/arm64", "Linux/arm/v7": "linux/arm/v7", "linux": "linux"} {
		planned := planOf(t, stackOf("services: {a: {image: a, platform: "+written+"}}", ""))
		assert.Equal(t, operation(t, planned, "create:a").Create.Container.Platform, want)
		assert.Equal(t, operation(t, planned, "pull:a("+want+")").Pull.Platform, want)
	}
}
