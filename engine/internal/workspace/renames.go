package workspace

import (
	"cmp"
	"context"
	"hash/maphash"
	"path"
	"slices"
	"strings"
)

const (
	// Beyond this many pairs of a deleted and an added file, only unchanged files are seen to have moved.
	maxRenamePairs = 250_000
	// The percentage of a file that must survive a rename, as in git.
	minSimilarity = 50
)

// pairRenames joins each deletion with the addition that resembles it most, and sorts by path.
func pairRenames(ctx context.Context, deltas []delta) ([]delta, error) {
	byPath := func(a, b delta) int { return strings.Compare(a.to, b.to) }
	slices.SortFunc(deltas, byPath)
	var gone, added []*delta
	for i := range deltas {
		switch d := &deltas[i]; {
		case d.after == nil && d.before.isFile() && d.before.Size > 0:
			gone = append(gone, d)
		case d.before == nil && d.after.isFile() && d.after.Size > 0:
			added = append(added, d)
		}
	}
	pairIdentical(gone, added, func(d *delta, v *version) string { return v.Digest + path.Base(d.to) })
	pairIdentical(gone, added, func(_ *delta, v *version) string { return v.Digest })
	gone = slices.DeleteFunc(gone, func(d *delta) bool { return d.before == nil || d.binary() })
	added = slices.DeleteFunc(added, func(d *delta) bool { return d.before != nil || d.binary() })
	if pairs := len(gone) * len(added); pairs > 0 && pairs <= maxRenamePairs {
		if err := pairSimilar(ctx, gone, added); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(deltas, func(d delta) bool { return d.before == nil && d.after == nil }), nil
}

// becomeRenameOf turns an addition into a rename, and leaves the deletion empty. Each can be paired once.
func (d *delta) becomeRenameOf(gone *delta) {
	if d.before == nil && gone.before != nil {
		d.from, d.before, gone.before = gone.from, gone.before, nil
	}
}

func pairIdentical(gone, added []*delta, key func(*delta, *version) string) {
	waiting := map[string][]*delta{}
	for _, d := range gone {
		if d.before != nil {
			waiting[key(d, d.before)] = append(waiting[key(d, d.before)], d)
		}
	}
	for _, d := range added {
		if k := key(d, d.after); d.before == nil && len(waiting[k]) > 0 {
			d.becomeRenameOf(waiting[k][0])
			waiting[k] = waiting[k][1:]
		}
	}
}

func pairSimilar(ctx context.Context, gone, added []*delta) error {
	type match struct {
		gone, added *delta
		similarity  int64
	}
	seed := maphash.MakeSeed()
	weights := map[*delta]map[uint64]int64{}
	for _, d := range slices.Concat(gone, added) {
		text, err := cmp.Or(d.before, d.after).text()
		if err != nil {
			return err
		}
		weights[d] = map[uint64]int64{}
		for line := range strings.Lines(text) {
			weights[d][maphash.String(seed, line)] += int64(len(line))
		}
	}
	var matches []match
	for _, g := range gone {
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, a := range added {
			if similarity := 100 * overlap(weights[g], weights[a]) / max(g.before.Size, a.after.Size); similarity >= minSimilarity {
				matches = append(matches, match{g, a, similarity})
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.similarity, a.similarity) })
	for _, m := range matches {
		m.added.becomeRenameOf(m.gone)
	}
	return nil
}

// overlap counts the bytes of the lines that two files share.
func overlap(a, b map[uint64]int64) (bytes int64) {
	if len(a) > len(b) {
		a, b = b, a
	}
	for line, weight := range a {
		bytes += min(weight, b[line])
	}
	return bytes
}
