package plan_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed afterwards.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "15", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// knob is one thing that a repository can say in two ways that mean something different.
type knob struct {
	// path begins with "services" for the Compose file, and is else in the profile.
	path   string
	values [2]string
	// changes lists the operations whose digests depend on it.
	changes string
}

var knobs = []knob{
	{"env.MODE", [2]string{`"a"`, `"b"`}, "process:mock step:test"},
	{"pass_env", [2]string{`["CI"]`, `["GO*"]`}, "process:mock step:test"},
	{"secrets.TOKEN.env", [2]string{`"A"`, `"B"`}, "process:mock step:test"},
	{"runners", [2]string{`["podman", "docker"]`, `["docker", "podman"]`}, ""},
	{"workspace.exclude", [2]string{`["a"]`, `["b"]`}, "workspace"},
	{"constraints.timeout", [2]string{`"1m"`, `"2m"`}, ""},
	{"provision.compose.ports", [2]string{`"declared"`, `"ephemeral"`}, "create:web"},
	{"provision.processes.mock.run", [2]string{`"mock"`, `["mock"]`}, "process:mock"},
	{"provision.ready.web.http", [2]string{`"http://web/a"`, `"http://web/b"`}, "ready:web"},
	{"validate.steps.test.run", [2]string{`"a | b"`, `"a || b"`}, "step:test"},
	{"validate.steps.test.shell", [2]string{`"sh"`, `"bash"`}, "step:test"},
	{"teardown.cleanup", [2]string{`"always"`, `"never"`}, ""},
	{"teardown.grace", [2]string{`"1s"`, `"2s"`}, "remove stop"},
	{"services.db.environment.A", [2]string{`"1"`, `"2"`}, "create:db"},
	{"services.db.volumes", [2]string{`["./a:/a"]`, `["../a:/a"]`}, "create:db"},
	{"services.web.build.context", [2]string{`"a"`, `"b"`}, "build:web"},
	{"services.web.depends_on", [2]string{`["db"]`, `[]`}, ""},
}

// write spells a repository out, in a syntax and an order of fields that are drawn.
func write(t *rapid.T, choices []int) string {
	compose := map[string]string{"services.db.image": `"db"`, "services.web.ports": `["8080:80"]`}
	profile := map[string]string{"profiles.e2e.extends": `"compose-e2e"`}
	for i, k := range knobs {
		if strings.HasPrefix(k.path, "services.") {
			compose[k.path] = k.values[choices[i]]
		} else {
			profile["profiles.e2e."+k.path] = k.values[choices[i]]
		}
	}
	name := rapid.SampledFrom([]string{"cuebox.cue", "cuebox.yaml", "cuebox.json"}).Draw(t, "spec")
	comment := map[string]string{"cuebox.cue": "// a comment\n", "cuebox.yaml": "# a comment\n\n"}[name]
	return fmt.Sprintf("-- %s --\n%s%s\n-- compose.yaml --\n%s\n", name, comment, object(t, profile), object(t, compose))
}

// object nests dotted paths as JSON, which is CUE and YAML too.
func object(t *rapid.T, values map[string]string) string {
	if value, leaf := values[""]; leaf {
		return value
	}
	children := map[string]map[string]string{}
	for path, value := range values {
		key, rest, _ := strings.Cut(path, ".")
		if children[key] == nil {
			children[key] = map[string]string{}
		}
		children[key][rest] = value
	}
	var fields []string
	for _, key := range rapid.Permutation(slices.Sorted(maps.Keys(children))).Draw(t, "order") {
		fields = append(fields, fmt.Sprintf("%q: %s", key, object(t, children[key])))
	}
	return "{" + strings.Join(fields, ",\n") + "}"
}

// planAnywhere plans the repository in a new folder, with facts that are drawn.
func planAnywhere(t *testing.T, r *rapid.T, choices []int) *plan.Plan {
	elsewhere := plan.Facts{Reflinks: true, Runners: []plan.RunnerFacts{
		{Name: "podman", Host: runners.HostInfo{OS: "darwin", Bash: "/opt/bash"}, Engine: &runners.EngineInfo{SELinux: true}},
	}}
	facts := rapid.SampledFrom([]plan.Facts{{}, usual, elsewhere}).Draw(r, "facts")
	planned, err := plan.New(load(t, write(r, choices)), plan.Request{}, facts)
	assert.NilError(r, err)
	return planned
}

