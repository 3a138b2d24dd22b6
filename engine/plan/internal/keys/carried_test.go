package keys_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/engine/plan/internal/keys"
	"github.com/cuebox/cuebox/spec"
)

func everything(t *testing.T) (*spec.Profile, *plan.Plan) {
	t.Helper()
	dir := t.TempDir()
	assert.NilError(t, os.CopyFS(dir, os.DirFS("testdata")))
	loaded, err := spec.Load(t.Context(), dir, spec.Options{ProvisionOnly: true, Environ: []string{"TOKEN=hunter2"}})
	assert.NilError(t, err)
	profile, err := loaded.Profile(t.Context(), "")
	assert.NilError(t, err)
	planned, err := plan.New(profile, plan.Request{}, plan.Facts{})
	assert.NilError(t, err)
	return profile, planned
}

func TestWhatEachKeyBecomes(t *testing.T) {
	_, planned := everything(t)
	var lines strings.Builder
	for _, op := range planned.Operations {
		op.Digest, op.Pos = "", spec.Position{}
		data, err := json.MarshalIndent(op, "", "  ")
		assert.NilError(t, err)
		if !strings.HasSuffix(op.Name, "-2") && op.Kind != plan.KindReady {
			lines.WriteString(string(data) + "\n")
		}
	}
	golden.Assert(t, lines.String(), "operations.golden")
}

// A key that is said to be carried out must make a difference to the plan.
func TestNoCarriedKeyIsDropped(t *testing.T) {
	// The loader has done all that these ask for.
	loaded := []string{"name", "services.name", "services.profiles", "services.extends", "services.env_file", "services.label_file", "services.extends.file",
		"services.extends.service", "services.env_file.path", "services.env_file.required", "services.env_file.format", "secrets.name"}
	// These are only checked, or rewritten whatever they say; other tests show how.
	checked := []string{"services.external_links", "services.ports.host_ip", "services.volumes.bind.recursive", "services.volumes.bind.selinux",
		"networks.enable_ipv4", "networks.ipam.driver"}

	profile, whole := everything(t)
	compose := profile.Provision.Compose
	project := compose.Project
	for _, path := range keys.AllPaths() {
		if keys.Lookup(path).Treatment != keys.Carried || slices.Contains(loaded, path) || slices.Contains(checked, path) {
			continue
		}
		compose.Project = keys.Without(project, path)
		without, err := plan.New(profile, plan.Request{}, plan.Facts{})
		assert.Check(t, err != nil || without.Digest != whole.Digest, "%s makes no difference", path)
	}
	compose.Project = keys.Without(project, "no such key")
	same, err := plan.New(profile, plan.Request{}, plan.Facts{})
	assert.NilError(t, err)
	assert.Equal(t, same.Digest, whole.Digest)
}
