package docker

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// The fields and kinds of a packet, and the fields of a file's description, in BuildKit's file transfer.
const (
	packetKind, packetStat, packetID, packetData     = 1, 2, 3, 4
	kindRequest, kindData, kindFinish                = 1, 2, 3
	statPath, statMode, statSize, statTime, statLink = 1, 2, 5, 6, 7
)

// servedContext is a build context that BuildKit fetches over the session. From an
// uploaded one it would let COPY see the Dockerfile, whatever .dockerignore says.
type servedContext struct {
	spool *os.File
	// folders holds the files of "context" and "dockerfile", in the order of a walk.
	folders map[string][]servedFile
}

type servedFile struct {
	*tar.Header
	offset int64
}

// servedDockerfile is the only file of the folder "dockerfile".
const servedDockerfile = "Dockerfile"

func serveContext(b runners.Build, archive io.Reader) (*servedContext, error) {
	spool, err := os.CreateTemp("", "cuebox-context")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name()) // Where an open file can be removed, not even a kill leaves it behind.
	c := &servedContext{spool: spool, folders: map[string][]servedFile{}}
	if err := c.index(b, tar.NewReader(archive)); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *servedContext) close() {
	c.spool.Close()
	_ = os.Remove(c.spool.Name())
}

func (c *servedContext) index(b runners.Build, archive *tar.Reader) error {
	files := map[string]servedFile{}
	for offset := int64(0); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		size, err := io.Copy(c.spool, archive)
		if err != nil {
			return err
		}
		if header.Name = path.Clean(header.Name); header.Name == b.Dockerfile {
			renamed := *header
			renamed.Name = servedDockerfile
			c.folders["dockerfile"] = []servedFile{{&renamed, offset}}
		}
		if !slices.Contains(b.Hidden, header.Name) {
			files[header.Name] = servedFile{header, offset}
			for dir := path.Dir(header.Name); dir != "." && files[dir].Header == nil; dir = path.Dir(dir) {
				files[dir] = servedFile{Header: &tar.Header{Name: dir, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: header.ModTime}}
			}
		}
		offset += size
	}
	c.folders["context"] = slices.SortedFunc(maps.Values(files), func(a, b servedFile) int {
		return slices.Compare(strings.Split(a.Name, "/"), strings.Split(b.Name, "/"))
	})
	return nil
}

// send describes a folder's files, and sends those that BuildKit then asks for.
func (c *servedContext) send(call rpc) error {
	files := c.folders[call.request.Header.Get("Dir-Name")]
	if slices.Equal(call.request.Header.Values("Followpaths"), []string{".dockerignore"}) {
		files = nil // The context holds nothing more to leave out.
	}
	// Requests arrive while files are still being described, and must not be left to pile up.
	requests := make(chan uint64, len(files))
	go func() {
		defer close(requests)
		for range len(files) + 1 {
			packet, err := call.receive()
			if err != nil || packet.number(packetKind) != kindRequest || len(requests) == cap(requests) {
				return
			}
			requests <- packet.number(packetID)
		}
	}()
	for _, file := range files {
		call.send(protoMessage{}.withText(packetStat, string(file.stat())))
	}
	call.send(nil)
	for id := range requests {
		if id >= uint64(len(files)) {
			return fs.ErrNotExist
		}
		if err := c.sendContent(call, id, files[id]); err != nil {
			return err
		}
	}
	call.send(protoMessage{}.withNumber(packetKind, kindFinish))
	return nil
}

// sendContent ends a file with a packet that has no data.
func (c *servedContext) sendContent(call rpc, id uint64, file servedFile) error {
	content, chunk := io.NewSectionReader(c.spool, file.offset, file.Size), make([]byte, min(file.Size, 256<<10))
	for {
		size, err := content.Read(chunk)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		call.send(protoMessage{}.withNumber(packetKind, kindData).withNumber(packetID, id).withText(packetData, string(chunk[:size])))
		if size == 0 {
			return nil
		}
	}
}

func (f servedFile) stat() protoMessage {
	return protoMessage{}.withText(statPath, f.Name).
		withNumber(statMode, uint64(f.FileInfo().Mode())).
		withNumber(statSize, uint64(f.Size)).
		withNumber(statTime, uint64(f.ModTime.UnixNano())).
		withText(statLink, f.Linkname)
}
