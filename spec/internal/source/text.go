package source

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// clean undoes what editors and shells do to text. It does not guess at legacy
// code pages: a wrong guess would quietly change a password or a path.
func clean(name string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		if bytes.IndexByte(data, '\n') < 0 {
			data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
		}
		// A second pass mends a file that was converted to CRLF twice.
		for range 2 {
			data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		}
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, Problems{{
				Pos:     Position{File: name, Line: number},
				Message: "this line is not UTF-8 text, or UTF-16 with a byte order mark",
				Fix:     "save the file with the UTF-8 encoding",
			}}
		}
	}
	return data, nil
}