func changedOperations(t assert.TestingT, a, b *plan.Plan) string {
	digests := map[string]string{}
	for _, op := range a.Operations {
		digests[op.ID] = op.Digest
	}
	assert.Equal(t, len(a.Operations), len(b.Operations))
	var changed []string
	for _, op := range b.Operations {
		if digests[op.ID] != op.Digest {
			changed = append(changed, op.ID)
		}
	}
	slices.Sort(changed)
	return strings.Join(changed, " ")
}

var anyChoices = rapid.SliceOfN(rapid.IntRange(0, 1), len(knobs), len(knobs))

func TestTheSameMeaningHasTheSameDigests(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		choices := anyChoices.Draw(r, "choices")
		a, b := planAnywhere(t, r, choices), planAnywhere(t, r, choices)
		assert.Equal(r, strings.Join(plan.Diff(a, b), "\n"), "")
		assert.Equal(r, a.Digest, b.Digest)
		assert.Equal(r, changedOperations(r, a, b), "")
	})
}

func TestAnotherMeaningChangesJustTheDigestsThatCoverIt(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		choices := anyChoices.Draw(r, "choices")
		a := planAnywhere(t, r, choices)
		for i, k := range knobs {
			turned := slices.Clone(choices)
			turned[i] ^= 1
			b := planAnywhere(t, r, turned)
			assert.Assert(r, a.Digest != b.Digest && len(plan.Diff(a, b)) > 0, k.path)
			assert.Equal(r, changedOperations(r, a, b), k.changes, k.path)
		}
	})
}

func TestTheDigestDoesNotCoverWhereServicesAreWritten(t *testing.T) {
	inFile := planOf(t, stackOf(`services: {db: {image: "db:${TAG}"}}`, "")+"-- .env --\nTAG=1\n")
	inSpec := planOf(t, "-- cuebox.cue --\n"+`profiles: e2e: provision: compose: services: db: image: "db:1"`)
	assert.Equal(t, inFile.Digest, inSpec.Digest)
}

func TestPlanningLeavesTheProfileAlone(t *testing.T) {
	profile := load(t, fixture(t, "plans/ephemeral.txtar"))
	before, err := json.Marshal(profile)
	assert.NilError(t, err)
	_, err = plan.New(profile, plan.Request{}, usual)
	assert.NilError(t, err)
	after, err := json.Marshal(profile)
	assert.NilError(t, err)
	assert.Equal(t, string(after), string(before))
}

func TestDiff(t *testing.T) {
	before := fixture(t, "plans/stack.txtar")
	after := strings.NewReplacer("PG=16", "PG=17", `"5m"`, `"90s"`, "8080", "8081", "echo seeded", "echo\\nseeded").Replace(before)
	assert.DeepEqual(t, plan.Diff(planOf(t, before), planOf(t, after)), []string{
		`~ claims: - {"kind":"port","value":"8080/tcp","owner":"web"}`,
		`~ claims: + {"kind":"port","value":"8081/tcp","owner":"web"}`,
		`- pull:postgres:16`,
		`+ pull:postgres:17`,
		`~ create:db: container.image: "postgres:16" -> "postgres:17"`,
		`~ create:db: needs: - "pull:postgres:16"`,
		`~ create:db: needs: + "pull:postgres:17"`,
		`~ create:web: container.networking.ports: - {"container":80,"protocol":"tcp","host_ip":"127.0.0.1","host":8080,"also_ipv6":true}`,
		`~ create:web: container.networking.ports: + {"container":80,"protocol":"tcp","host_ip":"127.0.0.1","host":8081,"also_ipv6":true}`,
		`~ ready:web: probe.http: "http://localhost:8080/health" -> "http://localhost:8081/health"`,
		`~ step:report: text: "echo seeded" -> "echo\nseeded"`,
		`~ step:api: timeout: 5m -> 1m30s`,
	})
}
