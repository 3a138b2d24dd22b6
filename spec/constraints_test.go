package spec_test

import (
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/spec"
)

func TestSizes(t *testing.T) {
	for written, want := range map[string]string{
		`"512MiB"`: "512MiB", `"512m"`: "512MiB", `"1.5 GiB"`: "1536MiB", `"2MB"`: "2MB", `"100B"`: "100B",
		`512`: "has no unit", `"0B"`: "less than one byte", `"lots"`: "is not a size", `"1iB"`: "is not a size", `"9999999TiB"`: "too large",
	} {
		root := repository(t, map[string]string{"cuebox.cue": "profiles: e2e: constraints: max_output: " + written})
		if profile, err := load(t, root, "", spec.Options{ProvisionOnly: true}); err != nil {
			assert.ErrorContains(t, err, want)
		} else {
			assert.Equal(t, profile.Constraints.MaxOutput.String(), want)
		}
	}
}

func TestAMistakeInAPolicyNamesItsFileInFull(t *testing.T) {
	for name, text := range map[string]string{"a.cue": "constraints: {", "b.cue": "constraints: cpus: int", "c.yaml": "a: [", "d.json": `{"cpus": 1}`} {
		file := filepath.Join(repository(t, map[string]string{name: text}), name)
		_, err := spec.LoadPolicy(t.Context(), file, nil)
		assert.ErrorContains(t, err, filepath.ToSlash(file)+":")
	}
}
