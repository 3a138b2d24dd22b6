package posix

import (
	"context"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
)

// Exec runs a command at the far end, and returns its exit status.
type Exec func(ctx context.Context, args []string, streams runners.Streams) (int, error)

// Owner is a user and a group of the far end.
type Owner struct{ UID, GID int }

// Copy is a far copy of parts of a local folder. Both sides may write: each transfer takes only
// what its side has changed, and of a file that both have changed the local version stays.
// It is not safe for concurrent use.
type Copy struct {
	host     *Host
	far      string
	manifest string
	owner    Owner
}

// NewCopy connects to nothing yet. exec must run commands as root, and the files that
// are sent belong to owner. manifest is the local file that remembers what both sides hold.
func NewCopy(exec Exec, far string, owner Owner, manifest string) *Copy {
	host := &Host{carrier: &execStarter{exec: exec}, manifests: filepath.Dir(manifest)}
	return &Copy{host: host, far: far, manifest: filepath.Base(manifest), owner: owner}
}

// Close ends the far shells.
func (c *Copy) Close() error { return c.host.Close() }

// Pull brings what has changed at the far end into dir. If the copy is lost, the error is [runners.ErrNotFound].
func (c *Copy) Pull(ctx context.Context, dir string) error {
	return c.host.pull(ctx, folder{local: dir, far: c.far, name: c.manifest})
}

// Send sends what has changed here below paths, and asks nothing if nothing has.
// With reread it also finds an edit that kept a file's size and time.
func (c *Copy) Send(ctx context.Context, dir string, paths []string, reread bool) error {
	s, err := scopeOf(dir, paths)
	if err != nil {
		return err
	}
	local, err := listLocal(dir, s)
	if err != nil {
		return err
	}
	p := push{folder: folder{local: dir, far: c.far}, owner: &c.owner, known: c.host.loadManifest(c.manifest)}
	if p.known == nil {
		p.known = map[string]agreed{}
		if _, err := c.host.output(ctx, "mkdir -p "+Quote(c.far)); err != nil {
			return err
		}
	}
	removed := p.narrow(local, s, reread)
	if len(p.local) == 0 {
		return nil
	}
	if err := c.listFar(ctx, &p, removed); err != nil {
		return err
	}
	if p.compare(); len(p.send)+len(p.remove) > 0 {
		if err := p.carryOut(ctx, c.host); err != nil {
			return err
		}
	}
	return c.host.saveManifest(c.manifest, p.known)
}

// narrow takes of local only what has changed, with the folders above it. It forgets and returns what was removed.
func (p *push) narrow(local map[string]localFile, s scope, reread bool) (removed scope) {
	p.local = map[string]localFile{}
	take := func(name string) {
		for ; name != "."; name = path.Dir(name) {
			if file, exists := local[name]; exists {
				p.local[name] = file
			}
		}
		p.local["."] = local["."]
	}
	for name, file := range local {
		was, known := p.known[name]
		if !known || was.Local != file || reread && file.Mode.IsRegular() && !was.describes(filepath.Join(p.folder.local, name)) {
			take(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.known)) {
		if _, exists := local[name]; !exists && s.holds(name) {
			delete(p.known, name)
			removed.trees = append(removed.trees, name)
			take(name)
		}
	}
	return removed
}

// listFar hides from the push all that is not its business, since it would remove or undo that.
func (c *Copy) listFar(ctx context.Context, p *push, removed scope) (err error) {
	s := scope{trees: removed.trees, parents: slices.Collect(maps.Keys(p.local))}
	if len(s.trees)+len(s.parents) > batchSize {
		s = wholeFolder()
	}
	p.far, err = c.host.listFar(ctx, p.folder, s)
	for name, far := range p.far {
		local, wanted := p.local[name]
		if !wanted && !removed.holds(name) {
			delete(p.far, name)
			continue
		}
		if far.mode.IsDir() && local.Mode.IsDir() && p.known[name].Local == local {
			far.mode = local.Mode
		}
		far.owner = p.uid // root can write anybody's
		p.far[name] = far
	}
	return err
}

// execStarter reaches the far end through an [Exec].
type execStarter struct {
	exec Exec
	// failure is how the latest command to end did so.
	failure atomic.Pointer[error]
}

func (*execStarter) String() string { return "the engine" }

func (e *execStarter) Explain(stdout, stderr []byte) error {
	if failure := e.failure.Load(); failure != nil && *failure != nil {
		return *failure
	}
	return errors.New("no shell starts there: " + strings.TrimSpace(string(stdout)+string(stderr)))
}

func (e *execStarter) start(args []string, ends farEnds) (kill, wait func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	return cancel, func() {
		defer cancel()
		_, err := e.exec(ctx, args, runners.Streams{Stdin: ends.stdin, Stdout: ends.stdout, Stderr: ends.stderr})
		e.failure.Store(&err)
		ends.release()
	}, nil
}
