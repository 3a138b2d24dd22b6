package memrunner

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

const loopback = "127.0.0.1"

var errRefused = errors.New("connection refused")

// system is the files and sockets of one container, or of the host. The place's lock guards it.
type system struct {
	// owner is the sandbox of a container.
	owner string
	// mounts begins with the root, whose target is empty.
	mounts    []mount
	listeners []*listener
	oomKills  int
}

// files maps a path below its mount to its content.
type files map[string]string

// mount shows files or, if that is nil, the real path source.
type mount struct {
	target, source string
	files          files
}

// locate returns the innermost mount that holds a file, and the file's path below it.
func (s *system) locate(file string) (found mount, rest string) {
	found = s.mounts[0]
	for _, m := range s.mounts {
		if strings.HasPrefix(file+"/", m.target+"/") && len(m.target) > len(found.target) {
			found = m
		}
	}
	return found, strings.TrimPrefix(file, found.target)
}

func (s *system) read(file string) (string, error) {
	m, rest := s.locate(file)
	if m.files == nil {
		content, err := os.ReadFile(m.source + rest)
		return string(content), err
	}
	content, ok := m.files[rest]
	if !ok {
		return "", &fs.PathError{Op: "open", Path: file, Err: fs.ErrNotExist}
	}
	return content, nil
}

func (s *system) write(file, content string) error {
	m, rest := s.locate(file)
	if m.files != nil {
		m.files[rest] = content
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(m.source+rest), 0o700), os.WriteFile(m.source+rest, []byte(content), 0o600))
}

func (s *system) unpack(archive io.Reader) error {
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		content, err := io.ReadAll(entries)
		if err == nil && header.Typeflag == tar.TypeReg {
			err = s.write(path.Join("/", header.Name), string(content))
		}
		if err != nil {
			return err
		}
	}
}

func (f files) pack(w io.Writer) error {
	out := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := out.WriteHeader(&tar.Header{Name: "." + name, Mode: 0o644, Size: int64(len(f[name]))}); err != nil {
			return err
		}
		if _, err := io.WriteString(out, f[name]); err != nil {
			return err
		}
	}
	return out.Close()
}

// listener has no port if it is on a Unix socket.
type listener struct {
	process  *Process
	port     int
	loopback bool
	serve    func(net.Conn)
}

func (s *system) listening() []*listener {
	s.listeners = slices.DeleteFunc(s.listeners, func(l *listener) bool { return l.process.ctx.Err() != nil })
	return s.listeners
}

func (s *system) listener(port int, fromInside bool) *listener {
	for _, l := range s.listening() {
		if port != 0 && l.port == port && (fromInside || !l.loopback) {
			return l
		}
	}
	return nil
}

func (s *system) dial(port int, fromInside bool) (net.Conn, error) {
	l := s.listener(port, fromInside)
	if l == nil {
		return nil, errRefused
	}
	near, far := net.Pipe()
	l.process.accept(far, l.serve)
	return near, nil
}

// connected drops a connection whose answer was lost.
func connected(conn net.Conn, err error) (net.Conn, error) {
	if err != nil && conn != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, err
}

func (s *system) sockets() (seen runners.Sockets) {
	for _, l := range s.listening() {
		switch {
		case l.port == 0:
			seen.Unix = true
		case l.loopback:
			seen.Loopback = append(seen.Loopback, l.port)
		default:
			seen.Open = append(seen.Open, l.port)
		}
	}
	return seen
}
