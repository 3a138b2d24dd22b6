package builtin_test

import (
	"os"
	"slices"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/builtin"
	"github.com/cuebox/cuebox/runners/confine"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "confine" {
		os.Exit(confine.Main(os.Args[2:]))
	}
	m.Run()
}

// named returns a function that makes the runner of that name.
func named(t *testing.T, name string, environ ...string) func(*testing.T) runners.Runner {
	self, err := os.Executable()
	assert.NilError(t, err)
	options := builtin.Options{StateDir: t.TempDir(), Environ: append(environ, "PATH="+os.Getenv("PATH")), Confiner: []string{self, "confine"}}
	return func(t *testing.T) runners.Runner {
		all := builtin.Runners(options)
		chosen := slices.IndexFunc(all, func(runner runners.Runner) bool { return runner.Traits().Name == name })
		for i, runner := range all {
			if i != chosen {
				assert.NilError(t, runner.Close())
			}
		}
		return all[chosen]
	}
}

func TestLocalConforms(t *testing.T) {
	t.Parallel()
	runnertest.Runner(t, named(t, "local"), runnertest.RunnerOptions{})
}

func TestEnginesConform(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, engine testbed.Engine) {
		t.Parallel()
		options := runnertest.RunnerOptions{Locator: runners.Locator{Endpoint: "unix://" + engine.Socket}, Image: testbed.Busybox}
		runnertest.Runner(t, named(t, engine.Kind), options)
	})
}

func TestKubernetesConforms(t *testing.T) {
	t.Parallel()
	environ := append(testbed.Engines(t)[0].Env(), "KUBECONFIG="+testbed.Kubernetes(t).Kubeconfig)
	runnertest.Runner(t, named(t, "kubernetes", environ...), runnertest.RunnerOptions{Image: testbed.Busybox})
}

func TestAnEngineThatSharesNothingConforms(t *testing.T) {
	t.Parallel()
	options := runnertest.RunnerOptions{Locator: runners.Locator{Endpoint: "unix://" + testbed.Distant(t).Socket}, Image: testbed.Busybox}
	runnertest.Runner(t, named(t, "docker"), options)
}
