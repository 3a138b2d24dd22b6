package compose

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// positions maps resources to where they are first written, and their keys to where they are last.
func (j *job) positions() map[string]source.Position {
	positions := map[string]source.Position{}
	for _, l := range j.layers {
		if l.borrowed {
			continue
		}
		for _, section := range l.Fields() {
			for _, resource := range section.Fields() {
				name := section.Key + "." + resource.Key
				positions[name] = cmp.Or(positions[name], resource.Pos)
				for _, key := range resource.Fields() {
					positions[name+"."+key.Key] = key.Pos
				}
			}
		}
	}
	return positions
}

// locate returns where the longest part of a path is written, in the given file or else in any.
func (j *job) locate(file string, path ...string) source.Position {
	var best source.Position
	deepest := 0
	for _, l := range j.layers {
		if file != "" && l.path != file {
			continue
		}
		if n, depth := descend(l.Node, path); depth > deepest || depth == deepest && depth > 0 && !l.borrowed {
			best, deepest = n.Pos, depth
		}
	}
	return best
}

// descend follows a path, whose keys may have been split at their own dots, as far as it leads.
func descend(n *tree.Node, path []string) (*tree.Node, int) {
	for length := len(path); length > 0; length-- {
		key := strings.Join(path[:length], ".")
		child := n.Get(key)
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.Items()) {
			child = n.Items()[i]
		}
		if child != nil {
			found, depth := descend(child, path[length:])
			return found, depth + length
		}
	}
	return n, 0
}

// search returns the first scalar whose text is accepted.
func (j *job) search(accept func(string) bool) source.Position {
	var walk func(n *tree.Node) source.Position
	walk = func(n *tree.Node) source.Position {
		if n.Text != "" && accept(n.Text) {
			return n.Pos
		}
		for _, child := range n.Children {
			if pos := walk(child); pos.File != "" {
				return pos
			}
		}
		return source.Position{}
	}
	for _, l := range j.layers {
		if pos := walk(l.Node); pos.File != "" {
			return pos
		}
	}
	return source.Position{}
}

// compose-go's errors and warnings are text. These find the place that one speaks of.
var (
	validating    = regexp.MustCompile(`(?s)^validating (.+?): (.*)$`)
	dottedPath    = regexp.MustCompile(`\b(?:services|networks|volumes|secrets|configs|models|jobs)(?:\.[\w-]+|\.?\[[\w.-]*\])+`)
	namedResource = regexp.MustCompile(`\b(service|network|volume|secret|config) "([^"]+)"`)
	extraKey      = regexp.MustCompile(`additional properties '([^']+)'`)
	unknownNeed   = regexp.MustCompile(`depends on undefined service "([^"]+)"`)
	unsetVariable = regexp.MustCompile(`^The "(\w+)" variable is not set`)
)

// explain turns an error from compose-go into problems.
func (j *job) explain(err error) source.Problems {
	var problems source.Problems
	if _, ours := errors.AsType[source.Problems](err); ours {
		source.Add(&problems, j.Pos, j.Field, err)
	} else if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			problems = append(problems, j.explain(part)...)
		}
	} else {
		problems = append(problems, j.place(err.Error()))
	}
	return problems
}

func (j *job) place(message string) source.Problem {
	var file string
	if match := validating.FindStringSubmatch(message); match != nil {
		file, message = match[1], strings.TrimSpace(match[2])
	}
	var path []string
	if dotted := dottedPath.FindString(message); dotted != "" {
		path = strings.FieldsFunc(dotted, func(r rune) bool { return strings.ContainsRune(".[]", r) })
	} else if match := namedResource.FindStringSubmatch(message); match != nil {
		path = []string{match[1] + "s", match[2]}
	}
	var problem source.Problem
	problem.Message, problem.Fix, _ = strings.Cut(j.tidy(message), "\n")
	if match := extraKey.FindStringSubmatch(message); match != nil {
		path = append(path, match[1])
	}
	if match := unknownNeed.FindStringSubmatch(message); match != nil {
		path = append(path, "depends_on", match[1])
		if near := source.Nearest(match[1], j.serviceNames()); near != "" {
			problem.Fix = fmt.Sprintf("did you mean %q?", near)
		}
	}
	if len(path) > 0 && (extraKey.MatchString(message) || strings.HasSuffix(message, " false schema")) {
		problem = source.Problem{Field: strings.Join(path, "."), Message: "unknown Compose key"}
		if near := source.Nearest(path[len(path)-1], knownKeys(path[:len(path)-1])); near != "" {
			problem.Fix = fmt.Sprintf("did you mean %q?", near)
		}
	}
	if problem.Pos = j.locate(file, path...); problem.Pos.File == "" {
		// A message such as "invalid containerPort: 80a" ends with the value at fault.
		value := strings.Trim(message[strings.LastIndex(message, " ")+1:], `"'`)
		problem.Pos = j.search(func(text string) bool {
			return value != "" && strings.Contains(":"+text+":", ":"+value+":")
		})
	}
	if problem.Pos.File == "" {
		problem.Pos = j.Pos
		if file = cmp.Or(file, j.configs[0].Filename); file != overlayName {
			problem.Pos = source.Position{File: j.root.Name(file)}
		}
	}
	return problem
}

func (j *job) serviceNames() (names []string) {
	for _, l := range j.layers {
		for _, service := range l.Get("services").Fields() {
			names = append(names, service.Key)
		}
	}
	return names
}

// tidy takes out of a message what is of this machine or of compose-go's workings.
func (j *job) tidy(message string) string {
	return strings.NewReplacer(
		string(j.root)+string(filepath.Separator), "",
		": invalid compose project", "",
		"decoding failed due to the following error(s):\n\n", "",
		".[]", "",
		"a array", "a list",
	).Replace(strings.TrimSpace(message))
}

// warnings restates what compose-go logged.
func (j *job) warnings(logged []string) source.Problems {
	var warnings source.Problems
	slices.Sort(logged)
	for _, message := range slices.Compact(logged) {
		if match := unsetVariable.FindStringSubmatch(message); match != nil {
			use := regexp.MustCompile(`\$\{?` + match[1] + `\b`)
			warnings = append(warnings, source.Problem{
				Pos:     j.search(use.MatchString),
				Message: fmt.Sprintf("the variable %s is not set, so it is empty", match[1]),
				Fix:     fmt.Sprintf("set it in the profile's env, or write ${%s:-} if that is meant", match[1]),
			})
		} else {
			warnings = append(warnings, j.place(message))
		}
	}
	return warnings
}

// knownKeys returns the keys that Compose allows at the top of a file or in a service.
func knownKeys(path []string) []string {
	var t reflect.Type
	switch {
	case len(path) == 0:
		t = reflect.TypeFor[types.Project]()
	case len(path) == 2 && path[0] == "services":
		t = reflect.TypeFor[types.ServiceConfig]()
	default:
		return nil
	}
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		keys = append(keys, key)
	}
	return keys
}
