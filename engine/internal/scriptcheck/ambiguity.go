package scriptcheck

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file refuses the rare spellings that shells and the parser do not all read alike.

var (
	// A shell takes a carriage return as a letter, and joins lines before it looks for operators.
	ambiguousText = regexp.MustCompile("[\r\x00]|[$<>(]\\\\\n")
	substitution  = regexp.MustCompile("`|[$<>]\\(|\\$[\\[{]")
	escapedPair   = regexp.MustCompile(`(?s)\\.`)
)

func (w *walker) unambiguousText() bool {
	found := ambiguousText.FindStringIndex(w.source)
	if found != nil {
		w.unknowable(w.span(found[0], found[1]), "shells differ on a carriage return, a NUL or a line break within an operator: remove it")
	}
	return found == nil
}

func (w *walker) unambiguousTree(file *syntax.File) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Comment:
			if strings.HasSuffix(strings.TrimSuffix(node.Text, "\n"), `\`) {
				w.unknowable(w.site(node), "a comment that ends in a backslash hides where the command ends: remove the backslash")
			}
		case *syntax.CmdSubst:
			if source := w.site(node).source; node.Backquotes && (strings.Count(source, "`") != 2 || strings.Contains(source, `\`)) {
				w.unknowable(w.site(node), "shells differ on escapes within backquotes: write $(...)")
			}
		case *syntax.ExtGlob:
			if strings.ContainsAny(node.Pattern.Value, "$`<>'\"\\") {
				w.unknowable(w.site(node), "quotes and expansions within an extended glob cannot be checked")
			}
		case *syntax.ParamExp:
			w.unambiguousExpansion(node)
		case *syntax.Redirect:
			w.unambiguousDocument(node)
		case *syntax.Word:
			w.unambiguousComment(node)
		}
		return true
	})
}

// Whether a single quote quotes within ${x:-...} depends on the shell and on what surrounds it.
func (w *walker) unambiguousExpansion(p *syntax.ParamExp) {
	var words []*syntax.Word
	if p.Exp != nil {
		words = append(words, p.Exp.Word)
	}
	if p.Repl != nil {
		words = append(words, p.Repl.Orig, p.Repl.With)
	}
	for _, word := range words {
		if word == nil {
			continue
		}
		for _, part := range word.Parts {
			hides := false
			switch part := part.(type) {
			case *syntax.SglQuoted:
				hides = part.Dollar || strings.ContainsAny(part.Value, "$`}\"\\")
			case *syntax.Lit:
				bare := escapedPair.ReplaceAllString(part.Value, "")
				hides = substitution.MatchString(bare) || strings.Contains(bare, "'")
			}
			if hides {
				w.unknowable(w.site(p), "shells differ on quotes and substitutions within this expansion: put the text in a variable")
			}
		}
	}
}

// A # that directly follows a word is part of it, and starts no comment.
func (w *walker) unambiguousComment(word *syntax.Word) {
	end := int(word.End().Offset())
	if _, plain := word.Parts[len(word.Parts)-1].(*syntax.Lit); !plain && strings.HasPrefix(w.source[min(end, len(w.source)):], "#") {
		w.unknowable(w.site(word), "a # directly after this word is ambiguous: quote it, or put a space before it")
	}
}

// A shell finds the end of a here-document first, even within a substitution or across a joined line.
func (w *walker) unambiguousDocument(r *syntax.Redirect) {
	if r.Op != syntax.Hdoc && r.Op != syntax.DashHdoc {
		return
	}
	spelt := w.site(r.Word).source
	delimiter := strings.Trim(spelt, `'"\`)
	if delimiter == "" || strings.ContainsAny(delimiter, "'\"\\$`\n") {
		w.unknowable(w.site(r.Word), "shells differ on this delimiter: use a plain word")
	}
	if r.Hdoc == nil {
		return
	}
	body := w.site(r.Hdoc).source
	if spelt == delimiter {
		body = strings.ReplaceAll(body, "\\\n", "")
	}
	lines := strings.Split(strings.TrimSuffix(body, "\n"), "\n")
	for _, line := range lines[:len(lines)-1] {
		if rest, ok := strings.CutPrefix(strings.TrimLeft(line, "\t"), delimiter); ok && (rest == "" || strings.Contains(rest, ")")) {
			w.unknowable(w.site(r.Word), "a line of this here-document may be taken for its end: use another delimiter")
		}
	}
}
