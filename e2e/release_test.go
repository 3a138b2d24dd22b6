package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// TestRelease packs cuebox as `just dist` does, and installs it as people and CI systems do.
func TestRelease(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "dpkg-deb")
	f := newFixture(t, noEngine, "")
	program, err := plainBinary()
	assert.NilError(t, err)
	script, err := filepath.Abs("../cmd/cuebox/package.sh")
	assert.NilError(t, err)
	f.exec(script, "1.2.3", "linux/"+runtime.GOARCH, program, program, "dist").exits(0)
	server := httptest.NewServer(http.FileServer(http.Dir(f.abs("dist"))))
	t.Cleanup(server.Close)

	t.Run("deb", func(t *testing.T) {
		t.Parallel()
		installPackage(t, f.abs("dist/cuebox_1.2.3_"+runtime.GOARCH+".deb"))
	})
	for name, run := range map[string]func(*fixture){"github": runGitHubWorkflow, "gitlab": runGitLabPipeline} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.Tool(t, "curl")
			f := newFixture(t, engineNamed(t, map[string]string{"github": "any", "gitlab": "distant"}[name]), "")
			assert.NilError(t, os.CopyFS(f.repo, os.DirFS("examples/matrix")))
			// Only the cuebox that the jobs install is on PATH.
			f.env = append(f.env, "PATH=/usr/bin:/bin", "CUEBOX_URL="+server.URL+"/cuebox_1.2.3_linux_"+runtime.GOARCH+".tar.gz")
			run(f)
		})
	}
}

func installPackage(t *testing.T, deb string) {
	f := newFixture(t, noEngine, "-- cuebox.cue --\nprofiles: e2e: validate: steps: test: run: \"echo installed\"")
	root := f.path("root")
	f.write(filepath.Join(root, "var/lib/dpkg/status"), "")
	f.exec(testbed.Tool(t, "dpkg"), "--root", root, "--log", f.path("dpkg.log"), "--force-not-root", "--force-bad-path", "--install", deb).exits(0)
	f.exec(filepath.Join(root, "usr/bin/cuebox"), "run").exits(0).await(`installed$`)
	for _, file := range []string{
		"man/man1/cuebox.1.gz", "doc/cuebox/copyright", "doc/cuebox/cli.md",
		"bash-completion/completions/cuebox", "zsh/vendor-completions/_cuebox", "fish/vendor_completions.d/cuebox.fish",
	} {
		assert.Assert(t, f.read(filepath.Join(root, "usr/share", file)) != "", file)
	}
}

type workflowStep struct {
	Run string
	Env map[string]string
}

// runGitHubWorkflow runs the plan job's scripts, and those of the job for the matrix's last entry.
func runGitHubWorkflow(f *fixture) {
	const file = ".github/workflows/e2e.yml"
	f.exec(testbed.Tool(f.t, "actionlint"), file).exits(0)
	testbed.Tool(f.t, "jq")
	var workflow struct {
		Jobs map[string]struct{ Steps []workflowStep }
	}
	assert.NilError(f.t, yaml.Unmarshal([]byte(f.read(file)), &workflow))

	planned := runGitHubJob(f, "plan", workflow.Jobs["plan"].Steps, strings.NewReplacer())
	var matrix struct {
		Include []struct{ Dir, Profile string }
	}
	assert.NilError(f.t, json.Unmarshal([]byte(strings.TrimPrefix(f.read(planned+"/output"), "matrix=")), &matrix))
	assert.Assert(f.t, cmp.Len(matrix.Include, 4))

	entry := matrix.Include[3]
	ran := runGitHubJob(f, "e2e", workflow.Jobs["e2e"].Steps, strings.NewReplacer("${{ matrix.dir }}", entry.Dir, "${{ matrix.profile }}", entry.Profile))
	assert.DeepEqual(f.t, passedProfiles(f, ran+"/report"), []string{entry.Profile})
}

// runGitHubJob returns the job's temporary folder.
func runGitHubJob(f *fixture, name string, steps []workflowStep, expressions *strings.Replacer) string {
	temp := f.path("tmp", name)
	f.write(temp+"/path", "")
	for _, step := range slices.DeleteFunc(steps, func(step workflowStep) bool { return step.Run == "" }) {
		cmd := f.command("bash", "-eo", "pipefail", "-c", step.Run)
		cmd.Env = append(slices.Clone(cmd.Env), "GITHUB_ACTIONS=true", "RUNNER_TEMP="+temp, "GITHUB_PATH="+temp+"/path", "GITHUB_OUTPUT="+temp+"/output",
			"PATH="+strings.ReplaceAll(f.read(temp+"/path"), "\n", ":")+"/usr/bin:/bin")
		for name, value := range step.Env {
			cmd.Env = append(cmd.Env, name+"="+expressions.Replace(value))
		}
		f.launch(cmd).exits(0)
	}
	return temp
}

func runGitLabPipeline(f *fixture) {
	var pipeline struct {
		E2E struct {
			Parallel  int
			Variables map[string]string
			Before    []string `yaml:"before_script"`
			Script    []string
			Artifacts struct{ Reports struct{ JUnit string } }
		}
	}
	assert.NilError(f.t, yaml.Unmarshal([]byte(f.read(".gitlab-ci.yml")), &pipeline))
	job := pipeline.E2E
	// The job's variables lead to Docker-in-Docker, whose address and certificates are ours here.
	address, certificates := serveOverTLS(f)
	ours := strings.NewReplacer("docker:2376", address, job.Variables["DOCKER_TLS_CERTDIR"]+"/client", certificates)
	f.env = append(f.env, "DOCKER_HOST=unix://"+f.path("no-docker.sock"))
	for name, value := range job.Variables {
		f.env = append(f.env, name+"="+ours.Replace(value))
	}
	var passed []string
	for node := range job.Parallel {
		variables := fmt.Sprintf("export CI_NODE_INDEX=%d CI_NODE_TOTAL=%d", node+1, job.Parallel)
		f.exec("bash", "-eo", "pipefail", "-c", strings.Join(slices.Concat([]string{variables}, job.Before, job.Script), "\n")).exits(0)
		assert.Assert(f.t, cmp.Contains(f.read(job.Artifacts.Reports.JUnit), `tests="4" failures="0" errors="0"`))
		passed = append(passed, passedProfiles(f, "report")...)
	}
	slices.Sort(passed)
	assert.DeepEqual(f.t, passed, []string{"allkeys-lru-disk", "allkeys-lru-memory", "noeviction-disk", "noeviction-memory"})
}

func passedProfiles(f *fixture, report string) []string {
	var result struct {
		Runs []struct{ Profile, Verdict string }
	}
	assert.NilError(f.t, json.Unmarshal([]byte(f.read(report+"/result.json")), &result))
	var passed []string
	for _, run := range result.Runs {
		if run.Verdict == "passed" {
			passed = append(passed, run.Profile)
		}
	}
	return passed
}
