package spec

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Holds reports whether a slash-separated path or glob, relative to the spec's folder, lies in the workspace.
func (w Workspace) Holds(relative string) bool {
	return !path.IsAbs(relative) && !filepath.IsAbs(relative) && len(wayUp(relative)) <= len(w.Root)
}

// Widening says how to make the workspace hold a relative path that leaves it.
//
// Deprecated: It is exported for the engine.
func (Workspace) Widening(relative string) string {
	return fmt.Sprintf("set workspace.root to %q for the workspace to hold it", wayUp(relative))
}

// wayUp returns the "../.." that a path begins with, or "".
func wayUp(relative string) string {
	clean := path.Clean(relative) + "/"
	rest := clean
	for strings.HasPrefix(rest, "../") {
		rest = rest[len("../"):]
	}
	return strings.TrimSuffix(clean[:len(clean)-len(rest)], "/")
}

// writtenWorkspace returns as much of a profile's workspace as checking its paths needs.
func writtenWorkspace(profile *tree.Node) Workspace {
	return Workspace{Root: wayUp(profile.Get("workspace", "root").Value())}
}

// checkInside judges a path alike on every system, since a spec is shared among them.
func (w Workspace) checkInside(text string) error {
	clean := path.Clean(strings.ReplaceAll(text, `\`, "/"))
	switch {
	case path.IsAbs(clean) || strings.Index(clean, ":/") == 1:
		return fmt.Errorf("%q must be a relative path that stays inside the repository", text)
	case !w.Holds(clean):
		return fmt.Errorf("%q must be a relative path that stays inside the repository; %s", text, w.Widening(clean))
	}
	return nil
}

// checkWorkspaceRoot also gives the root its one spelling.
func (d *draft) checkWorkspaceRoot() {
	written := d.tree.Get("workspace", "root")
	if !written.Is(tree.String) {
		return
	}
	d.profile.Workspace.Root = wayUp(written.Text)
	switch top := filepath.Join(d.profile.Root, written.Text); {
	case !slices.Contains([]string{".", d.profile.Workspace.Root}, path.Clean(written.Text)):
		d.report(written, "workspace.root", fmt.Sprintf("%q is not a folder above the spec's", written.Text), `write only the way up, as in "../.."`)
	case d.profile.Workspace.Root != "" && top == filepath.Dir(top):
		d.report(written, "workspace.root", fmt.Sprintf("%q leads to %s, and a workspace cannot hold a whole file system", written.Text, top), "name the folder of the monorepo")
	}
	for _, step := range d.steps() {
		for _, glob := range step.Get("tests", "files").Strings() {
			if wayUp(glob.Text) != "" {
				d.report(glob, step.field+".tests.files", fmt.Sprintf("%q leaves the spec's folder, which test files cannot", glob.Text), "move the spec up to a folder that holds them")
			}
		}
	}
}

var inService = regexp.MustCompile(`(?s)^([A-Za-z0-9][A-Za-z0-9._-]*):(/.*)$`)

// SplitArtifact takes apart an entry of teardown.artifacts. For files of the workspace, service is empty.
func SplitArtifact(text string) (service, glob string) {
	if parts := inService.FindStringSubmatch(text); parts != nil {
		return parts[1], parts[2]
	}
	return "", text
}

func checkArtifact(text string) error {
	service, glob := SplitArtifact(text)
	switch {
	case service != "" && strings.Contains(glob+"/", "/../"):
		return fmt.Errorf("%q must name a path in the service without .. in it", text)
	case service != "":
		glob = "." + glob
	case wayUp(glob) != "":
		return fmt.Errorf("%q must be a relative path that stays inside the spec's folder", text)
	}
	return new(conformer).checkFormat(glob, "glob")
}
