package compose

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// The bounds of a project, with its includes, extends, env files and variables expanded.
const (
	maxValues    = 1_000_000
	maxBytes     = 32 << 20
	maxDocuments = 1000
	// fileCost is what loading even an empty file costs, in values.
	fileCost = 100
	// copiesPerValue is how many values compose-go copies in the time that it takes to load one.
	copiesPerValue = 50
)

// budget counts what a project expands to, before the memory or time is spent.
type budget struct{ spent tree.Size }

// spend reports whether the project is still within its bounds.
func (b *budget) spend(size tree.Size) bool {
	b.spent = b.spent.Plus(size)
	return !b.exceeded()
}

func (b *budget) exceeded() bool {
	return b.spent.Exceeds(tree.Size{Values: maxValues, Bytes: maxBytes})
}

// metered returns a lookup that pays for each value, and gives empty ones once the budget is gone.
func (b *budget) metered(lookup func(string) (string, bool)) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := lookup(name)
		if !b.spend(tree.Size{Bytes: int64(len(value))}) {
			return "", true
		}
		return value, ok
	}
}

var withOperator = regexp.MustCompile(`\$\{\w+:?[-+?]`)

// spendOnTemplate pays for interpolating a text. compose-go reads the rest of the line again for each ${NAME:-...}.
func (b *budget) spendOnTemplate(text string) bool {
	for line := range strings.Lines(text) {
		if strings.Count(line, "${") > 1 {
			b.spend(tree.Size{Bytes: int64(len(line)) * int64(len(withOperator.FindAllStringIndex(line, -1)))})
		}
	}
	return !b.exceeded()
}

func tooLarge(pos source.Position) source.Problems {
	return source.Problems{{
		Pos:     pos,
		Message: fmt.Sprintf("the project expands beyond the limit of %s", tree.Size{Values: maxValues, Bytes: maxBytes}),
		Fix:     "look for variables, includes, extends or env files that repeat each other",
	}}
}

// spendOnExtends pays for the copies that compose-go makes of each service's bases, and of the files that hold them.
func (j *job) spendOnExtends() error {
	services, sizes, files := map[service][]*tree.Node{}, map[service]tree.Size{}, map[string]tree.Size{}
	for _, l := range j.layers {
		files[l.path] = files[l.path].Plus(l.Size())
		for _, n := range l.Get("services").Fields() {
			s := service{l.path, n.Key}
			services[s], sizes[s] = append(services[s], n), sizes[s].Plus(n.Size())
		}
	}
	for _, l := range j.layers {
		for _, n := range l.Get("services").Fields() {
			seen, merges := map[service]bool{}, int64(1)
			for base, ok := j.baseOf(n, l.path); ok && !l.borrowed && !seen[base]; {
				if file := j.extended[n]; file != "" {
					// What comes from another file is merged anew for each service, at each step of the chain.
					j.vars.budget.spend(tree.Size{Values: files[file].Values / copiesPerValue})
					merges++
				}
				if !j.vars.budget.spend(tree.Size{Values: sizes[base].Values * max(merges-1, 1), Bytes: sizes[base].Bytes}) {
					return tooLarge(n.Pos)
				}
				seen[base] = true
				if len(services[base]) == 0 {
					break
				}
				n = services[base][0]
				base, ok = j.baseOf(n, base.file)
			}
		}
	}
	return nil
}

// service names a service in one file.
type service struct{ file, name string }

// baseOf returns the service that n, which is written in file, extends.
func (j *job) baseOf(n *tree.Node, file string) (service, bool) {
	name := cmp.Or(n.Get("extends", "service"), n.Get("extends")).Value()
	name, _ = j.vars.preview(name)
	return service{cmp.Or(j.extended[n], file), name}, name != ""
}
