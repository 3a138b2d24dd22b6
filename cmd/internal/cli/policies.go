package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// policyFiles returns every policy that applies. They add up, so that naming one sets no other aside.
func (a *app) policyFiles() ([]string, error) {
	files := slices.Concat(a.policies, filepath.SplitList(a.getenv("CUEBOX_POLICY")))
	if dir := a.configDir(); dir != "" {
		for _, name := range []string{"policy.cue", "policy.yaml", "policy.yml", "policy.json"} {
			// One that is there and cannot be read is reported, not passed over.
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil || errors.Is(err, fs.ErrPermission) && exists(dir) {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	for i, file := range files {
		var err error
		if file == "" {
			return nil, usagef("the name of a policy's file is empty")
		} else if files[i], err = filepath.Abs(file); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// configDir returns cuebox's place among a user's settings, if there is one.
func (a *app) configDir() string {
	base := a.getenv("XDG_CONFIG_HOME")
	if base == "" && runtime.GOOS == "windows" {
		base = a.getenv("APPDATA")
	}
	if home := a.getenv("HOME"); !filepath.IsAbs(base) && home != "" {
		base = filepath.Join(home, ".config")
	}
	if !filepath.IsAbs(base) {
		return ""
	}
	return filepath.Join(base, "cuebox")
}
