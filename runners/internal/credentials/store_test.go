package credentials

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/internal/environ"
)

func TestLookupTakesTheClosestLogin(t *testing.T) {
	store := Store{env: environ.Env{`DOCKER_AUTH_CONFIG={"auths": {
		"https://index.docker.io/v1/": {"auth": "aHViOmE6Yg=="},
		"registry.test": {"username": "all", "password": "x"},
		"registry.test/team": {"username": "team", "password": "x"}}}`}}
	for repository, want := range map[string]string{
		"docker.io/library/nginx":   "hub",
		"registry-1.docker.io":      "hub",
		"registry.test/team/app":    "team",
		"registry.test/teams/app":   "all",
		"registry.test.example/app": "",
	} {
		login, err := store.Lookup(t.Context(), repository)
		assert.NilError(t, err)
		assert.Equal(t, login.Username, want, repository)
	}
	assert.Equal(t, store.All(t.Context())[hubServer].Password, "a:b")
}
