package daemon

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func TestALinuxSourceKeepsItsSlashes(t *testing.T) {
	here := place{host: countedHost{}, engine: &oneImage{}}
	for source, want := range map[string]string{
		"/var/run/./docker.sock": "/var/run/docker.sock",
		"//var/run/docker.sock":  "//var/run/docker.sock",
		`C:\repo/../near`:        `C:\near`,
	} {
		mounts, err := here.prepareMounts([]runners.Mount{{Type: runners.MountBind, Source: source}}, `C:\workspace`)
		assert.NilError(t, err)
		assert.Check(t, is.Equal(mounts[0].Source, want))
	}
}
