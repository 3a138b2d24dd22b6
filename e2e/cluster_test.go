package e2e

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// useCluster gives the fixture the cluster's kubeconfig, a kubectl of its administrator, and a cuebox that names the runner.
func (f *fixture) useCluster() {
	f.t.Helper()
	f.write(f.path("kubeconfig"), f.read(testbed.Kubernetes(f.t).Kubeconfig)) // only root can read the original
	f.env = append(f.env, "KUBECONFIG="+f.path("kubeconfig"), "RUNNER=kubernetes")
	program, err := os.Readlink(f.path("bin", "cuebox"))
	assert.NilError(f.t, err)
	assert.NilError(f.t, os.Remove(f.path("bin", "cuebox")))
	assert.NilError(f.t, os.Symlink(f.path("bin", "cuebox-in-cluster"), f.path("bin", "cuebox")))
	for name, script := range map[string]string{
		"cuebox-in-cluster": `case $1 in run | up | plan | watch) verb=$1 && shift && set -- "$verb" --runner kubernetes "$@" ;; esac; exec '` + program + `' "$@"`,
		"kubectl":           `exec '` + os.Getenv("CUEBOX_TEST_CLUSTER") + `' kubectl "$@"`,
	} {
		f.write(f.path(name+".txt"), "#!/bin/sh\n"+script+"\n")
		f.exec(testbed.Tool(f.t, "install"), f.path(name+".txt"), f.path("bin", name)).exits(0) // as in installAs
	}
}

// inCluster returns what the cluster has of these sandboxes. A Secret goes a moment after its Job, so none is listed.
func (f *fixture) inCluster(ids []string) (found []leftover) {
	for _, object := range f.objects("jobs,pods,pvc", ids) {
		found = append(found, leftover{object, func() {}}) // the cluster removes it by itself
	}
	return found
}

func (f *fixture) objects(kinds string, ids []string) []string {
	return strings.Fields(testbed.Kubernetes(f.t).Kubectl(f.t, "get", kinds, "-A", "-o", "name", "-l", "cuebox.sandbox in ("+strings.Join(ids, ",")+")"))
}

func newClusterFixture(t *testing.T, archive string) *fixture {
	t.Helper()
	t.Parallel()
	return newFixture(t, engineNamed(t, "kubernetes"), archive)
}

// failsForInfrastructure checks a run with --json.
func (p *process) failsForInfrastructure(pattern string) {
	p.t.Helper()
	p.exits(3)
	assert.Check(p.t, is.Equal(p.json("runs.0.cause"), "infrastructure"), p.output())
	assert.Check(p.t, is.Regexp(pattern, p.json("runs.0.failures.0")))
}

const oneOfEach = `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    validate:
      steps:
        inside: {service: idle, run: "touch /repo/file"}
        once: {image: busybox, run: "true"}
-- compose.yaml --
services:
  web: {image: busybox, command: httpd -f -p 80, ports: ["80"], volumes: ["data:/data"]}
  idle: {image: busybox, command: sleep 600, volumes: [".:/repo"]}
volumes: {data: {}}
`

