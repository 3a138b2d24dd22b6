// Package dockerfile reads what an image build depends on, and packs its context.
package dockerfile

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// File is a parsed Dockerfile, narrowed to the stages that its target needs.
type File struct {
	// written is the text as it was read, and text as it is after any rebasing.
	written, text []byte
	images        []imageUse
	// sources holds the patterns, relative to the context, that instructions read.
	sources []string
	// fetches is set if the build may take in what no digest covers, such as a URL that it adds.
	fetches bool
}

// imageUse is one mention of an outside image, with its place in the text.
type imageUse struct {
	ref, written string
	first, last  int
}

type stage struct {
	name    string
	uses    []imageUse
	sources []string
	fetches bool
}

// parse reads a Dockerfile as a build of source would.
func parse(name string, text []byte, source Source) (*File, error) {
	tree, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("read the Dockerfile: %w", err)
	}
	reader := reader{lexer: shell.NewLex(tree.EscapeToken), args: source.Args, globals: arguments{}}
	reader.definePlatforms(source.Platform)
	for _, node := range tree.AST.Children {
		reader.instruction(node)
		if reader.expanded > maxExpansion {
			return nil, beyondLimit(name, node.StartLine, fmt.Sprintf("the arguments expand beyond the limit of %d MiB", maxExpansion>>20))
		}
	}
	file := &File{written: text, text: text}
	last := len(reader.stages) - 1
	if named := reader.find(source.Target, len(reader.stages)); named >= 0 {
		last = named
	}
	needed := map[int]bool{last: true}
	for i := last; i >= 0; i-- {
		if !needed[i] {
			continue
		}
		file.sources = append(file.sources, reader.stages[i].sources...)
		file.fetches = file.fetches || reader.stages[i].fetches
		for _, use := range reader.stages[i].uses {
			if earlier := reader.find(use.ref, i); earlier >= 0 && !slices.Contains(source.Replaced, use.ref) {
				needed[earlier] = true
			} else if use.ref != "scratch" && use.ref != "" {
				file.images = append(file.images, use)
			}
		}
	}
	if reader.usedGuess { // The engine may need other stages.
		file.sources, file.fetches = []string{"."}, true
	}
	return file, nil
}

// Bases returns the images that the build starts or copies from, in the order of their first use.
func (f *File) Bases() []string {
	var refs []string
	for _, use := range slices.SortedStableFunc(slices.Values(f.images), func(a, b imageUse) int { return a.first - b.first }) {
		if !slices.Contains(refs, use.ref) {
			refs = append(refs, use.ref)
		}
	}
	return refs
}

// Fetches reports whether the build may take in what [Context.Digest] cannot cover, such as a URL.
func (f *File) Fetches() bool { return f.fetches }

// Rebase replaces each base image by what replace returns for it. Lines keep their numbers.
func (f *File) Rebase(replace func(ref string) string) {
	lines := strings.SplitAfter(string(f.text), "\n")
	for i, use := range f.images {
		f.images[i].ref = replace(use.ref)
		if f.images[i].ref == use.ref {
			continue
		}
		for n := use.first - 1; n < use.last; n++ {
			if at := indexWord(lines[n], use.written); at >= 0 {
				lines[n] = lines[n][:at] + f.images[i].ref + lines[n][at+len(use.written):]
				f.images[i].written = f.images[i].ref
				break
			}
		}
	}
	f.text = []byte(strings.Join(lines, ""))
}

// indexWord finds word where it stands alone or as the value of a flag.
func indexWord(line, word string) int {
	padded := " " + line + " "
	for at := range line {
		if strings.HasPrefix(line[at:], word) && strings.ContainsAny(padded[at:at+1], " \t=") &&
			strings.ContainsAny(padded[at+len(word)+1:][:1], " \t\r\n,\\") {
			return at
		}
	}
	return -1
}

type reader struct {
	lexer   *shell.Lex
	args    map[string]string
	globals arguments
	// expanded adds up the work of expanding words.
	expanded float64
	stages   []stage
	// guessed names the globals that only the engine knows for certain.
	guessed   []string
	usedGuess bool
}

