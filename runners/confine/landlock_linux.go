package confine

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The ABI versions that brought what is used here.
const (
	landlockRefer     = 2 // before it, Landlock forbids moving any file between folders, so it goes unused
	landlockTruncate  = 3
	landlockScopes    = 6
	landlockUnixPaths = 9
)

const (
	accessRead     = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	accessContents = ll.AccessFSWriteFile | ll.AccessFSTruncate
	// accessFile is all that can be granted on something other than a folder.
	accessFile = ll.AccessFSExecute | ll.AccessFSReadFile | accessContents | ll.AccessFSResolveUnix

	scopes = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
)

// landlockABI returns the version that can be used, or 0.
func landlockABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	// go-landlock refuses scopes on the first kernels that had them, where they were faulty.
	if tryLandlock(landlock.Config{Scoped: scopes}) != nil {
		return min(abi, landlockScopes-1)
	}
	return abi
}

// tryLandlock builds a ruleset and applies nothing.
func tryLandlock(config landlock.Config, rules ...landlock.Rule) error {
	ruleset, _, err := config.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	return unix.Close(ruleset)
}

// grant allows some access to all that lies beneath the paths.
type grant struct {
	access landlock.AccessFSSet
	paths  []string
}

// applyLandlock restricts the calling thread.
func (r request) applyLandlock() error {
	if r.Landlock < landlockRefer {
		return nil
	}
	config := landlock.Config{HandledAccessFS: ll.AccessFSRefer<<1 - 1}
	if r.Landlock >= landlockTruncate {
		config.HandledAccessFS |= ll.AccessFSTruncate
	}
	if r.Landlock >= landlockScopes {
		config.Scoped = scopes
	}
	if r.Landlock >= landlockUnixPaths {
		config.HandledAccessFS |= ll.AccessFSResolveUnix
	}
	var rules []landlock.Rule
	for _, g := range r.grants(config.HandledAccessFS) {
		for _, path := range g.paths {
			if rule, ok := pathRule(config, path, g.access); ok {
				rules = append(rules, rule)
			}
		}
	}
	ruleset, flags, err := config.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return ll.LandlockRestrictSelf(ruleset, flags)
}

// pathRule reports false for a path that is missing or out of reach, and for a pipe, which takes no rule and needs none.
func pathRule(config landlock.Config, path string, access landlock.AccessFSSet) (landlock.Rule, bool) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		access &= accessFile
	}
	rule := landlock.PathAccess(access&config.HandledAccessFS, path)
	err := tryLandlock(config, rule)
	return rule, !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EBADFD)
}

func (r request) grants(all landlock.AccessFSSet) []grant {
	grants := []grant{
		{all, append([]string{"/dev/shm"}, r.Limits.Write...)},
		{accessRead | accessContents, []string{"/dev", "/proc"}},
		// /dev/stdout opens the stream's file again, wherever that lies.
		{accessRead, []string{"/proc/self/fd/0"}},
		{accessContents, []string{"/proc/self/fd/1", "/proc/self/fd/2"}},
	}
	switch {
	case r.Limits.ListedOnly:
		return append(grants, grant{all, []string{"/tmp"}}, grant{accessRead, slices.Concat(systemPaths, r.Limits.Read)},
			grant{ll.AccessFSReadDir, []string{"/"}})
	case r.Limits.ReadOnlyRoot:
		return append(grants, grant{all, []string{"/tmp"}}, grant{accessRead, []string{"/"}})
	}
	return append(grants, grant{all &^ ll.AccessFSResolveUnix, []string{"/"}})
}
