package plan

import (
	"reflect"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/spec"
)

func TestAStageLeavesItsInputAlone(t *testing.T) {
	dir := t.TempDir()
	assert.NilError(t, txtar.Write(txtar.Parse([]byte(`-- cuebox.cue --
profiles: e2e: {
	provision: compose: services: db: {image: "db", ports: ["5432:5432"], ulimits: fsize: 9000, volumes: ["/srv:/srv:ro"]}
	provision: processes: mock: run: "mock"
	validate: steps: test: {image: "alpine", run: "true"}
	constraints: {network: "services", max_file_size: "1KB", allowed_read_paths: ["/srv"]}
}`)), dir))
	loaded, err := spec.Load(t.Context(), dir, spec.Options{})
	assert.NilError(t, err)
	profile, err := loaded.Profile(t.Context(), "")
	assert.NilError(t, err)
	runner := choose(profile, Request{}, Facts{})
	lowered := func() draft { return lower(profile, Request{}, Facts{}, runner) }

	before := lowered()
	after := constrain(before, profile, Facts{}, runner)
	_, err = link(after, profile)
	assert.NilError(t, err)
	assert.Check(t, reflect.DeepEqual(before, lowered()), "constrain changed its input")
	assert.Check(t, reflect.DeepEqual(after, constrain(lowered(), profile, Facts{}, runner)), "link changed its input")
	assert.Check(t, !reflect.DeepEqual(before.nodes, after.nodes), "the limits changed nothing")
}