// definePlatforms sets the arguments that every build has. The engine is taken to be of this machine's architecture.
func (r *reader) definePlatforms(target string) {
	for prefix, platform := range map[string]string{"BUILD": "", "TARGET": target} {
		known := strings.Contains(platform, "/")
		if !known {
			platform = "linux/" + runtime.GOARCH
		}
		parts := append(strings.Split(platform, "/"), "")
		for name, value := range map[string]string{"PLATFORM": platform, "OS": parts[0], "ARCH": parts[1], "VARIANT": parts[2]} {
			r.globals[prefix+name] = cmp.Or(r.args[prefix+name], value)
			if !known {
				r.guessed = append(r.guessed, prefix+name)
			}
		}
	}
}

// find returns the stage before limit that ref names or numbers, or -1.
func (r *reader) find(ref string, limit int) int {
	if n, err := strconv.Atoi(ref); err == nil && n >= 0 && n < limit {
		return n
	}
	return slices.IndexFunc(r.stages[:limit], func(s stage) bool { return s.name != "" && strings.EqualFold(s.name, ref) })
}

func (r *reader) instruction(node *parser.Node) {
	var words []string
	for word := node.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	switch keyword := strings.ToLower(node.Value); {
	case len(words) == 0:
	case keyword == "from":
		r.stages = append(r.stages, stage{})
		if len(words) == 3 {
			r.current().name = words[2]
		}
		r.use(node, words[0])
	case len(r.stages) == 0:
		for _, word := range words {
			name, value, hasDefault := strings.Cut(word, "=")
			if given, ok := r.args[name]; ok {
				r.globals[name] = given
			} else if hasDefault {
				r.globals[name] = r.expand(value)
			}
		}
	case keyword == "copy" || keyword == "add":
		r.copy(node, words[:len(words)-1], keyword == "add")
	case keyword == "onbuild":
		r.read(".") // for a later stage that starts from this one
	case keyword == "run":
		r.mounts(node)
	}
}

func (r *reader) current() *stage { return &r.stages[len(r.stages)-1] }

func (r *reader) expand(word string) string {
	r.expanded += r.globals.expansion(word)
	if r.expanded > maxExpansion {
		return ""
	}
	expanded, err := r.lexer.ProcessWordWithMatches(word, r.globals)
	if err != nil {
		return word // the engine reports it, with the line
	}
	for name := range expanded.Matched {
		r.usedGuess = r.usedGuess || slices.Contains(r.guessed, name)
	}
	return expanded.Result
}

func (r *reader) use(node *parser.Node, written string) {
	use := imageUse{ref: r.expand(written), written: written, first: node.StartLine, last: node.EndLine}
	r.current().uses = append(r.current().uses, use)
}

func (r *reader) copy(node *parser.Node, sources []string, mayFetch bool) {
	for _, flag := range node.Flags {
		if from, ok := strings.CutPrefix(flag, "--from="); ok {
			r.use(node, from)
			return
		}
	}
	for _, source := range sources {
		switch {
		case strings.HasPrefix(source, "<<"):
		case strings.Contains(source, "://") || strings.HasPrefix(source, "git@"):
			r.current().fetches = true
		default:
			r.current().fetches = r.current().fetches || mayFetch && strings.Contains(source, "$")
			r.read(source)
		}
	}
}

func (r *reader) mounts(node *parser.Node) {
	for _, flag := range node.Flags {
		fields, ok := strings.CutPrefix(flag, "--mount=")
		if !ok {
			continue
		}
		kind, source, from := "bind", ".", ""
		for field := range strings.SplitSeq(fields, ",") {
			switch key, value, _ := strings.Cut(field, "="); strings.ToLower(key) {
			case "type":
				kind = value
			case "source", "src":
				source = value
			case "from":
				from = value
			}
		}
		if from != "" {
			r.use(node, from)
		} else if kind == "bind" {
			r.read(source)
		}
	}
}

// read notes a source. One that needs the stage's variables or unquoting may be
// any file, which errs on the side of building again.
func (r *reader) read(source string) {
	if strings.ContainsAny(source, "$\"'\\{") {
		source = "."
	}
	r.current().sources = append(r.current().sources, path.Join(".", path.Clean("/"+source)))
}
