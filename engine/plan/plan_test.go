package plan_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

var (
	linux  = runners.HostInfo{OS: "linux", Sh: "/bin/sh", Bash: "/bin/bash", PowerShell: "/bin/pwsh"}
	docker = confining(plan.RunnerFacts{Name: "docker", Host: linux, Engine: &runners.EngineInfo{
		Name: "docker", Enforces: runners.Enforcement{Memory: true, CPUs: true, Pids: true},
	}})
	noPodman = plan.RunnerFacts{Name: "podman", Unavailable: &runners.UnavailableError{Reason: "it is not installed"}}
	usual    = plan.Facts{Runners: []plan.RunnerFacts{noPodman, docker, {Name: "local", Host: linux}}, CallerVariables: []string{"GOFLAGS", "EDITOR"}}
)

// load reads the only profile of a repository that is given as a txtar archive.
func load(t testing.TB, archive string, environ ...string) *spec.Profile {
	t.Helper()
	dir := t.TempDir()
	assert.NilError(t, txtar.Write(txtar.Parse([]byte(archive)), dir))
	loaded, err := spec.Load(t.Context(), dir, spec.Options{Environ: environ, ProvisionOnly: true})
	assert.NilError(t, err)
	profile, err := loaded.Profile(t.Context(), "")
	assert.NilError(t, err)
	return profile
}

func planOf(t testing.TB, archive string, environ ...string) *plan.Plan {
	t.Helper()
	planned, err := plan.New(load(t, archive, environ...), plan.Request{}, usual)
	assert.NilError(t, err)
	return planned
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	assert.NilError(t, err)
	return string(data)
}

func operation(t testing.TB, p *plan.Plan, id string) plan.Operation {
	t.Helper()
	i := slices.IndexFunc(p.Operations, func(op plan.Operation) bool { return op.ID == id })
	assert.Assert(t, i >= 0, "there is no %s", id)
	return p.Operations[i]
}

func eachFixture(t *testing.T, folder string, test func(t *testing.T, archive, stem string)) {
	names, err := filepath.Glob(filepath.Join("testdata", folder, "*.txtar"))
	assert.NilError(t, err)
	assert.Assert(t, len(names) > 0)
	for _, name := range names {
		stem := folder + "/" + strings.TrimSuffix(filepath.Base(name), ".txtar")
		t.Run(stem, func(t *testing.T) { test(t, fixture(t, stem+".txtar"), stem) })
	}
}

func TestText(t *testing.T) {
	eachFixture(t, "plans", func(t *testing.T, archive, stem string) {
		planned := planOf(t, archive)
		golden.Assert(t, strings.Replace(planned.Text(), planned.Digest, "sha256:…", 1), stem+".golden")
	})
}

func TestProblems(t *testing.T) {
	eachFixture(t, "problems", func(t *testing.T, archive, stem string) {
		_, err := plan.New(load(t, archive), plan.Request{}, usual)
		problems, ok := errors.AsType[spec.Problems](err)
		assert.Assert(t, ok, "got %v", err)
		golden.Assert(t, problems.Error()+"\n", stem+".golden")
	})
}

func TestMermaid(t *testing.T) {
	golden.Assert(t, planOf(t, fixture(t, "plans/stack.txtar")).Mermaid(), "plans/stack.mermaid.golden")
}

func TestAPlanSurvivesJSON(t *testing.T) {
	eachFixture(t, "plans", func(t *testing.T, archive, _ string) {
		planned := planOf(t, archive)
		data, err := json.Marshal(planned)
		assert.NilError(t, err)
		asUTF16 := []byte{0xff, 0xfe}
		for _, r := range string(data) {
			asUTF16 = append(asUTF16, byte(r), byte(r>>8))
		}
		for _, saved := range [][]byte{data, append([]byte("\ufeff"), data...), asUTF16} {
			decoded, err := plan.Decode(saved)
			assert.NilError(t, err)
			assert.DeepEqual(t, decoded, planned)
		}
	})
}

