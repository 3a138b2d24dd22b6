package scriptcheck

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// braces errs towards seeing a brace expansion, wherever the parser and bash might disagree.
var braces = regexp.MustCompile(`(?s)\{.*(,|\.\.).*\}`)

// word works out what a shell makes of a word of a command.
func (w *walker) word(word *syntax.Word) arg {
	split := &syntax.Word{Parts: slices.Clone(word.Parts)}
	syntax.SplitBraces(split)
	a := w.parts(split.Parts, false)
	a.site = w.site(word)

	var bare strings.Builder
	for _, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			bare.WriteString(lit.Value)
		}
	}
	if _, rest, open := strings.Cut(bare.String(), "["); open && strings.Contains(rest, "]") {
		before, _, _ := strings.Cut(a.text, "[")
		a.text, a.many = before+hole, true
	}
	if braces.MatchString(bare.String()) && a.known() {
		a.text, a.many = hole, true
	}
	return w.withHome(word, a)
}

// value works out the right side of an assignment, which is neither split nor globbed.
func (w *walker) value(word *syntax.Word) arg {
	if word == nil {
		return literal("", site{})
	}
	a := literal("", w.site(word))
	for _, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			a = a.then(unquoted(lit.Value))
		} else {
			a = a.then(w.part(part, true))
		}
	}
	return w.withHome(word, a)
}

func (w *walker) withHome(word *syntax.Word, a arg) arg {
	first, ok := word.Parts[0].(*syntax.Lit)
	if !ok || !strings.HasPrefix(first.Value, "~") || !strings.HasPrefix(a.text, "~") {
		return a
	}
	user, _, _ := strings.Cut(a.prefix(), "/")
	home := arg{text: hole}
	if user == "~" {
		home = w.lookUp("HOME")
	}
	home.site = a.site
	return home.then(a.from(len(user)))
}

func (w *walker) parts(parts []syntax.WordPart, quoted bool) arg {
	a := literal("", site{})
	for _, part := range parts {
		a = a.then(w.part(part, quoted))
	}
	return a
}

func (w *walker) part(part syntax.WordPart, quoted bool) arg {
	switch part := part.(type) {
	case *syntax.Lit:
		if quoted {
			return literal(doubleQuoted.Replace(part.Value), site{})
		}
		return unquoted(part.Value)
	case *syntax.SglQuoted:
		return singleQuoted(part)
	case *syntax.DblQuoted:
		if !part.Dollar { // $"..." is translated
			return w.parts(part.Parts, true)
		}
	case *syntax.ParamExp:
		return w.parameter(part, quoted)
	case *syntax.ArithmExp:
		return number(quoted)
	case *syntax.ProcSubst:
		return arg{text: "/dev/fd/" + hole, values: []string{"/dev/fd/0"}}
	case *syntax.BraceExp:
		return w.alternatives(part)
	}
	return arg{text: hole, many: !quoted, splits: !quoted}
}

var doubleQuoted = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`", "\\\n", "")

func number(quoted bool) arg { return arg{text: hole, values: []string{"0"}, many: !quoted} }

// unquoted removes backslashes, and makes holes of the wildcards.
func unquoted(source string) arg {
	var text, value []byte
	many := false
	for i := 0; i < len(source); i++ {
		switch ch := source[i]; {
		case ch == '\\' && i+1 < len(source):
			i++
			text, value = append(text, source[i]), append(value, source[i])
		case ch == '*' || ch == '?':
			text, value, many = append(text, hole...), append(value, ch), true
		default:
			text, value = append(text, ch), append(value, ch)
		}
	}
	return arg{text: string(text), values: []string{string(value)}, many: many}
}

// plainEscapes matches the $'...' strings that every bash decodes alike.
var plainEscapes = regexp.MustCompile(`^([^\\]|\\[nt\\']|\\x[2-7][0-9a-fA-F]|\\1[0-7]{2})*$`)

func singleQuoted(part *syntax.SglQuoted) arg {
	if !part.Dollar {
		return literal(part.Value, site{})
	}
	text, err := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}})
	if err != nil || !plainEscapes.MatchString(part.Value) {
		return arg{text: hole}
	}
	return literal(text, site{})
}

func (w *walker) alternatives(brace *syntax.BraceExp) arg {
	a := arg{text: hole, many: true, splits: true}
	var values []string
	for _, element := range brace.Elems {
		alternative := w.parts(element.Parts, false)
		if alternative.values == nil {
			return a
		}
		values = append(values, alternative.values...)
	}
	if brace.Sequence && !allNumbers(values) {
		values = []string{"?"}
	}
	a.values = values
	return a
}

func (w *walker) parameter(p *syntax.ParamExp, quoted bool) arg {
	plain := p.Param != nil && !p.Excl && p.Index == nil && p.Slice == nil && p.Repl == nil && p.Exp == nil
	switch {
	case p.Length, plain && among(p.Param.Value, "? # $ !"):
		return number(quoted)
	case !plain || p.Param.Value == "@":
		list := !quoted || strings.Contains(w.site(p).source, "@")
		return arg{text: hole, many: list, splits: list}
	}
	a := w.lookUp(p.Param.Value)
	if quoted {
		return a
	}
	spaced := func(value string) bool { return strings.ContainsAny(value, " \t\n") }
	if w.changes("IFS") && !allNumbers(a.values) || slices.ContainsFunc(a.values, spaced) {
		return anything(site{})
	}
	if !a.known() || a.text == "" || hasGlob(a.text) {
		a.text, a.many, a.splits = hole, true, true
	}
	return a
}
