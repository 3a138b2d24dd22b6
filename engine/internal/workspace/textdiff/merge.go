package textdiff

import "strings"

// Merge combines what two sides did to base. Changes that overlap or touch are a conflict unless
// they are the same; there the result holds our lines, or theirs if theirsWin.
func Merge(base, ours, theirs string, theirsWin bool) (merged string, clean bool) {
	us := &editor{hunks: Diff(base, ours)}
	them := &editor{hunks: Diff(base, theirs)}
	var out strings.Builder
	clean, end := true, 0
	for len(us.hunks)+len(them.hunks) > 0 {
		start := min(us.next(len(base)), them.next(len(base)))
		out.WriteString(base[end:start])
		ourStart, theirStart := start+us.shift, start+them.shift
		for end = start; us.extend(&end) || them.extend(&end); {
			continue
		}
		was, our, their := base[start:end], ours[ourStart:end+us.shift], theirs[theirStart:end+them.shift]
		conflict := our != was && their != was && our != their
		clean = clean && !conflict
		if our == was || conflict && theirsWin {
			our = their
		}
		out.WriteString(our)
	}
	out.WriteString(base[end:])
	return out.String(), clean
}

// editor is one side of a merge, part way through its hunks.
type editor struct {
	hunks []Hunk
	shift int // how far the hunks so far have moved the text after them
}

func (e *editor) next(none int) int {
	if len(e.hunks) == 0 {
		return none
	}
	return e.hunks[0].A0
}

// extend extends a region of the base by the next hunk, if that touches it.
func (e *editor) extend(end *int) bool {
	if len(e.hunks) == 0 || e.hunks[0].A0 > *end {
		return false
	}
	h := e.hunks[0]
	*end, e.shift, e.hunks = max(*end, h.A1), h.B1-h.A1, e.hunks[1:]
	return true
}
