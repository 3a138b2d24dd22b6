package workspace

import (
	"context"
	"errors"

	"github.com/cuebox/cuebox/engine/internal/workspace/textdiff"
)

// merger works out the three-way merge of a sandbox's changes into the checkout.
type merger struct {
	*layout
	sandbox *comparison
	moved   map[string]string // where the user has moved files that the sandbox changed
}

func (m *merger) mergeAll(ctx context.Context, deltas []delta) error {
	if err := m.findMoved(ctx, deltas); err != nil {
		return err
	}
	for _, d := range deltas {
		if err := errors.Join(ctx.Err(), m.merge(d)); err != nil {
			return err
		}
	}
	return nil
}

// findMoved looks for the user's own renames. That takes a walk, so it waits until a changed file is missing.
func (m *merger) findMoved(ctx context.Context, deltas []delta) error {
	var candidates []delta
	inSandbox := map[string]bool{}
	for _, d := range deltas {
		inSandbox[d.to] = true
		if d.from == d.to && d.before.isFile() && m.checkout.stat(d.from) == nil {
			candidates = append(candidates, delta{d.from, d.from, d.before, nil})
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	for rel := range m.sandbox.visible(ctx, m.checkout) {
		if m.sandbox.base.stat(rel) == nil && !inSandbox[rel] {
			if added := m.checkout.file(rel); added != nil {
				candidates = append(candidates, delta{rel, rel, nil, added})
			}
		}
	}
	paired, err := pairRenames(ctx, candidates)
	m.moved = map[string]string{}
	for _, d := range paired {
		if d.from != d.to {
			m.moved[d.from] = d.to
		}
	}
	return err
}

func (m *merger) merge(d delta) error {
	if d.from != d.to {
		return m.mergeRename(d)
	}
	moved, ok := m.moved[d.from]
	switch {
	case !ok:
		return m.mergeAt(d.to, d.before, d.after)
	case d.after != nil:
		return m.mergeAt(moved, d.before, d.after)
	case m.conflict(moved): // The sandbox deleted what the user moved.
		m.want[moved] = nil
	}
	return nil
}

func (m *merger) mergeAt(rel string, base, theirs *version) error {
	ours := m.ours(rel)
	merged, err := m.combine(rel, base, ours, theirs)
	if !same(merged, ours) {
		m.want[rel] = merged
	}
	return err
}

// mergeRename lets the user's edits follow a file that the sandbox moved.
func (m *merger) mergeRename(d delta) error {
	old, there := m.ours(d.from), m.ours(d.to)
	switch {
	case old == nil && there == nil:
		if m.conflict(d.from) {
			m.want[d.to] = d.after
		}
		return nil
	case old == nil: // Both sides made the same move.
		return m.mergeAt(d.to, d.before, d.after)
	case there == nil:
		merged, err := m.combine(d.from, d.before, old, d.after)
		m.want[d.from], m.want[d.to], m.origins[d.to] = nil, merged, d.from
		return err
	case same(there, d.after) || m.conflict(d.to):
		m.want[d.to] = d.after
		return m.mergeAt(d.from, d.before, nil)
	}
	return nil
}

// ours returns a file of the checkout as a copy would have it.
func (m *merger) ours(rel string) *version {
	v := m.checkout.file(rel)
	if v.isLink() {
		if base := m.sandbox.base.file(rel); base.isLink() && base.data == m.sandbox.view.Relink(rel, v.data) {
			return base
		}
	}
	return v
}

// combine merges the versions of one file. A conflict is noted under rel.
func (m *merger) combine(rel string, base, ours, theirs *version) (*version, error) {
	switch {
	case same(ours, theirs) || same(base, theirs):
		return ours, nil
	case ours.isFile() && theirs.isFile() && base.isFile():
		return m.combineFiles(rel, base, ours, theirs)
	case same(base, ours) || m.conflict(rel):
		return theirs, nil
	}
	return ours, nil
}

// combineFiles merges content and the executable bit separately. The other permissions stay the user's.
func (m *merger) combineFiles(rel string, base, ours, theirs *version) (*version, error) {
	merged := *ours
	switch {
	case ours.Digest == theirs.Digest || base.Digest == theirs.Digest:
	case ours.Digest == base.Digest:
		merged = *theirs
	case base.Binary || ours.Binary || theirs.Binary:
		if m.conflict(rel) {
			merged = *theirs
		}
	default:
		was, err1 := base.text()
		our, err2 := ours.text()
		their, err3 := theirs.text()
		if err := errors.Join(err1, err2, err3); err != nil {
			return nil, err
		}
		text, clean := textdiff.Merge(was, our, their, m.prefer == preferTheirs)
		if !clean {
			m.conflict(rel)
		}
		merged = *versionOf(0, text)
	}
	merged.Mode = ours.Mode
	switch mode := theirs.gitMode(); {
	case mode == base.gitMode() || mode == ours.gitMode():
	case mode == Executable:
		merged.Mode |= ours.Mode & 0o444 >> 2
	default:
		merged.Mode &^= 0o111
	}
	return &merged, nil
}
