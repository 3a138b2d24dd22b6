package engineapi

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
)

// CopyArchive copies a tar stream and checks that it is whole: an engine that fails
// half-way through one has already answered 200.
func CopyArchive(to io.Writer, from io.Reader) error {
	counted := &countingReader{Reader: io.TeeReader(from, to)}
	archive := tar.NewReader(counted)
	for {
		before := counted.n
		_, err := archive.Next()
		if errors.Is(err, io.EOF) {
			const endMark = 2 * 512
			if counted.n-before >= endMark {
				return nil
			}
			err = io.ErrUnexpectedEOF
		}
		if err == nil {
			_, err = io.Copy(io.Discard, archive)
		}
		if err != nil {
			return fmt.Errorf("the archive broke off: %w", err)
		}
	}
}

type countingReader struct {
	io.Reader
	n int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	return n, err
}