// TestTheClusterCleansUpByItself kills cuebox and its keeper at seeded moments, and keeps one sandbox briefly. It then only looks.
func TestTheClusterCleansUpByItself(t *testing.T) {
	f := newClusterFixture(t, oneOfEach)
	began := time.Now()
	f.run(0, "run")
	whole := time.Since(began)
	random := rand.New(rand.NewPCG(uint64(repeats(t, "CUEBOX_TEST_SEED", 1)), 0))
	due, seen := map[string]time.Time{}, 0
	check := func() error {
		left := f.objects("jobs,pods,pvc,secrets", f.sandboxes())
		seen += len(left)
		for id, deadline := range due {
			if time.Now().After(deadline) && slices.ContainsFunc(left, func(object string) bool { return strings.Contains(object, id) }) {
				t.Fatalf("the cluster still has some of sandbox %s: %v", id, left)
			}
		}
		if len(left) > 0 {
			time.Sleep(time.Second)
			return fmt.Errorf("the cluster still has %v", left)
		}
		return nil
	}
	kills := repeats(t, "CUEBOX_TEST_CLUSTER_KILLS", 2)
	for n := range kills {
		// Each has a state folder of its own, or the next run would remove it.
		f.env = append(f.env, fmt.Sprint("CUEBOX_STATE_DIR=", f.path("state"), n))
		moment := time.Duration((float64(n) + random.Float64()) / float64(kills) * float64(whole))
		t.Logf("kill %d after %s of %s", n, moment, whole)
		run := f.start("run")
		select {
		case <-run.done:
		case <-time.After(moment):
		}
		f.killCuebox()
		for _, id := range f.sandboxes() {
			if due[id].IsZero() {
				due[id] = time.Now().Add(2 * time.Minute)
			}
		}
		_ = check()
	}

	f.env = append(f.env, "CUEBOX_STATE_DIR="+f.path("state"))
	kept := strings.TrimSpace(f.run(0, "up", "--set", "constraints.ttl=1m").stdout())
	f.run(0, "extend", kept, "30s")
	expires, err := time.Parse(time.RFC3339, f.run(0, "show", kept, "--json").json("expires_at"))
	assert.NilError(t, err)
	due[kept] = expires.Add(time.Minute)
	eventually(t, check)
	assert.Check(t, time.Now().After(expires.Add(-2*time.Second)), "the kept sandbox went before its time")
	assert.Check(t, seen > 0)

	for _, state := range glob(f.path("state*")) {
		f.env = append(f.env, "CUEBOX_STATE_DIR="+state)
		f.run(0, "gc")
	}
}

// gate is a way to the API server that a test can cut.
type gate struct {
	mu     sync.Mutex
	closed bool
	conns  []net.Conn
}

func (f *fixture) throughGate() *gate {
	g := &gate{}
	config := f.read(f.path("kubeconfig"))
	server := regexp.MustCompile(`https://([\d.:]+)`).FindStringSubmatch(config)[1]
	f.write(f.path("kubeconfig"), strings.Replace(config, server, serveTCP(f.t, func(near net.Conn) { g.relay(near, server) }), 1))
	return g
}

