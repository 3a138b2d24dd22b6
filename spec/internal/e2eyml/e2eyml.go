// Package e2eyml reads e2e/e2e.yml, the format of the tools that cuebox replaces, as a spec.
package e2eyml

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Path is where a repository keeps the file.
const Path = "e2e/e2e.yml"

// Convert returns the spec that an e2e.yml stands for, and warnings about keys that it does not know.
func Convert(file *tree.Node, parseDuration func(string) (time.Duration, error)) (spec *tree.Node, warnings source.Problems, err error) {
	c := converter{parseDuration: parseDuration, profile: &tree.Node{Kind: tree.Map, Pos: file.Pos}}
	if !c.expect(file, "", tree.Map, "a map with keys such as test_command") {
		return nil, nil, c.problems
	}
	if len(file.Fields()) == 0 {
		return nil, nil, source.Problems{{Pos: file.Pos, Message: "the file is empty", Fix: "it needs a test_command, as in test_command: pytest e2e/tests"}}
	}
	c.warnOfUnknown(file, "", "name", "compose_file", "health_checks", "test_command", "timeout", "env", "cleanup")

	c.set(text(file.Pos, "compose-e2e"), "extends")
	c.env(written(file, "env"))
	c.composeFiles(cmp.Or(written(file, "compose_file"), text(file.Pos, "e2e/compose.yml")))
	c.healthChecks(written(file, "health_checks"))
	c.testCommand(written(file, "test_command"))
	c.set(written(file, "cleanup"), "teardown", "cleanup")
	c.set(c.duration(written(file, "timeout"), "timeout"), "constraints", "timeout")

	return tree.Nest(c.profile.Named("", file.Pos), "profiles", profileName(file.Get("name").Value())), source.Sorted(c.warnings), c.problems.Err()
}

type converter struct {
	parseDuration      func(string) (time.Duration, error)
	profile            *tree.Node
	problems, warnings source.Problems
}

// written returns the value of a key, or nil if it is absent or left blank.
func written(n *tree.Node, key string) *tree.Node {
	if value := n.Get(key); !value.Is(tree.Null) {
		return value
	}
	return nil
}

func text(pos source.Position, value string) *tree.Node {
	return &tree.Node{Kind: tree.String, Pos: pos, Text: value}
}

func (c *converter) set(value *tree.Node, path ...string) {
	if value != nil {
		c.profile = tree.Merge(c.profile, tree.Nest(value, path...))
	}
}

func (c *converter) expect(n *tree.Node, field string, kind tree.Kind, want string) bool {
	if n != nil && n.Kind != kind {
		c.problems = append(c.problems, source.Problem{Pos: n.Pos, Field: field, Message: fmt.Sprintf("expected %s, found %s", want, n.Describe())})
	}
	return n.Is(kind)
}

func (c *converter) warnOfUnknown(n *tree.Node, field string, known ...string) {
	for _, child := range n.Fields() {
		if !slices.Contains(known, child.Key) && !strings.HasPrefix(child.Key, "x-") {
			c.warnings = append(c.warnings, source.Problem{
				Pos: child.Pos, Field: tree.Join(field, child.Key), Message: "unknown key, ignored", Fix: source.Suggest(child.Key, known),
			})
		}
	}
}

var (
	accent    = regexp.MustCompile(`\p{Mn}`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

func profileName(name string) string {
	name = accent.ReplaceAllString(norm.NFD.String(name), "")
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(name, "-"), "-."), "e2e")
}

// env takes a map, or a list of NAME=VALUE as Compose does.
func (c *converter) env(env *tree.Node) {
	if !env.Is(tree.List) {
		c.set(env, "env")
	}
	for _, item := range env.Items() {
		if name, value, ok := strings.Cut(item.Text, "="); ok {
			c.set(text(item.Pos, value), "env", name)
		} else {
			c.problems = append(c.problems, source.Problem{Pos: item.Pos, Field: "env", Message: "expected NAME=VALUE, found " + item.Describe()})
		}
	}
}

func (c *converter) composeFiles(files *tree.Node) {
	if files.Kind != tree.List {
		files = &tree.Node{Kind: tree.List, Pos: files.Pos, Children: []*tree.Node{files}}
	}
	c.set(files, "provision", "compose", "files")
}

func (c *converter) healthChecks(checks *tree.Node) {
	c.expect(checks, "health_checks", tree.List, "a list")
	for i, check := range checks.Items() {
		field := fmt.Sprintf("health_checks[%d]", i)
		if !c.expect(check, field, tree.Map, "a map with name and url") {
			continue
		}
		c.warnOfUnknown(check, field, "name", "url", "timeout")
		if written(check, "url") == nil {
			c.problems = append(c.problems, source.Problem{Pos: check.Pos, Field: field, Message: `the key "url" is missing`, Fix: "add one, as in url: http://localhost:8080/health"})
			continue
		}
		name := cmp.Or(strings.TrimSpace(check.Get("name").Value()), fmt.Sprintf("check-%d", i+1))
		for c.profile.Get("provision", "ready", name) != nil {
			name = fmt.Sprintf("%s-%d", name, i+1)
		}
		probe := tree.Nest(check.Get("url"), "http")
		if timeout := c.duration(written(check, "timeout"), field+".timeout"); timeout != nil {
			probe = tree.Merge(probe, tree.Nest(timeout, "timeout"))
		}
		c.set(probe.Named(name, check.Pos), "provision", "ready", name)
	}
}

// testCommand makes a list, since a script would stop at its first failing command and `sh -c` does not.
func (c *converter) testCommand(command *tree.Node) {
	// YAML reads the commands `true` and `false` as booleans.
	if !command.Is(tree.Bool) && !c.expect(command, "test_command", tree.String, "a string") || strings.TrimSpace(command.Text) == "" {
		return
	}
	args := []*tree.Node{text(command.Pos, "sh"), text(command.Pos, "-c"), text(command.Pos, command.Text)}
	c.set(&tree.Node{Kind: tree.List, Pos: command.Pos, Children: args}, "validate", "steps", "test_command", "run")
}

// duration takes seconds, quoted or not, or a time with a unit.
func (c *converter) duration(n *tree.Node, field string) *tree.Node {
	if n == nil {
		return nil
	}
	value := strings.Join(strings.Fields(n.Text), "")
	if strings.Trim(value, "0123456789.") == "" {
		value += "s"
	}
	if duration, err := c.parseDuration(value); err != nil || duration == 0 {
		c.problems = append(c.problems, source.Problem{
			Pos: n.Pos, Field: field, Message: "expected a time of more than zero, found " + n.Describe(), Fix: "write seconds, as in 90, or add a unit, as in 5m",
		})
		return nil
	}
	return text(n.Pos, value)
}
