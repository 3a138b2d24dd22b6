package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	// The first rule that a package matches says which of the module's packages it may import.
	rules := []struct{ from, to string }{
		{`^schema$`, `^$`},
		{`^spec`, `^(spec|schema)`},
		{`^runners/internal/\w+test$`, `^(runners|e2e/testbed)`},
		{`^runners`, `^runners`},
		{`^engine/event$`, `^$`},
		{`^engine/plan`, `^(spec$|spec/toposort$|runners$|engine/plan|engine/internal/(hostpath|script|rules|symbol|legacy)$)`},
		{`^engine/plan`, `^(spec$|runners$|engine/plan|engine/internal/(hostpath|script|rules|symbol|legacy)$)`},
		{`^engine$`, `^(spec$|runners$|runners/daemon$|engine/)`},
		{`^engine`, `^(spec$|runners$|runners/atomicfile$|engine/)`},
		{`^cmd`, `^(schema|spec|runners|engine|cmd)`},
		{`^e2e`, ``},
	}
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	assert.NilError(t, err)
	packages := 0
next:
	for line := range strings.Lines(string(listed)) {
		fields := strings.Fields(line)
		name := strings.TrimPrefix(fields[0], module)
		for _, rule := range rules {
			if !regexp.MustCompile(rule.from).MatchString(name) {
				continue
			}
			packages++
			for _, imported := range fields[1:] {
				own, ours := strings.CutPrefix(imported, module)
				assert.Check(t, !ours || regexp.MustCompile(rule.to).MatchString(own), "%s imports %s", name, own)
				assert.Check(t, !strings.HasPrefix(imported, "cuelang.org/") || regexp.MustCompile(`^(spec|schema)`).MatchString(name), "%s imports CUE", name)
			}
			continue next
		}
		t.Errorf("no rule places the package %s", name)
	}
	assert.Assert(t, packages > len(rules))
}