// serveTCP returns an address at which serve gets each connection, which is then closed.
func serveTCP(t testing.TB, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func splice(near, far net.Conn, fromFar io.Reader) {
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	_, _ = io.Copy(near, fromFar)
}

func (g *gate) relay(near net.Conn, server string) {
	g.mu.Lock()
	closed := g.closed
	g.conns = append(g.conns, near)
	g.mu.Unlock()
	if closed {
		return
	}
	if far, err := net.Dial("tcp", server); err == nil {
		splice(near, far, far)
	}
}

// close breaks every connection, and takes no new one until reopen is called.
func (g *gate) close() (reopen func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, conn := range g.conns {
		conn.Close()
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.closed = false
	}
}

func (g *gate) cut(outage time.Duration) {
	defer g.close()()
	time.Sleep(outage)
}

func TestAnOutageOfTheAPIServer(t *testing.T) {
	f := newClusterFixture(t, `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    pass_env: [SCRATCH]
    validate:
      steps:
        waits: {run: 'echo waiting; until [ -e "$SCRATCH/over" ]; do sleep 0.1; done; echo served > index.html'}
        asks: {run: 'curl -fsS "http://$CUEBOX_ADDR_WEB_80/" | grep served'}
        counts: {service: counter, run: "until [ -e /done ]; do sleep 0.1; done"}
        broken: {service: web, run: "echo running; sleep 600"}
-- compose.yaml --
services:
  web: {image: busybox, command: httpd -f -p 80 -h /repo, ports: ["80"], volumes: [".:/repo"]}
  counter: {image: busybox, command: [sh, -c, "for n in $$(seq 30); do echo $$n; sleep 0.1; done; touch /done; sleep 600"]}
`)
	gate := f.throughGate()
	run := f.start("run", "--json")
	run.await(`waiting$`)
	gate.cut(3 * time.Second)
	f.write(f.path("over"), "")
	run.await(`running$`)
	gate.cut(0)
	run.failsForInfrastructure("no exit status came from the command in web")
	for _, step := range []string{"waits", "asks", "counts"} {
		assert.Check(t, is.Equal(run.json("runs.0.steps.name="+step+".status"), "passed"), step)
	}
	assert.Check(t, is.Len(strings.Fields(f.read(run.json("runs.0.services.name=counter.log"))), 30))
}

// A host step that fails is an error if an outage hit one of its connections, and only then.
func TestAnOutageOfAForwardedConnection(t *testing.T) {
	f := newClusterFixture(t, `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    pass_env: [SCRATCH]
    validate:
      steps:
        streams: {run: 'curl -fsSN "http://$CUEBOX_ADDR_WEB_80/cgi-bin/endless"'}
        dials: {run: 'echo waiting; until [ -e "$SCRATCH/away" ]; do sleep 0.1; done; curl -fsS -m 2 "http://$CUEBOX_ADDR_WEB_80/"'}
        fails: {run: 'curl -fsS "http://$CUEBOX_ADDR_WEB_80/absent"'}
-- compose.yaml --
services:
  web: {image: busybox, command: httpd -f -p 80 -h /site, ports: ["80"], configs: [{source: endless, target: /site/cgi-bin/endless, mode: 0755}]}
configs:
  endless: {content: "#!/bin/sh\necho; echo streaming; sleep 600"}
`)
	gate := f.throughGate()
	cutWhileStreaming := func(args ...string) {
		run := f.start(append(args, "--json", "--step", "streams")...)
		run.await(`streaming$`)
		gate.cut(0)
		run.failsForInfrastructure(`exit status \d+ does not count: a forwarded connection to web broke`)
	}
	cutWhileStreaming("run")

	// From here on, a process of its own forwards the ports.
	f.run(1, "run", "--reuse", "--step", "fails")
	cutWhileStreaming("run", "--reuse")

	run := f.start("run", "--reuse", "--json", "--step", "dials")
	run.await(`waiting$`)
	reopen := gate.close()
	f.write(f.path("away"), "")
	run.await(`curl: \(28\)`)
	reopen()
	run.failsForInfrastructure("a forwarded connection to port 80 had to wait")

	id := f.run(1, "run", "--reuse", "--json", "--step", "fails").json("runs.0.sandbox_id")
	f.run(0, "down", id)
}

// serviceAccount returns a new namespace whose account "ci" has the manual's Role.
func serviceAccount(t *testing.T) (namespace string, kubectl func(...string) string) {
	cluster := testbed.Kubernetes(t)
	namespace = cluster.Namespace(t)
	kubectl = func(args ...string) string {
		return cluster.Kubectl(t, append([]string{"--namespace", namespace}, args...)...)
	}
	kubectl("create", "serviceaccount", "ci")
	kubectl("create", "rolebinding", "ci", "--role", "cuebox", "--serviceaccount", namespace+":ci")
	return namespace, kubectl
}

const oneWebServer = `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    validate: {steps: {asks: {run: 'curl -fsS "http://$CUEBOX_ADDR_WEB_80/compose.yaml" | grep httpd'}}}
-- compose.yaml --
services:
  web: {image: busybox, command: httpd -f -p 80 -h /repo, ports: ["80"], volumes: [".:/repo"]}
`

// cuebox itself runs in a pod, without a kubeconfig.
func TestThePodsOwnAccount(t *testing.T) {
	f := newClusterFixture(t, oneWebServer)
	namespace, kubectl := serviceAccount(t)
	// The testbed routes no Service, so the pod is told where the control plane is.
	const controlPlane = "10.231.0.1"
	kubectl("run", "ci", "--image", "debian:bookworm-slim", "--overrides", `{"spec": {"serviceAccountName": "ci", "terminationGracePeriodSeconds": 0}}`,
		"--env", "KUBERNETES_SERVICE_HOST="+controlPlane, "--env", "KUBERNETES_SERVICE_PORT=6443", "--", "sleep", "600")
	kubectl("wait", "pod/ci", "--for", "condition=Ready", "--timeout", patience.String())
	program, err := plainBinary()
	assert.NilError(t, err)
	mirror := controlPlane + regexp.MustCompile(`mirror: "[\d.]+(.*?)"`).FindStringSubmatch(f.read(f.path("kubeconfig")))[1]
	f.exec("sh", "-c", `tar -c -C "$SCRATCH" repo -C "${1%/*}" "${1##*/}" | kubectl --namespace "$2" exec -i ci -- tar -x -C /tmp`, "sh", program, namespace).exits(0)
	cuebox := func(verb string) string {
		return kubectl("exec", "ci", "--", "/tmp/"+filepath.Base(program), verb, "/tmp/repo", "--runner", "kubernetes", "--set", "kubernetes.mirror="+mirror)
	}
	assert.Check(t, is.Contains(cuebox("plan"), "this pod's account, namespace "+namespace))
	assert.Check(t, is.Contains(cuebox("run"), "e2e passed"))
	assert.Check(t, is.Equal(kubectl("get", "jobs,pods,pvc", "-l", "cuebox.sandbox", "-o", "name"), ""))
}

func TestACredentialPlugin(t *testing.T) {
	// Its first token is one that has expired.
	f := newClusterFixture(t, oneWebServer+`
-- plugin.sh --
token=$(cat "$SCRATCH/token") || exit
[ -e "$SCRATCH/asked" ] || token=expired
touch "$SCRATCH/asked"
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "'$token'"}}'
`)
	namespace, kubectl := serviceAccount(t)
	config := regexp.MustCompile(`user: \{.*`).ReplaceAllLiteralString(f.read(f.path("kubeconfig")),
		"user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: ["+f.abs("plugin.sh")+"]}}}]")
	f.write(f.path("kubeconfig"), strings.Replace(config, "namespace: e2e", "namespace: "+namespace, 1))
	f.start("run", "--json").failsForInfrastructure("getting credentials: exec: executable sh failed")

	f.write(f.path("token"), kubectl("create", "token", "ci"))
	id := f.run(0, "run", "--json", "--keep").json("runs.0.sandbox_id")
	f.run(0, "exec", id, "--shell", "sh", "--", `curl -fsS "http://$CUEBOX_ADDR_WEB_80/compose.yaml"`) // its forwarder logs in too
	f.run(0, "down", id)
}

// The namespace is the test's own, since the pods of other sandboxes count in the spread.
func TestASplitSpreadsOverTheNodes(t *testing.T) {
	f := newClusterFixture(t, oneWebServer+"-- t/a --\n-- t/b --\n")
	f.write("cuebox.yaml", `
profiles:
  e2e:
    extends: compose-e2e
    pass_env: [SCRATCH]
    validate: {steps: {suite: {run: 'echo given "$@"; until [ -e "$SCRATCH/seen" ]; do sleep 0.1; done', tests: {files: [t/*]}}}}
`)
	cluster := testbed.Kubernetes(t)
	namespace := cluster.Namespace(t)
	run := f.start("run", "--split", "2", "--set", "kubernetes.namespace="+namespace)
	run.awaitNth(2, `given t/\w$`)
	nodes := strings.Fields(cluster.Kubectl(t, "get", "pods", "--namespace", namespace, "-l", "cuebox.role=service", "-o", "jsonpath={.items[*].spec.nodeName}"))
	slices.Sort(nodes)
	assert.Check(t, is.DeepEqual(nodes, []string{"n1", "n2"}))
	f.write(f.path("seen"), "")
	run.exits(0)
}

func TestWhatANamespaceRefuses(t *testing.T) {
	f := newClusterFixture(t, `
-- compose.yaml --
services:
  many: {image: busybox, command: sleep 600, deploy: {replicas: 3}}
`)
	cluster := testbed.Kubernetes(t)
	namespace := cluster.Namespace(t)
	kubectl := func(args ...string) { cluster.Kubectl(t, append(args, "--namespace", namespace)...) }
	cuebox := func(args ...string) *process {
		return f.start(append(args, "--set", "kubernetes.namespace="+namespace, "--", "true")...)
	}
	planSays := func(pattern string) {
		t.Helper()
		eventually(t, func() error { // The API server's caches take a moment.
			if plan := cuebox("plan"); plan.wait() != 0 || !regexp.MustCompile(pattern).MatchString(plan.output()) {
				return fmt.Errorf("the plan lacks %#q:\n%s", pattern, plan.output())
			}
			return nil
		})
	}
	planSays(`Cluster +context cuebox-k8s, namespace ` + namespace)

	kubectl("create", "quota", "small", "--hard", "pods=2")
	kubectl("wait", "quota/small", "--for", "jsonpath={.status.hard.pods}=2")
	cuebox("run", "--json").failsForInfrastructure("refuses the pod of many: exceeded quota: small")

	kubectl("label", "--overwrite", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	planSays(`a pod would be refused in .*violates PodSecurity "restricted`)

	kubectl("patch", "role", "cuebox", "--type", "json", "--patch", `[{"op": "remove", "path": "/rules/1"}]`)
	planSays(`rights are missing in .*: create, get on pods/exec\n`)
	cuebox("run").exits(3).await("create, get on pods/exec")
}

// The BuildKit is that of Docker 28, behind a port of its own. No engine answers cuebox itself.
func TestABuildKitThatTheUserNames(t *testing.T) {
	f := newClusterFixture(t, `
-- compose.yaml --
services:
  base: {image: base, build: base}
  app: {build: {dockerfile_inline: "FROM base\nRUN cp /unique /copy"}, command: sleep 600, depends_on: [base]}
-- cuebox.yaml --
profiles: {e2e: {extends: compose-e2e, validate: {steps: {built: {service: app, run: "grep cuebox-e2e /copy"}}}}}
-- base/Dockerfile --
FROM busybox
COPY unique /
`)
	f.write("base/unique", f.scratch)
	socket := engineNamed(t, "docker28").Socket
	address := serveTCP(t, func(near net.Conn) {
		far, err := net.Dial("unix", socket)
		if err != nil {
			return
		}
		fmt.Fprint(far, "POST /grpc HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
		answer := bufio.NewReader(far)
		if response, err := http.ReadResponse(answer, nil); err == nil {
			response.Body.Close()
			splice(near, far, answer)
		}
	})
	f.env = append(f.env, "DOCKER_HOST=unix://"+f.path("no-docker.sock"))
	f.start("run", "--json").failsForInfrastructure("no engine is here to build with")
	for _, pattern := range []string{"pushing manifest", "^unchanged since it was last pushed"} {
		run := f.run(0, "run", "--json", "--set", "kubernetes.builder=tcp://"+address)
		assert.Check(t, is.Regexp(pattern, f.read(run.json("runs.0.operations.id=build:app.log"))))
	}
}

// TestTheClusterAgreesWithDocker runs the corpus on both, and compares the verdicts and how each service is afterwards.
func TestTheClusterAgreesWithDocker(t *testing.T) {
	t.Parallel()
	const stride = 20
	for i, file := range runnableFixtures(t) {
		if i%stride != 0 && os.Getenv("CUEBOX_TEST_WHOLE_CORPUS") == "" {
			continue
		}
		parts := strings.Split(file, "/")
		t.Run(strings.Join(parts[len(parts)-2:], "-"), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, engineNamed(t, "kubernetes"), "")
			assert.NilError(t, os.CopyFS(f.repo, os.DirFS(strings.Join(parts[:len(parts)-1], "/"))))
			f.env = append(f.env, fixtureVariables...)
			want, onDocker := f.outcome("docker", parts[len(parts)-1])
			got, inCluster := f.outcome("kubernetes", parts[len(parts)-1])
			if refusal := regexp.MustCompile(`\S+:\d+.* the kubernetes runner cannot carry this out.*`).FindString(inCluster); refusal != "" && got.Status == 2 {
				t.Log("refused:", refusal)
				return
			}
			assert.Assert(t, is.DeepEqual(got, want), "Docker:\n%s\nKubernetes:\n%s", onDocker, inCluster)
			t.Log("agreed on exit status", want.Status)
		})
	}
}

type outcome struct {
	Status int
	Cause  string
	// Lines maps each service to the lines that it has printed, each once and sorted.
	Lines map[string][]string
}

// outcome gives the services that end by themselves two seconds for that.
func (f *fixture) outcome(runner, file string) (outcome, string) {
	run := f.start("run", "--runner", runner, "--json", "-f", file, "--set", "provision.compose.ports=ephemeral", "--", "sleep", "2")
	found := outcome{Status: run.wait(), Lines: map[string][]string{}}
	found.Cause, _ = jsonAt(run.stdout(), "runs.0.cause")
	for i := 0; found.Status == 0; i++ { // After a failure, each has got as far as it happened to.
		name, err := jsonAt(run.stdout(), fmt.Sprint("runs.0.services.", i, ".name"))
		if err != nil {
			break
		}
		text := f.read(run.json(fmt.Sprint("runs.0.services.", i, ".log")))
		if !strings.Contains(text, "PING ") && !strings.Contains(text, "Load average") { // Those tell of times and addresses.
			found.Lines[name] = slices.Compact(slices.Sorted(strings.Lines(regexp.MustCompile(`HOSTNAME=.*`).ReplaceAllString(text, ""))))
		}
	}
	return found, run.output()
}
