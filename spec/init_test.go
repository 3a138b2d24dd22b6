package spec_test

import (
	"errors"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/spec"
)

// Whatever a repository's tasks hold, init ends, and writes a spec that loads.
func TestInitReadsDamagedTasks(t *testing.T) {
	t.Parallel()
	archive, err := txtar.ParseFile("testdata/init_tasks.txtar")
	assert.NilError(t, err)
	repositories := map[string][]txtar.File{}
	var names []string
	for _, file := range archive.Files {
		if name, ok := strings.CutPrefix(file.Name, "$ init "); ok {
			names = append(names, name)
		} else {
			dir, _, _ := strings.Cut(file.Name, "/")
			repositories[dir] = append(repositories[dir], file)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"", " ", "\n", "$", "$(", "${", "(", ")", "\"", "'", "{{", "\\", "|", "&", "-", "--", "=", "*", "..", "$@", "\x1b", "\"\"", " & "}
	for round := range 10 * len(names) {
		files := map[string]string{}
		for _, file := range repositories[names[round%len(names)]] {
			text := string(file.Data)
			for n := 0; n < 3 && text != "" && !strings.Contains(text, "services:") && path.Ext(file.Name) != ".example"; n++ {
				at := random.IntN(len(text))
				text = text[:at] + pieces[random.IntN(len(pieces))] + text[min(len(text), at+random.IntN(6)):]
			}
			files[strings.SplitN(file.Name, "/", 2)[1]] = text
		}
		proposal, err := spec.Propose(t.Context(), repository(t, files), nil, func(*spec.Profile) error { return nil })
		if _, refused := errors.AsType[spec.Problems](err); !refused {
			assert.NilError(t, err, "%q", files)
		}
		for _, problem := range proposal.Problems {
			assert.Check(t, problem.Pos.File != "cuebox.cue", "%s\n%s", problem, proposal.Content)
		}
	}
}
