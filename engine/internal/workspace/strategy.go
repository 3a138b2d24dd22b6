package workspace

import (
	"context"
	"fmt"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// A strategy decides what a workspace starts out with.
type strategy interface {
	// root is the folder that the workspace stands for: the source, or one above it.
	root() string
	// fill creates the workspace's files.
	fill(ctx context.Context, w *Workspace) error
	// links lists the links that fill would bring, by path from the root, with their targets.
	links(ctx context.Context, view mirror.Source) (map[string]string, error)
	// digest adds all that fill would bring.
	digest(ctx context.Context, d *digester, view mirror.Source) error
}

func newStrategy(ctx context.Context, options Options) (strategy, error) {
	switch options.Strategy {
	case CopyOnWrite:
		return copyOnWrite{options.top()}, nil
	case GitWorktree:
		return newWorktree(ctx, options)
	case None:
		return checkout{options.top()}, nil
	}
	return nil, fmt.Errorf("unknown workspace strategy %q: use %s, %s or %s", options.Strategy, CopyOnWrite, GitWorktree, None)
}

type copyOnWrite struct{ source string }

func (c copyOnWrite) root() string { return c.source }

func (copyOnWrite) fill(ctx context.Context, w *Workspace) error { return w.copyFrom(ctx, w.view()) }

func (copyOnWrite) links(ctx context.Context, view mirror.Source) (map[string]string, error) {
	return findLinks(ctx, view)
}

func (copyOnWrite) digest(ctx context.Context, d *digester, view mirror.Source) error {
	return d.addCopy(ctx, view)
}

// checkout is the strategy none.
type checkout struct{ source string }

func (c checkout) root() string { return c.source }

func (checkout) fill(ctx context.Context, w *Workspace) error {
	var err error
	switch {
	case w.record.Watch:
		w.index = &mirror.Node{}
		_, err = mirror.Follow(ctx, w.view(), "", w.index, []string{"."})
	case w.record.Track:
		if w.index, err = mirror.Survey(ctx, w.view()); err == nil {
			err = w.index.Save(w.path(treeIndex))
		}
	}
	return err
}

// The checkout itself promises no isolation that a link could break.
func (checkout) links(context.Context, mirror.Source) (map[string]string, error) { return nil, nil }

func (c checkout) digest(ctx context.Context, d *digester, _ mirror.Source) error {
	return d.addCheckout(ctx, c.source)
}
