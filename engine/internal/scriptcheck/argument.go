package scriptcheck

import (
	"slices"
	"strings"
)

// hole stands for text that is known only at run time. No real argument holds a NUL.
const hole = "\x00"

// maxValues bounds the alternatives that are tracked for an argument, a variable or the folder.
const maxValues = 64

// arg is what is known of one word of a command.
type arg struct {
	site
	// text is the word after quotes are removed, with holes.
	text string
	// values lists what the word may become, with globs left in and 0 for any number.
	// It is nil if that is not known.
	values []string
	// many is set if the word may become several, each of the shape of text.
	many bool
	// splits is set if the word may become any words at all.
	splits bool
}

func literal(text string, at site) arg { return arg{site: at, text: text, values: []string{text}} }

// anything stands for arguments that come from elsewhere, such as the input of xargs.
func anything(at site) arg { return arg{site: at, text: hole, many: true, splits: true} }

func (a arg) known() bool { return !strings.Contains(a.text, hole) }

// prefix returns the text that the word is sure to start with.
func (a arg) prefix() string {
	prefix, _, _ := strings.Cut(a.text, hole)
	return prefix
}

// mayBe reports whether the word can become the given one.
func (a arg) mayBe(word string) bool {
	switch {
	case a.known():
		return a.text == word
	case a.values != nil && !slices.ContainsFunc(a.values, hasGlob):
		return slices.Contains(a.values, word)
	case a.splits:
		return true
	}
	suffix := a.text[strings.LastIndex(a.text, hole)+1:]
	return strings.HasPrefix(word, a.prefix()) && strings.HasSuffix(word, suffix)
}

// mayStart reports whether the word can start with the given text.
func (a arg) mayStart(text string) bool {
	return strings.HasPrefix(a.text, text) || !a.known() && strings.HasPrefix(text, a.prefix())
}

// from returns the word without its first n bytes, which are known.
func (a arg) from(n int) arg {
	rest := arg{site: a.site, text: a.text[n:], many: a.many, splits: a.splits}
	for _, value := range a.values {
		rest.values = append(rest.values, strings.TrimPrefix(value, a.text[:n]))
	}
	return rest
}

// then returns the word followed directly by another piece.
func (a arg) then(b arg) arg {
	joined := arg{site: a.site, text: a.text + b.text, many: a.many || b.many, splits: a.splits || b.splits}
	if len(a.values)*len(b.values) > maxValues {
		return joined
	}
	for _, head := range a.values {
		for _, tail := range b.values {
			joined.values = append(joined.values, head+tail)
		}
	}
	return joined
}

// replacing returns the word with a placeholder, such as find's {}, filled at run time.
func (a arg) replacing(placeholder string, with []string) arg {
	if !strings.Contains(a.text, placeholder) {
		return a
	}
	filled := arg{site: a.site, text: strings.ReplaceAll(a.text, placeholder, hole), many: a.many, splits: a.splits}
	for _, value := range a.values {
		for _, replacement := range with {
			filled.values = append(filled.values, strings.ReplaceAll(value, placeholder, replacement))
		}
	}
	return filled
}

func hasGlob(text string) bool { return strings.ContainsAny(text, "*?[") }
