package spec_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/spec"
)

// meaning returns a profile without what depends on how and where it is written.
func meaning(t *testing.T, root string) string {
	t.Helper()
	profile, err := load(t, root, "", spec.Options{})
	assert.NilError(t, err)
	profile.Files, profile.SpecFiles, profile.Warnings, profile.Constraints.Written = nil, nil, nil, nil
	lines := slices.DeleteFunc(flatten("", reflect.ValueOf(profile)), func(line string) bool { return strings.Contains(line, "Pos") })
	return strings.ReplaceAll(strings.Join(lines, "\n"), root, "")
}

func asUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesReadAlikeHoweverSaved(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	savers := map[string]func(string) string{
		"BOM":       func(text string) string { return "\ufeff" + text },
		"CRLF":      crlf,
		"UTF-16 LE": func(text string) string { return asUTF16(binary.LittleEndian, "\ufeff"+crlf(text)) },
		"UTF-16 BE": func(text string) string { return asUTF16(binary.BigEndian, "\ufeff"+text) },
	}
	stack := map[string]string{
		"e2e/compose.yml": "include: [lib/db.yml]\nservices:\n  web:\n    extends: {file: base.yml, service: base}\n    image: nginx:${TAG}\n    env_file: web.env\n",
		"e2e/base.yml":    "services:\n  base:\n    command:\n    - |\n      one\n      two\n",
		"e2e/lib/db.yml":  "services:\n  db:\n    image: postgres\n",
		"e2e/.env":        "TAG=1\n",
		"e2e/web.env":     "PLACE=café\nLINES=\"a\nb\"\n",
	}
	for name, text := range map[string]string{
		"cuebox.cue":     "profiles: e2e: {\nextends: \"compose-e2e\"\nvalidate: steps: t: run: \"\"\"\n\té\n\tb\n\t\"\"\"\n}\n",
		"e2e/cuebox.cue": "package e2e\nprofiles: e2e: {\nextends: \"compose-e2e\"\nvalidate: steps: t: run: \"é\"\n}\n",
		"cuebox.yaml":    "profiles:\n e2e:\n  extends: compose-e2e\n  validate:\n   steps:\n    t:\n     run: |\n      é\n      b\n",
		"cuebox.json":    `{"profiles": {"e2e": {"extends": "compose-e2e",` + "\n" + `"validate": {"steps": {"t": {"run": "é"}}}}}}`,
		"e2e/e2e.yml":    "test_command: |\n  é\n  b\n",
	} {
		saved := func(save func(string) string) string {
			files := map[string]string{name: save(text)}
			for name, text := range stack {
				files[name] = save(text)
			}
			return repository(t, files)
		}
		want := meaning(t, saved(strings.Clone))
		assert.Assert(t, cmp.Contains(want, "PLACE] = café"))
		for how, save := range savers {
			assert.Equal(t, meaning(t, saved(save)), want, "%s saved with %s", name, how)
		}
	}
}

