package filewatch

import (
	"cmp"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"
)

const (
	pollEvery = 250 * time.Millisecond
	// restFactor keeps scanning under 1 % of a processor. While files are changing, busyRestFactor allows 10 %.
	restFactor, busyRestFactor = 150, 10
	// A rest grows by this share of the time for which nothing has changed.
	quietShare = 10
	// A scan of a slow mount mostly waits. So a rest is at most longRest, or restPerEntry for each entry if that is longer.
	longRest     = 10 * time.Second
	restPerEntry = 1500 * time.Microsecond
	// maxRecent is how many files that changed lately are looked at between scans.
	maxRecent = 32

	// coarsestClock is the step of the coarsest file times, those of FAT.
	coarsestClock = 2 * time.Second
	maxSummed     = 1 << 20
)

// poller paces the scans of a tree. A large one is scanned seldom, but the files being worked on are looked at often.
type poller struct {
	due, scanDue time.Time
	recent       []string
	// quietSince is the time of the last change, or of the first scan.
	quietSince time.Time
}

// poll scans the tree if that is due, or if it is changing and must be seen to settle.
func (p *poller) poll(t *tree, changing bool) {
	if changing || !time.Now().Before(p.scanDue) {
		p.time(t, t.scanAll)
		return
	}
	for _, path := range p.recent {
		t.check(path, false)
	}
	p.due = time.Now().Add(pollEvery)
}

// time runs a scan and plans the next by how long it took.
func (p *poller) time(t *tree, scan func()) {
	began := time.Now()
	scan()
	now := time.Now()
	p.quietSince = cmp.Or(p.quietSince, now)
	p.due, p.scanDue = now.Add(pollEvery), now.Add(restAfter(now.Sub(began), now.Sub(p.quietSince), t.size()))
}

func restAfter(scan, quiet time.Duration, entries int) time.Duration {
	return min(scan*restFactor, max(scan*busyRestFactor, quiet/quietShare), max(longRest, time.Duration(entries)*restPerEntry))
}

func (p *poller) markRecent(path string) {
	p.quietSince = time.Now()
	if !slices.Contains(p.recent, path) {
		p.recent = append(p.recent[max(len(p.recent)+1-maxRecent, 0):], path)
	}
}

// stamp is what polling knows of a file.
type stamp struct {
	info fs.FileInfo
	// A file written twice within one step of its clock keeps its time, so a fresh one is summed too.
	fresh bool
	sum   uint32
}

// restamp looks at a file, and reports whether it differs from what it was.
func restamp(path string, was stamp) (now stamp, changed bool) {
	info, err := os.Lstat(path)
	if err != nil {
		return stamp{}, was.info != nil
	}
	now = stamp{info: info}
	if info.Mode().IsRegular() && info.Size() <= maxSummed {
		now.fresh = time.Since(info.ModTime()).Abs() < coarsestClock
		if now.fresh || was.fresh {
			data, _ := os.ReadFile(path) // An unreadable file is judged by the rest.
			now.sum = crc32.ChecksumIEEE(data)
		}
	}
	return now, was.info == nil || !sameInfo(was.info, info) || was.fresh && was.sum != now.sum
}

func sameInfo(a, b fs.FileInfo) bool {
	// On Windows SameFile would open both, and by now they are one.
	return a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime()) &&
		(runtime.GOOS == "windows" || os.SameFile(a, b))
}
