package shim

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Getenv returns the value of a variable, or "".
type Getenv func(name string) string

// Run is a run of a repository's checks, in the old tools' words.
type Run struct {
	Repo, Profile, Host string
	Keep                bool
}

// FromMake returns the run that the Makefile asks for, and the variables to set for it.
func FromMake(getenv Getenv) (run Run, environ []string, err error) {
	value := func(name string) string { return getenv("CUEBOX_MAKE_" + name) }
	for _, name := range []string{"REPO_ROOT", "WORKSTREAM_ID", "STATE_HUB_URL", "SANDBOXER_COMPOSE_CMD"} {
		environ = append(environ, name+"="+value(name))
	}
	run = Run{Repo: value("REPO"), Profile: strings.TrimSpace(value("PROFILE")), Host: strings.TrimSpace(value("HOST"))}
	switch strings.ToLower(strings.TrimSpace(value("KEEP"))) {
	case "1", "true", "yes":
		run.Keep = true
	case "0", "false", "no", "":
	default:
		err = fmt.Errorf("KEEP is %q; it takes 1, true or yes, or else 0, false or no", value("KEEP"))
	}
	return run, environ, err
}

// Args returns the arguments of cuebox that do the same.
func (r Run) Args(getenv Getenv) ([]string, error) {
	runner, runnerErr := Runner(getenv)
	dir, err := FindRepo(r.Repo, getenv)
	args := []string{"run", dir}
	for _, flag := range [][2]string{{"profile", r.Profile}, {"host", r.Host}, {"runner", runner}} {
		if flag[1] != "" {
			args = append(args, "--"+flag[0]+"="+flag[1])
		}
	}
	if r.Keep {
		args = append(args, "--keep")
	}
	return args, errors.Join(err, runnerErr)
}

// Runner returns the runner that SANDBOXER_COMPOSE_CMD picks, or "" if it is not set.
func Runner(getenv Getenv) (string, error) {
	switch command := strings.Join(strings.Fields(getenv("SANDBOXER_COMPOSE_CMD")), " "); command {
	case "":
		return "", nil
	case "podman-compose", "podman compose":
		return "podman", nil
	case "docker-compose", "docker compose":
		return "docker", nil
	default:
		return "", fmt.Errorf("SANDBOXER_COMPOSE_CMD is %q, which names no engine\n"+
			`    Use "podman-compose", "podman compose", "docker compose" or "docker-compose", or unset it`, command)
	}
}

// FindRepo returns the absolute path of a repository, given as a path or as a name under REPO_ROOT or the home folder.
func FindRepo(repo string, getenv Getenv) (string, error) {
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	root, rootName := withHome(getenv("REPO_ROOT"), home), "REPO_ROOT"
	if root == "" {
		root, rootName = home, "the home folder"
	}
	if repo == "" {
		return "", fmt.Errorf("REPO is missing\n    Give a path, or the name of a folder in %s (%s), as in: make e2e REPO=shop", root, rootName)
	}
	var tried []string
	for _, place := range places(withHome(repo, home), root) {
		dir, err := filepath.Abs(place)
		if err != nil {
			return "", err
		}
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir, nil
		} else if len(tried) == 0 || tried[0] != dir {
			tried = append(tried, dir)
		}
	}
	return "", fmt.Errorf("the repository %q was not found; looked for a folder at %s\n    Give its path, or set REPO_ROOT to the folder that holds it",
		repo, strings.Join(tried, " and "))
}

// places puts root first for a bare name, so that a folder of that name beside the Makefile does not hide the repository.
func places(repo, root string) []string {
	first, _, nested := strings.Cut(filepath.ToSlash(repo), "/")
	switch {
	case root == "" || filepath.IsAbs(repo) || first == "." || first == "..":
		return []string{repo}
	case nested && strings.TrimRight(repo, `/\`) != first:
		return []string{repo, filepath.Join(root, repo)}
	}
	return []string{filepath.Join(root, repo), repo}
}

// withHome expands a leading ~, which most shells leave alone after "REPO=".
func withHome(path, home string) string {
	if home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}
