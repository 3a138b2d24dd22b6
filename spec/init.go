package spec

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"cuelang.org/go/cue/format"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/e2eyml"
	"github.com/cuebox/cuebox/spec/internal/source"
)

// Init returns the text of a first cuebox.cue for the repository at dir: its
// e2e.yml converted, or else a profile for its Compose file, or else one without containers.
func Init(ctx context.Context, dir string, environ []string) (content []byte, err error) {
	root, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	var text string
	if path := root.Find(e2eyml.Path); path != "" {
		text, err = initFromE2E(ctx, root, Options{File: path, Environ: environ})
	} else if compose.Discover(root) != nil {
		text, err = initFromCompose(ctx, root, environ)
	} else {
		text = initWithoutCompose(root)
	}
	if err != nil {
		return nil, err
	}
	return format.Source([]byte(text))
}

func initFromE2E(ctx context.Context, root source.Root, opts Options) (string, error) {
	s, err := Load(ctx, string(root), opts)
	if err != nil {
		return "", err
	}
	// The Compose file is not needed to convert, and may want variables that only CI has.
	name := s.names[0]
	if err := s.draft(name, s.resolve(name)).problems.Err(); err != nil {
		return "", err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "// Converted from %s, which is no longer read once this file exists.\n", e2eyml.Path)
	for _, warning := range s.document.warnings {
		fmt.Fprintf(&text, "// Its key %s is unknown, and was left out.\n", warning.Field)
	}
	text.WriteString(cuefile.Text(s.document.tree))
	return text.String(), nil
}

func initWithoutCompose(root source.Root) string {
	step := "// This fails until you put your own test command here.\n" +
		`validate: steps: test: {run: "echo 'add a test command to cuebox.cue'; exit 1"` + hostShell() + "}"
	if command, variables := testCommand(root); command != "" {
		step = "validate: steps: test: run: " + command
		if variables != "" {
			step = "// Steps see no variable of yours that is not listed.\npass_env: " + variables + "\n\n" + step
		}
	}
	return `// Check this file with "cuebox check", and run it with "cuebox run".
profiles: e2e: {
	extends: "process-e2e"

	// To test a server, start it here. Steps find it at $CUEBOX_ADDR_WEB.
	// provision: processes: web: run: "./server --port $PORT"
	// provision: ready: web: http: "http://web/health"

	` + step + "\n}\n"
}

// testCommand returns, as CUE lists, the usual test command for what the repository holds and the variables that it reads.
func testCommand(root source.Root) (command, variables string) {
	for _, kind := range []struct{ file, holds, command, variables string }{
		{"Makefile", `(?m)^test\s*:`, `["make", "test"]`, ""},
		{"go.mod", "", `["go", "test", "./..."]`, `["GO*"]`},
		{"Cargo.toml", "", `["cargo", "test"]`, `["CARGO_*", "RUST*"]`},
		{"package.json", `"test"\s*:\s*"(?:[^e]|e[^c])`, `["npm", "test"]`, ""}, // npm's own placeholder is an echo
	} {
		if text, err := root.Read(kind.file); err == nil && regexp.MustCompile(kind.holds).Match(text) {
			return kind.command, kind.variables
		}
	}
	return "", ""
}

// hostShell returns the field that a host script needs where there may be no sh.
func hostShell() string {
	if runtime.GOOS == "windows" {
		return `, shell: "powershell"`
	}
	return ""
}
