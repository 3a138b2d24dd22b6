package plan

import (
	"cmp"
	"encoding/csv"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// sshKeys returns what the build of s may use in `RUN --mount=type=ssh`, sorted by id.
func (l *imageLowerer) sshKeys(n *node, s *service) (keys []runners.BuildSSH) {
	at := s.at("build.ssh")
	if len(s.Build.SSH) > 0 && l.engine.NoBuildSSH {
		l.found.refuse(at, "this engine cannot give a build an SSH key or agent", "use Docker with BuildKit, or give the key as a build secret")
	}
	for _, key := range s.Build.SSH {
		keys = append(keys, runners.BuildSSH{ID: key.ID, Path: key.Path})
	}
	slices.SortFunc(keys, func(a, b runners.BuildSSH) int { return cmp.Compare(a.ID, b.ID) })
	for i, key := range keys {
		if key.Path == "" {
			l.found.note(Outside, at, "the build can use your SSH agent")
		} else {
			keys[i].Path = l.paths.read(n, at, key.Path)
		}
	}
	return keys
}

func (l *imageLowerer) cacheImports(s *service) (entries []string) {
	for _, written := range s.Build.CacheFrom {
		entry, folder := l.placeCache(written, "src")
		switch at := s.at("build.cache_from"); {
		case folder == "":
		case l.isGuarded():
			l.found.note(NoBearing, at, "under constraints.%s no cache is read from a folder", guardingField(l.profile.Constraints.Limits))
			continue
		default:
			l.found.note(Outside, at, "%s is read from the host", folder)
		}
		entries = append(entries, entry)
	}
	return entries
}

func (l *imageLowerer) cacheExports(s *service) (entries []string) {
	for _, written := range s.Build.CacheTo {
		entry, folder := l.placeCache(written, "dest")
		switch at := s.at("build.cache_to"); {
		case written == "": // an unset variable
		case l.isGuarded():
			l.found.note(NoBearing, at, "under constraints.%s no cache is exported", guardingField(l.profile.Constraints.Limits))
		default:
			l.found.note(Outside, at, "the build's cache is exported%s, and outlasts the sandbox", strings.TrimSuffix(" to "+folder, " to "))
			entries = append(entries, entry)
		}
	}
	return entries
}

func (l *imageLowerer) isGuarded() bool {
	return l.profile.Constraints.Offline() || l.profile.Constraints.LimitsWrites()
}

// placeCache lowers the folder that an entry such as "type=local,dest=DIR" has under key, if any.
// That is one of the real checkout: a cache is of use only to a later sandbox.
func (l *imageLowerer) placeCache(written, key string) (entry, folder string) {
	fields, _ := csv.NewReader(strings.NewReader(written)).Read() // the builder reports what cannot be read
	for i, field := range fields {
		if name, value, _ := strings.Cut(strings.TrimSpace(field), "="); strings.EqualFold(name, key) && value != "" {
			lowered := sandboxPath(l.profile, l.paths.inProject(value))
			if !strings.Contains(value, WorkspaceDir) {
				lowered = strings.Replace(lowered, WorkspaceDir, SourceDir, 1)
			}
			field, folder = key+"="+lowered, strings.TrimPrefix(lowered, SourceDir+"/")
		}
		// The checkout's path may have a comma.
		fields[i] = `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
	}
	if folder == "" {
		return written, ""
	}
	return strings.Join(fields, ","), folder
}
