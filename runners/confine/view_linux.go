package confine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	systemPaths = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/sys",
		"/etc/resolv.conf", // often a link into /run
	}
	devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	// alwaysHidden holds the system's secrets, and the ways to start a process that is not confined.
	alwaysHidden = []string{
		"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/sys/fs/cgroup",
		"/run/docker.sock", "/run/docker", "/run/podman", "/run/containerd", "/run/user", "/run/dbus", "/run/systemd/private",
	}
)

// layer is one mount: of a path of the host, or of a new file system.
type layer struct {
	path     string
	source   string
	fsType   string
	writable bool
}

// view is the tree of files that a command sees.
type view struct {
	layers []layer           // each after those that it lies on
	links  map[string]string // to make where the view has nothing of that name
}

func (r request) limitsWrites() bool { return r.Limits.ReadOnlyRoot || r.Limits.ListedOnly }

func (r request) hidden() []string { return slices.Concat(alwaysHidden, r.Limits.Hide) }

func planView(r request) (*view, error) {
	v := &view{links: map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2", "/dev/ptmx": "pts/ptmx",
	}}
	v.addSystem(r)
	if err := v.addListed(r); err != nil {
		return nil, err
	}
	hidden := r.hidden()
	if r.Landlock < landlockUnixPaths {
		hidden = append(hidden, boundSockets(r.Limits.Write)...)
	}
	for _, path := range hidden {
		if err := v.hide(path); err != nil {
			return nil, fmt.Errorf("hide %s: %w", path, err)
		}
	}
	v.add(layer{path: "/proc", fsType: "proc", writable: true})
	return v, nil
}

func (v *view) add(l layer) {
	v.layers = append(v.layers, l)
	slices.SortStableFunc(v.layers, func(a, b layer) int { return cmp.Compare(len(a.path), len(b.path)) })
}

// top returns the layer that a path is seen through.
func (v *view) top(path string) layer {
	for _, l := range slices.Backward(v.layers) {
		if within(path, l.path) {
			return l
		}
	}
	return layer{}
}

func (v *view) addSystem(r request) {
	shown := []string{"/sys"}
	if r.Limits.ListedOnly {
		v.add(layer{path: "/", fsType: "tmpfs"})
		shown = systemPaths
	} else {
		v.add(layer{path: "/", source: "/", writable: !r.limitsWrites()})
	}
	for _, path := range shown {
		if resolved, err := v.resolve(path); err == nil {
			if under := v.top(resolved); under.source == "" || under.writable {
				v.add(layer{path: resolved, source: resolved})
			}
		}
	}
	v.add(layer{path: "/dev", fsType: "tmpfs"})
	v.add(layer{path: "/dev/pts", fsType: "devpts", writable: true})
	v.add(layer{path: "/dev/shm", fsType: "tmpfs", writable: true})
	for _, device := range devices {
		if _, err := os.Stat(device); err == nil {
			v.add(layer{path: device, source: device}) // Read-only guards the node, not the device.
		}
	}
	if terminal, err := os.Readlink("/proc/self/fd/0"); err == nil && r.Terminal {
		v.add(layer{path: "/dev/console", source: terminal}) // so that it has a name
	}
	if r.limitsWrites() {
		v.add(layer{path: "/tmp", fsType: "tmpfs", writable: true})
	}
}

func (v *view) addListed(r request) error {
	for i, path := range slices.Concat(r.Limits.Write, r.Limits.Read) {
		writable := i < len(r.Limits.Write)
		resolved, err := v.resolve(path)
		if errors.Is(err, fs.ErrNotExist) && !writable {
			continue
		}
		if err != nil {
			return fmt.Errorf("an allowed path cannot be used: %w", err)
		}
		if err := notRedirected(path, resolved, r.Limits.Write); err != nil {
			return err
		}
		under := v.top(resolved)
		if under.source != "" && under.writable && !hiddenBelow(under.path, resolved, r.hidden()) {
			continue // It is writable already, and a mount would keep it from being renamed or removed.
		}
		if under.path == "/tmp" && under.source == "" && resolved != "/tmp" {
			v.fenceOff(resolved, r.Limits.ListedOnly)
		}
		v.add(layer{path: resolved, source: resolved, writable: writable})
	}
	return nil
}

// notRedirected refuses an allowed path that an earlier command could have turned into a link.
func notRedirected(path, resolved string, writable []string) error {
	for _, root := range writable {
		resolvedRoot, err := filepath.EvalSymlinks(root)
		if err == nil && within(path, root) && !within(resolved, resolvedRoot) {
			return fmt.Errorf("the allowed path %s is a link that leads out of %s: list its target instead", path, root)
		}
	}
	return nil
}

// fenceOff keeps the surroundings of a path under /tmp from passing for part of the private /tmp,
// where a write would seem to succeed.
func (v *view) fenceOff(path string, empty bool) {
	name, _, nested := strings.Cut(strings.TrimPrefix(path, "/tmp/"), "/")
	switch fence := "/tmp/" + name; {
	case !nested:
	case empty:
		v.add(layer{path: fence, fsType: "tmpfs"})
	default:
		v.add(layer{path: fence, source: fence})
	}
}

func (v *view) hide(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission): // out of the command's reach too
	case err != nil:
		return err
	case v.top(resolved).source == "":
	case info.IsDir():
		v.add(layer{path: resolved, fsType: "tmpfs"})
	default:
		v.add(layer{path: resolved, source: os.DevNull})
	}
	return nil
}

// resolve follows the links in a path, and notes that the path as it is written must work too.
func (v *view) resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if path = filepath.Clean(path); err == nil && resolved != path {
		v.links[path] = resolved
	}
	return resolved, err
}

func within(path, dir string) bool {
	return strings.HasPrefix(filepath.Clean(path)+"/", strings.TrimSuffix(filepath.Clean(dir), "/")+"/")
}

// hiddenBelow reports whether a hidden folder lies between dir and path.
func hiddenBelow(dir, path string, hidden []string) bool {
	return slices.ContainsFunc(hidden, func(folder string) bool {
		resolved, err := filepath.EvalSymlinks(folder)
		return err == nil && within(resolved, dir) && within(path, resolved)
	})
}

// boundSockets lists the host's Unix sockets that lie outside the given folders.
func boundSockets(except []string) (paths []string) {
	// /proc is still the host's, where the parent is the launcher, on the host's network.
	status, _ := os.ReadFile("/proc/self/status")
	_, parent, _ := strings.Cut(string(status), "\nPPid:\t")
	parent, _, _ = strings.Cut(parent, "\n")
	table, _ := os.ReadFile("/proc/" + parent + "/net/unix")
	for line := range strings.Lines(string(table)) {
		_, rest, named := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		path := "/" + rest
		if !named || slices.Contains(paths, path) || slices.ContainsFunc(except, func(dir string) bool { return within(path, dir) }) {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
			paths = append(paths, path)
		}
	}
	return paths
}
