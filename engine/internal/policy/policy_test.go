package policy_test

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/policy"
	"github.com/cuebox/cuebox/spec"
)

func hosts(list string) string {
	return `constraints: {network: "services", allowed_hosts: [` + list + `]}`
}

func TestASandboxIsAdmittedOnlyIfOneOfItsListsIsNoWider(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.cue")
	assert.NilError(t, os.WriteFile(file, []byte(hosts(`"*.a.test", "b.test"`)), 0o644))
	bounds, err := policy.Load(t.Context(), file, nil)
	assert.NilError(t, err)
	for _, test := range []struct {
		made     spec.Limits
		admitted bool
	}{
		{spec.Limits{}, true},
		{spec.Limits{AllowedHosts: []string{"*.x.a.test", "b.test:1"}}, true},
		{spec.Limits{AllowedHosts: []string{"x.a.test"}, HostCeilings: [][]string{{"*.a.test"}}}, true},
		{spec.Limits{AllowedHosts: []string{}, AuditHosts: true, HostCeilings: [][]string{{"b.test"}}}, true},
		{spec.Limits{AllowedHosts: []string{"x.a.test"}}, false}, // It may lead to a private address.
		{spec.Limits{AllowedHosts: []string{"c.test"}}, false},
		{spec.Limits{AllowedHosts: []string{}, AuditHosts: true}, false},
	} {
		test.made.Network = "services"
		limits, err := bounds.Admit("id", test.made)
		assert.Check(t, (err == nil) == test.admitted, "%+v: %v", test.made, err)
		assert.DeepEqual(t, limits, test.made)
	}
}

func TestPolicyIsACeiling(t *testing.T) {
	for _, test := range []struct {
		policy, profile string
		want            spec.Limits
		refusal         string
	}{
		{policy: `constraints: {cpus: 2, network: "services"}`, want: spec.Limits{CPUs: 2, Network: "services"}},
		{policy: `constraints: {cpus: 2, network: "services"}`, profile: `constraints: {cpus: 1, network: "none"}`, want: spec.Limits{CPUs: 1, Network: "none"}},
		{policy: `constraints: pids: 9`, profile: `extends: "locked-shell", constraints: {pids: null, cpus: null, memory: null, network: null}`, want: spec.Limits{Pids: 9, ReadOnlyRoot: true}},
		{policy: `constraints: command_denylist: ["a"]`, profile: `constraints: command_denylist: ["b"]`, want: spec.Limits{CommandDenylist: []string{"a", "b"}}},
		{policy: `constraints: command_allowlist: []`, want: spec.Limits{CommandAllowlist: []string{}}},
		{policy: `constraints: allowed_read_paths: ["/a"]`, profile: `constraints: allowed_read_paths: ["/a/b", "src"]`, want: spec.Limits{AllowedReadPaths: []string{"/a/b"}}},
		{policy: `constraints: timeout: "1m"`},
		{policy: hosts(`"*.a.test"`), want: spec.Limits{Network: "services", AllowedHosts: []string{"*.a.test"}, HostCeilings: [][]string{{"*.a.test"}}}},
		{policy: hosts(`"*.a.test"`), profile: `constraints: network: "services"`, want: spec.Limits{Network: "services"}},
		{policy: hosts(`"*.a.test"`), profile: `constraints: network: "none"`, want: spec.Limits{Network: "none"}},
		{
			policy: hosts(`"*.a.test"`), profile: hosts(`"*.b.a.test", "c.a.test:1"`),
			want: spec.Limits{Network: "services", AllowedHosts: []string{"*.b.a.test", "c.a.test:1"}, HostCeilings: [][]string{{"*.a.test"}}},
		},
		{policy: `pass_env: ["GO*"]`, profile: `pass_env: ["GOOS", "GOA*"]`},
		{policy: `pass_env: [], secrets: env: ["KEY"]`, profile: `secrets: A: env: "KEY"`},

		{policy: `constraints: timeout: "1m"`, profile: `constraints: timeout: "2m"`, refusal: "constraints.timeout"},
		{policy: `constraints: network: "services"`, profile: `constraints: network: "open"`, refusal: "constraints.network"},
		{policy: `constraints: network: "services"`, profile: hosts(`"a.test"`), refusal: "a.test is more than"},
		{policy: `constraints: network: "none"`, profile: hosts(`"a.test"`), refusal: "constraints.network"},
		{policy: hosts(`"a.test:1"`), profile: hosts(`"a.test"`), refusal: "a.test is more than"},
		{policy: hosts(`"*.a.test"`), profile: hosts(`"a.test"`), refusal: "a.test is more than"},
		{policy: hosts(`"*.a.test", "b.test"`), profile: hosts(`"*.test"`), refusal: "*.test is more than"},
		{policy: `constraints: force_docker: true`, profile: `constraints: force_docker: false`, refusal: "constraints.force_docker"},
		{policy: `constraints: execution_mode: "prefer_docker"`, profile: `constraints: execution_mode: "local_only"`, refusal: "constraints.execution_mode"},
		{policy: `constraints: command_allowlist: ["a"]`, profile: `constraints: command_allowlist: ["a", "b"]`, refusal: "b is more than"},
		{policy: `constraints: allowed_read_paths: ["/a"]`, profile: `constraints: allowed_read_paths: ["/ab"]`, refusal: "/ab is more than"},
		{policy: `constraints: allowed_read_paths: ["/a"]`, profile: `constraints: allowed_read_paths: ["/a/../b"]`, refusal: "/b is more than"},
		{policy: `constraints: allowed_read_paths: ["/a"]`, profile: `constraints: allowed_write_paths: ["/a"]`, refusal: "allowed_write_paths"},
		{policy: `constraints: read_only_root: true`, profile: `constraints: allowed_write_paths: ["/"]`, refusal: "allowed_write_paths"},
		{policy: `constraints: read_only_root: true`, profile: `workspace: strategy: "none"`, refusal: "workspace.strategy"},
		{policy: `pass_env: ["GO*"]`, profile: `pass_env: ["G*"]`, refusal: "pass_env"},
		{policy: `pass_env: ["G?"]`, profile: `pass_env: ["G*"]`, refusal: "pass_env"},
		{policy: `secrets: env: ["KEY"]`, profile: `secrets: A: env: "OTHER"`, refusal: "secrets.A"},
		{policy: `secrets: {}`, profile: `secrets: A: file: "link"`, refusal: "the file link is more than"},
	} {
		t.Run(test.policy+" "+test.profile, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "policy.cue")
			assert.NilError(t, os.WriteFile(file, []byte(test.policy), 0o644))
			root := t.TempDir()
			assert.NilError(t, os.WriteFile(filepath.Join(root, "cuebox.cue"), []byte("profiles: e2e: {"+test.profile+"}"), 0o644))
			assert.NilError(t, os.Symlink(file, filepath.Join(root, "link")))
			bounds, err := policy.Load(t.Context(), file, nil)
			assert.NilError(t, err)
			loaded, err := spec.Load(t.Context(), root, spec.Options{ProvisionOnly: true})
			assert.NilError(t, err)
			profile, err := loaded.Profile(t.Context(), "")
			assert.NilError(t, err)

			bounded, err := bounds.Bound(profile)
			if test.refusal != "" {
				assert.ErrorContains(t, err, test.refusal)
				assert.ErrorContains(t, err, "cuebox.cue:1:")
				assert.ErrorContains(t, err, "policy.cue:1:")
				return
			}
			assert.NilError(t, err)
			assert.DeepEqual(t, bounded.Constraints.Limits, test.want)
		})
	}
}
