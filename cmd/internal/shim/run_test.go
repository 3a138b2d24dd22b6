package shim

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
)

func environment(variables map[string]string) Getenv {
	return func(name string) string { return variables[name] }
}

func TestFindRepo(t *testing.T) {
	base := t.TempDir()
	for _, dir := range []string{"home/shop", "home/mine", "root/shop", "root/org/shop", "root/org/api", "ops/shop", "ops/near", "ops/org/shop"} {
		assert.NilError(t, os.MkdirAll(filepath.Join(base, dir), 0o755))
	}
	t.Chdir(filepath.Join(base, "ops"))
	root := filepath.Join(base, "root")
	for _, test := range []struct{ repo, root, want string }{
		{"shop", "", "home/shop"},
		{"shop", root, "root/shop"},
		{"shop/", root, "root/shop"},
		{"mine", "~", "home/mine"},
		{"~/mine", root, "home/mine"},
		{"near", root, "ops/near"},
		{"./shop", root, "ops/shop"},
		{".", root, "ops"},
		{"org/shop", root, "ops/org/shop"},
		{"org/api", root, "root/org/api"},
		{filepath.Join(base, "home", "shop"), root, "home/shop"},
	} {
		dir, err := FindRepo(test.repo, environment(map[string]string{"HOME": filepath.Join(base, "home"), "REPO_ROOT": test.root}))
		assert.NilError(t, err)
		assert.Equal(t, dir, filepath.Join(base, test.want), "%+v", test)
	}
}

func TestKeep(t *testing.T) {
	for value, want := range map[string]bool{"1": true, "true": true, "Yes": true, "0": false, "false": false, "no": false, "": false} {
		run, _, err := FromMake(environment(map[string]string{"CUEBOX_MAKE_KEEP": value}))
		assert.NilError(t, err)
		assert.Equal(t, run.Keep, want, value)
	}
}

func TestRunner(t *testing.T) {
	for command, want := range map[string]string{
		"": "", "podman-compose": "podman", " podman  compose": "podman", "docker compose": "docker", "docker-compose": "docker",
	} {
		runner, err := Runner(environment(map[string]string{"SANDBOXER_COMPOSE_CMD": command}))
		assert.NilError(t, err)
		assert.Equal(t, runner, want, command)
	}
	_, err := Runner(environment(map[string]string{"SANDBOXER_COMPOSE_CMD": "docker"}))
	assert.ErrorContains(t, err, "names no engine")
}

func TestOwnProfile(t *testing.T) {
	assert.Equal(t, ownProfile(DefaultProfile, []string{"shop"}), "")
	assert.Equal(t, ownProfile(DefaultProfile, []string{"e2e", "unit"}), "e2e")
	assert.Equal(t, ownProfile(DefaultProfile, []string{"compose-e2e", "e2e"}), "compose-e2e")
	assert.Equal(t, ownProfile("profile.unit", []string{"e2e", "unit"}), "unit")
	assert.Equal(t, ownProfile("typo", []string{"e2e"}), "typo")
}