func TestRefusals(t *testing.T) {
	repeat := func(count int, format string) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i+1, i)
		}
		return text.String()
	}
	laughs := "x-0: &a0 [ha]\n" + repeat(40, "x-%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n")
	const expands = "the file expands beyond the limit of 500000 values, 16 MiB of text or 100 levels"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"size":            {map[string]string{"cuebox.cue": strings.Repeat(" ", 4<<20+1)}, "cuebox.cue: the file is larger than the limit of 4 MiB"},
		"steps":           {map[string]string{"cuebox.yaml": "profiles: {e2e: {validate: {steps: {" + repeat(5001, "s%[1]d: {run: a%[2]d},") + "}}}}"}, "has 5001 steps, and the limit is 5000"},
		"services":        {map[string]string{"compose.yaml": "services:\n" + repeat(501, "  s%[1]d: {image: a%[2]d}\n")}, "compose.yaml:1:1: the project has 501 services, and the limit is 500"},
		"replicas":        {map[string]string{"compose.yaml": "services: {a: {image: a, scale: 1000000000}}"}, "compose.yaml:1:12: services.a: its replicas take the project beyond the limit of 2000 containers"},
		"spec aliases":    {map[string]string{"cuebox.yaml": laughs}, "cuebox.yaml: " + expands},
		"compose aliases": {map[string]string{"compose.yaml": "include: [lib.yaml]", "lib.yaml": laughs}, "lib.yaml: " + expands},
		"nesting":         {map[string]string{"cuebox.json": strings.Repeat("[", 200) + strings.Repeat("]", 200)}, "cuebox.json: " + expands},
		"code page":       {map[string]string{"cuebox.yaml": "profiles:\n  caf\xe9: {}"}, "cuebox.yaml:2: this line is not UTF-8 text"},
		"unmarked UTF-16": {map[string]string{"cuebox.yaml": asUTF16(binary.LittleEndian, "profiles: {}")}, "or UTF-16 with a byte order mark"},
		"included env": {
			map[string]string{"compose.yaml": "include: [lib/db.yaml]", "lib/db.yaml": "services: {}", "lib/.env": asUTF16(binary.LittleEndian, "\ufeffA=b")},
			"lib/.env: the env file of an included project cannot be UTF-16",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, repository(t, c.files), "", spec.Options{ProvisionOnly: true})
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestLinkedComposeFileKeepsItsOwnFolder(t *testing.T) {
	root := repository(t, map[string]string{"shared/stack.yaml": "services: {web: {build: ./web}}"})
	if err := os.Symlink(filepath.Join("shared", "stack.yaml"), filepath.Join(root, "compose.yaml")); err != nil {
		testbed.Missing(t, "symbolic links: "+err.Error())
	}
	profile, err := load(t, root, "", spec.Options{ProvisionOnly: true})
	assert.NilError(t, err)
	assert.Equal(t, profile.Provision.Compose.Project.Services["web"].Build.Context, filepath.Join(root, "web"))

	assert.NilError(t, os.Remove(filepath.Join(root, "shared", "stack.yaml")))
	_, err = load(t, root, "", spec.Options{ProvisionOnly: true})
	assert.ErrorContains(t, err, "compose.yaml is a link to shared/stack.yaml, which does not exist")
}

func TestProfilesShareNothing(t *testing.T) {
	t.Setenv("TAG", "of this process")
	s, err := spec.Load(t.Context(), repository(t, map[string]string{
		"compose.yaml": `services: {web: {image: "nginx:${TAG:-none}"}, tests: {image: tests, profiles: [test]}}`,
		"cuebox.cue": `profiles: [string]: extends: "compose-e2e"
			profiles: {a: {}, b: env: OTHER: 1, c: env: TAG: 1, d: env: TAG: 2, e: secrets: TAG: env: "T"}
			profiles: f: validate: steps: t: {service: "tests", fresh: true}`,
	}), spec.Options{ProvisionOnly: true})
	assert.NilError(t, err)
	want := map[string]string{
		"a": "nginx:none 1", "b": "nginx:none 1", "c": "nginx:1 1", "d": "nginx:2 1", "e": "nginx:${CUEBOX_SECRET_TAG} 1", "f": "nginx:none 2",
	}
	var wg sync.WaitGroup
	for _, name := range slices.Repeat(s.Names(), 2) {
		wg.Go(func() {
			if profile, err := s.Profile(t.Context(), name); assert.Check(t, err) {
				services := profile.Provision.Compose.Project.Services
				assert.Check(t, cmp.Equal(fmt.Sprintf("%s %d", services["web"].Image, len(services)), want[name]), name)
				clear(services)
			}
		})
	}
	wg.Wait()
}