func TestPathAndHomeNeverComeFromTheCaller(t *testing.T) {
	profile := oneStep(onHost)
	profile.PassEnv = []string{"*"}
	planned, err := plan.New(profile, plan.Request{}, plan.Facts{CallerVariables: []string{"PATH", "HOME", "CI"}})
	assert.NilError(t, err)
	assert.DeepEqual(t, planned.Variables, []plan.Variable{{Name: "CI", Source: "caller"}})
}

func TestAStoredOfflinePlanGetsNoGateway(t *testing.T) {
	planned := planOf(t, stackOf(`services: {a: {image: a}}`, `image: "a", constraints: {network: "services", force_docker: true}`))
	data, err := json.Marshal(planned)
	assert.NilError(t, err)
	older := strings.ReplaceAll(string(data), `,"no_gateway":true`, "")
	assert.Assert(t, older != string(data))
	decoded, err := plan.Decode([]byte(older))
	assert.NilError(t, err)
	assert.Assert(t, operation(t, decoded, "network:default").Network.NoGateway)
}

func TestDecodeRefuses(t *testing.T) {
	for data, want := range map[string]string{
		``:                                 "not a plan",
		`{"format": 1, "verdict": "pass"}`: "not a plan",
		`{"format": 2, "operations": 7}`:   "the plan has format 2",
		`{"format": 1, "operations": [{"id": "step:a", "kind": "step"}]}`:                      `"step:a" does not say what to do`,
		`{"format": 1, "operations": [{"id": "a", "kind": "workspace", "needs": ["absent"]}]}`: `waits for "absent"`,
	} {
		_, err := plan.Decode([]byte(data))
		assert.ErrorContains(t, err, want)
	}
}

func TestProvisionOnly(t *testing.T) {
	planned, err := plan.New(load(t, fixture(t, "plans/stack.txtar")), plan.Request{ProvisionOnly: true}, usual)
	assert.NilError(t, err)
	assert.Equal(t, planned.Cleanup, "never")
	for _, op := range planned.Operations {
		assert.Check(t, op.Stage != plan.Validate && op.Name != "python:3" && op.Name != "tests", op.ID)
	}
}

// Whatever the loader accepts is planned, or refused by the name of a key.
func TestCorpus(t *testing.T) {
	corpus := testbed.Corpus(t)
	list, err := os.ReadFile(filepath.Join(corpus, "loads.tsv"))
	assert.NilError(t, err)
	planned, refused := 0, 0
	for line := range strings.Lines(string(list)) {
		name, ok := strings.CutSuffix(strings.TrimSpace(line), "\tok")
		if !ok {
			continue
		}
		file := filepath.Join(corpus, name)
		loaded, err := spec.Load(t.Context(), filepath.Dir(file), spec.Options{File: file, ProvisionOnly: true})
		if err != nil {
			continue // the loader has tests of its own
		}
		profile, err := loaded.Profile(t.Context(), "")
		if err != nil {
			continue
		}
		result, err := plan.New(profile, plan.Request{}, usual)
		if problems, ok := errors.AsType[spec.Problems](err); ok {
			refused++
			t.Logf("%s: %v", name, err)
			for _, problem := range problems {
				assert.Check(t, problem.Field != "" && problem.Pos.Line > 0 && problem.Fix != "", "%s: %s", name, problem)
			}
			continue
		}
		planned++
		data, err := json.Marshal(result)
		assert.NilError(t, err)
		_, err = plan.Decode(data)
		assert.Check(t, err, name)
	}
	t.Logf("%d planned, %d refused", planned, refused)
	assert.Assert(t, planned > 5*refused)
}

func BenchmarkNew(b *testing.B) {
	for _, count := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(count, "steps"), func(b *testing.B) {
			profile := load(b, fixture(b, "plans/stack.txtar"))
			for i := range count {
				step := spec.Step{Name: fmt.Sprint("step", i), Run: spec.Run{Script: "curl $BASE_URL | grep ok"}}
				profile.Validate.Steps = append(profile.Validate.Steps, step)
			}
			for b.Loop() {
				_, err := plan.New(profile, plan.Request{}, usual)
				assert.NilError(b, err)
			}
		})
	}
}
