package posix

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"

	"github.com/cuebox/cuebox/runners"
)

// ReadArchive gives visit the entries of the tar stream that produce writes, under the names that rename returns.
func ReadArchive(produce func(io.Writer) error, rename func(string) string, visit runners.Visit) error {
	reader, writer := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(writer)
		writer.CloseWithError(err)
		produced <- err
	}()
	err := visitEntries(tar.NewReader(reader), rename, visit)
	if err == nil {
		_, err = io.Copy(io.Discard, reader) // tar pads its output
	}
	reader.Close()
	return cmp.Or(err, <-produced)
}

func visitEntries(archive *tar.Reader, rename func(string) string, visit runners.Visit) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		header.Name = rename(header.Name)
		if header.Typeflag == tar.TypeLink {
			header.Linkname = rename(header.Linkname)
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}
