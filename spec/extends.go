package spec

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/schema"
	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// composeBuiltin is the built-in whose heirs look for a Compose file.
const composeBuiltin = "compose-e2e"

var builtins = sync.OnceValue(func() *tree.Node {
	return cuefile.Trusted(schema.Builtins()).Get("builtins")
})

func builtin(name string) *tree.Node { return builtins().Get(strings.TrimPrefix(name, "profile.")) }

// lineage is a profile laid over all that it extends.
type lineage struct {
	tree *tree.Node
	// builtin is the built-in that it descends from, if any.
	builtin string
	// problems says why a part of the lineage is missing.
	problems Problems
}

// resolve applies extends. Results are kept, so that a long chain is merged once.
func (s *Spec) resolve(name string) lineage {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.resolveAfter(name, nil)
}

func (s *Spec) resolveAfter(name string, heirs []string) lineage {
	if known, ok := s.lineages[name]; ok {
		return known
	}
	own := s.profiles[name]
	resolved := s.parentOf(own, append(heirs, name))
	resolved.tree = tree.Merge(resolved.tree, own)
	s.lineages[name] = resolved
	return resolved
}

func (s *Spec) parentOf(child *tree.Node, chain []string) lineage {
	extends := child.Get("extends")
	if !extends.Is(tree.String) {
		return lineage{}
	}
	parent := extends.Text
	problem := Problem{Pos: extends.Pos, Field: tree.Join("profiles", child.Key) + ".extends"}
	switch start := slices.Index(chain, parent); {
	case builtin(parent) != nil && (s.profiles[parent] == nil || parent == child.Key):
		return lineage{tree: builtin(parent), builtin: builtin(parent).Key}
	case s.profiles[parent] == nil:
		others := slices.DeleteFunc(s.Names(), func(name string) bool { return name == child.Key })
		problem.Message = fmt.Sprintf("unknown profile %q", parent)
		problem.Fix = source.Suggest(parent, append(others, builtins().Keys()...))
	case start >= 0:
		problem.Message = "profiles extend each other in a cycle: " + strings.Join(chain[start:], " -> ") + " -> " + parent
		problem.Fix = "move what they share into a profile that extends none of them"
	default:
		return s.resolveAfter(parent, chain)
	}
	return lineage{problems: Problems{problem}}
}
