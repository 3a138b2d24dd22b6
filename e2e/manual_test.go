package e2e

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

// pages returns the text of the README and of every page of the manual, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("../docs/*.md")
	assert.NilError(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, "../README.md") {
		text, err := os.ReadFile(path)
		assert.NilError(t, err)
		texts[path] = string(text)
	}
	return texts
}

func TestEverySpecInTheManualIsValid(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, `
-- compose.yaml --
services:
  web: {image: nginx, ports: ["8080:80"]}
  proxy: {image: nginx, ports: ["8081:80"]}
  db: {image: postgres}
  cache: {image: redis}
  migrate: {image: postgres, depends_on: [db]}
-- db/seed.sql --
-- e2e/api/api_test.go --
-- tests/home.test.mjs --
-- tests/test_orders.py --
`)
	// A fragment may build on this profile, and may show no steps of its own.
	const base = "\nprofiles: e2e: validate: steps: placeholder: run: \"true\"\n"
	checked := 0
	for path, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```cue\n(.*?)```").FindAllStringSubmatch(text, -1) {
			f.write("cuebox.cue", block[1]+base)
			check := f.start("check")
			assert.Check(t, check.wait() == 0, "%s:\n%s\n%s", path, block[1], check.output())
			checked++
		}
	}
	assert.Assert(t, checked > 0)
}

// A manual that grows with each feature is soon not read. Words are counted as wc -w counts them.
func TestTheManualsLengthIsLimited(t *testing.T) {
	t.Parallel()
	const limit = 28_000
	words := 0
	for path, text := range pages(t) {
		if filepath.Base(path) != "cli.md" {
			words += len(strings.Fields(text))
		}
	}
	assert.Assert(t, words < limit, "the README and docs have %d words without the generated cli.md, and must stay under %d", words, limit)
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	texts := pages(t)
	for path, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			_, err := os.Stat(target)
			assert.Check(t, err, path)
			assert.Check(t, link[2] == "" || slices.Contains(anchors(texts[target]), link[2]), "%s: no heading for %s", path, link[0])
		}
		listed := strings.Contains(texts["../README.md"], "(docs/"+filepath.Base(path)+")")
		assert.Check(t, listed || path == "../README.md", "the README does not list %s", path)
	}
}

// Each line of code in a recipe must stand in the example that it links to, which other tests run.
func TestTheRecipesQuoteTheirExamples(t *testing.T) {
	t.Parallel()
	example, code := regexp.MustCompile(`\]\(\.\./e2e/(examples/[^)]*)\)`), regexp.MustCompile("(?s)\n```(?:cue|yaml)?\n([^`]*)\n```\n")
	recipes, _, _ := strings.Cut(pages(t)["../docs/recipes.md"], "\n## From Compose's commands\n")
	for _, recipe := range strings.Split(recipes, "\n## ")[1:] {
		title, _, _ := strings.Cut(recipe, "\n")
		link := example.FindStringSubmatch(recipe)
		assert.Assert(t, link != nil, "%s links to no example", title)
		files := textBelow(t, link[1])
		for _, block := range code.FindAllStringSubmatch(recipe, -1) {
			for line := range strings.Lines(block[1]) {
				line = strings.TrimSpace(line)
				comment := strings.HasPrefix(line, "// ") || strings.HasPrefix(line, "# ")
				assert.Check(t, comment || strings.Contains(files, line), "%s: %s lacks %s", title, link[1], line)
			}
		}
	}
}

// textBelow returns the text of a file, or of all files in a folder.
func textBelow(t *testing.T, root string) string {
	t.Helper()
	var all []byte
	assert.NilError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		all = append(all, text...)
		return err
	}))
	return string(all)
}

func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		name := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}