func TestCancelledIsNoProblem(t *testing.T) {
	s, err := spec.Load(t.Context(), repository(t, map[string]string{"compose.yaml": "services: {web: {image: nginx}}"}), spec.Options{})
	assert.NilError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.Profile(ctx, "")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestInitKeepsTheMeaningOfE2EYML(t *testing.T) {
	root := repository(t, map[string]string{
		"e2e/compose.yml": "services: {web: {image: nginx}}",
		"e2e/e2e.yml": `name: 2nd try
health_checks: [{name: 'a "b"', url: "http://localhost:1/?a=\\(b)", timeout: 1.5}, {name: "#c", url: "http://[::1]:2"}]
test_command: "a\\\n\t\"\"\"\r\n  b  \n\n"
env: {A: 010, _B: True, if: null, string: '\n', package: ""}
timeout: "90"
`,
	})
	want := meaning(t, root)
	content, err := spec.Init(t.Context(), root, nil)
	assert.NilError(t, err)
	assert.NilError(t, os.WriteFile(filepath.Join(root, "cuebox.cue"), content, 0o644))
	assert.NilError(t, os.Remove(filepath.Join(root, "e2e", "e2e.yml")))
	assert.Equal(t, meaning(t, root), want)
}

func TestInitWithoutComposeLoads(t *testing.T) {
	for _, files := range []map[string]string{nil, {"go.mod": ""}, {"Makefile": "test:\n"}} {
		assertInitLoads(t, repository(t, files))
	}
}

func assertInitLoads(t *testing.T, dir string) {
	t.Helper()
	content, err := spec.Init(t.Context(), dir, nil)
	assert.NilError(t, err, dir)
	_, err = load(t, dir, "", spec.Options{File: filepath.Join(repository(t, map[string]string{"cuebox.cue": string(content)}), "cuebox.cue")})
	assert.Check(t, err, "%s:\n%s", dir, content)
}

// TestCorpus loads what Docker Compose loads, and refuses what it refuses.
func TestCorpus(t *testing.T) {
	corpus := testbed.Corpus(t)
	table, err := os.ReadFile(filepath.Join(corpus, "loads.tsv"))
	assert.NilError(t, err)
	rows := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	assert.Assert(t, len(rows) > 0)
	for _, row := range rows {
		path, verdict, _ := strings.Cut(row, "\t")
		dir, file := filepath.Split(filepath.Join(corpus, path))
		_, err := load(t, dir, "compose-e2e", spec.Options{File: dir + file, ProvisionOnly: true, Environ: []string{"HOME=" + corpus, "PWD=" + dir}})
		assert.Check(t, (err == nil) == (verdict == "ok"), "%s: Compose says %s; we say %v", path, verdict, err)
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "250ms": 250 * time.Millisecond, "1.1s": 1100 * time.Millisecond, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour,
	} {
		got, err := spec.ParseDuration(text)
		assert.NilError(t, err)
		assert.Equal(t, got, want, text)
	}
	for text, want := range map[string]string{
		"30": "has no unit", "": "not a duration", "-1s": "not a duration", "1w": "not a duration", "1h30": "not a duration", "999999d": "too long",
	} {
		_, err := spec.ParseDuration(text)
		assert.ErrorContains(t, err, want, text)
	}
}

// BenchmarkCheck loads a spec and every profile in it.
func BenchmarkCheck(b *testing.B) {
	for _, shape := range []struct{ name, line string }{
		{"steps", `profiles: e2e: validate: steps: s%d: run: "true"`},
		{"profiles", `profiles: p%d: validate: steps: s: run: "true"`},
		{"compose-profiles", `profiles: p%d: {extends: "compose-e2e", env: OTHER: %[1]d, validate: steps: s: run: "true"}`},
		{"compose-projects", `profiles: p%d: {extends: "compose-e2e", env: TAG: %[1]d, validate: steps: s: run: "true"}`},
	} {
		for _, count := range []int{100, 1000} {
			b.Run(fmt.Sprint(shape.name, "-", count), func(b *testing.B) {
				var text strings.Builder
				for i := range count {
					fmt.Fprintf(&text, shape.line+"\n", i)
				}
				root := repository(b, map[string]string{"cuebox.cue": text.String(), "compose.yaml": `services: {web: {image: "nginx:${TAG:-1}"}}`})
				for b.Loop() {
					s, err := spec.Load(b.Context(), root, spec.Options{})
					assert.NilError(b, err)
					for _, name := range s.Names() {
						_, err := s.Profile(b.Context(), name)
						assert.NilError(b, err)
					}
				}
			})
		}
	}
}
