package source

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// clean undoes what editors and shells do to text. It does not guess at legacy
// code pages: a wrong guess would quietly change a password or a path.
func clean(name string, data []byte) ([]byte, error) {
	if utf16 := utf16Of(data); utf16 != nil {
		var err error
		if data, err = utf16.NewDecoder().Bytes(data); err != nil {
			return nil, err
		}
	}
	data = bytes.TrimLeft(data, "\ufeff")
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
				Message: "this line is not UTF-8 or UTF-16 text",
				Fix:     "save the file with the UTF-8 encoding",
			}}
		}
	}
	return data, nil
}

// IsUTF16 reports whether a file that starts with these bytes is UTF-16.
func IsUTF16(data []byte) bool { return utf16Of(data) != nil }

// utf16Of goes by the byte order mark, or else by the zero half of a first ASCII character.
func utf16Of(data []byte) encoding.Encoding {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}
