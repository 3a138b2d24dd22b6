package mask

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	xunicode "golang.org/x/text/encoding/unicode"
)

// minFragment is the shortest piece of base64 worth hiding; shorter ones turn up everywhere.
const minFragment = 4

// maxWide is the longest encoded form that is also looked for in UTF-16, which takes twice the states.
const maxWide = 4096

// form is a text that gives a secret away.
type form struct {
	text string
	// context counts the leading bytes that only tell where to look. They are neither hidden nor held back.
	context int
	wide    bool // whether it is UTF-16
}

// forms lists all that is hidden of a secret.
func forms(secret string) []form {
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil
	}
	plain, encoded := append(textLines(trimmed), trimmed), base64Forms(trimmed)
	for _, text := range plain {
		encoded = append(append(encoded, urlForms(text)...), jsonForms(text)...)
	}
	var all []form
	for _, text := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(plain, encoded)))) {
		all = append(all, form{text: text})
	}
	all = append(all, parts(trimmed)...)
	for _, f := range all {
		if !strings.ContainsAny(f.text, "\r\n") && (len(f.text) <= maxWide || slices.Contains(plain, f.text)) {
			all = append(all, f.inUTF16(xunicode.LittleEndian), f.inUTF16(xunicode.BigEndian))
		}
	}
	return all
}

// inUTF16 leaves out a zero byte at either end, which makes both byte orders of ASCII one text.
func (f form) inUTF16(order xunicode.Endianness) form {
	encode := func(text string) string {
		wide, _ := xunicode.UTF16(order, xunicode.IgnoreBOM).NewEncoder().String(text) // bad bytes become U+FFFD
		return strings.Trim(wide, "\x00")
	}
	text := encode(f.text)
	return form{text: text, context: len(text) - len(encode(f.text[f.context:])), wide: true}
}

// textLines leaves out lines of mere punctuation, such as the braces of a JSON key file.
func textLines(secret string) []string {
	var lines []string
	for line := range strings.FieldsFuncSeq(secret, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if hasText(line) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// base64Forms covers the secret encoded alone, as echo prints it, and anywhere
// inside a longer text. There it may start at any of three alignments, and only
// the characters that share no bits with its neighbours are known.
func base64Forms(secret string) []string {
	var all []string
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		alone := encoding.EncodeToString([]byte(secret))
		all = append(all, alone, encoding.EncodeToString([]byte(secret+"\n")))
		if unpadded := strings.TrimRight(alone, "="); len(unpadded) >= minFragment {
			all = append(all, unpadded)
		}
		for shift := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, shift), secret...))
			if first, last := (shift*8+5)/6, (shift+len(secret))*8/6; last-first >= minFragment {
				all = append(all, encoded[first:last])
			}
		}
	}
	return all
}

// urlForms covers the common encoders, which differ in the punctuation that
// they spare, in how they write a space and in the case of their digits.
func urlForms(text string) []string {
	all := []string{url.PathEscape(text), url.User(text).String()}
	for _, spared := range []string{"~", "~/", "~!*'()", "*", ""} {
		for _, format := range []string{"%%%02X", "%%%02x"} {
			encoded := percentEncode(text, "-_."+spared, format)
			all = append(all, encoded, strings.ReplaceAll(encoded, "%20", "+"))
		}
	}
	return all
}

func percentEncode(text, spared, format string) string {
	var encoded []byte
	for _, c := range []byte(text) {
		if isAlphanumeric(c) || strings.IndexByte(spared, c) >= 0 {
			encoded = append(encoded, c)
		} else {
			encoded = fmt.Appendf(encoded, format, c)
		}
	}
	return string(encoded)
}

// jsonForms covers encoders that escape the least, HTML too (Go), all but ASCII (Python) and slashes too (PHP).
func jsonForms(text string) []string {
	ascii := jsonEncode(text, func(r rune) bool { return r > '~' })
	return []string{
		jsonEncode(text, func(rune) bool { return false }),
		jsonEncode(text, func(r rune) bool { return strings.ContainsRune("<>&\u2028\u2029", r) }),
		ascii,
		strings.ReplaceAll(ascii, "/", `\/`),
	}
}

func jsonEncode(text string, escaped func(rune) bool) string {
	var encoded strings.Builder
	for _, r := range text {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			encoded.Write([]byte{'\\', `"\bfnrt`[i]})
		} else if r < ' ' || escaped(r) {
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&encoded, `\u%04x`, unit)
			}
		} else {
			encoded.WriteRune(r)
		}
	}
	return encoded.String()
}

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

func hasText(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}
