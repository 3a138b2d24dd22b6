package podman

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// indexDigest returns the digest of the index that a name was just pulled through, or nothing if there was none.
// Podman keeps it beside that of the platform's manifest, and only the registry tells which is which.
func (e *engine) indexDigest(ctx context.Context, named reference.Named, login http.Header) string {
	if pinned, ok := named.(reference.Digested); ok {
		return pinned.Digest().String()
	}
	image, _ := e.findImage(ctx, named.String()) // An image that is gone again has no digests.
	var candidates []string
	for _, entry := range image.RepoDigests {
		if digest, ok := strings.CutPrefix(entry, named.Name()+"@"); ok {
			candidates = append(candidates, digest)
		}
	}
	if len(candidates) < 2 {
		return ""
	}
	current := e.api.manifestsOf(ctx, named.String(), login)
	if len(current) == 0 {
		// Podman 4.3 sends no login with that question. This digest is right unless the image was first pulled by another.
		return image.Digest
	}
	candidates = slices.DeleteFunc(candidates, func(digest string) bool { return slices.Contains(current, digest) })
	// More than one remain if the tag has moved and this platform's image has not.
	for _, digest := range candidates {
		if len(candidates) == 1 || slices.Equal(e.api.manifestsOf(ctx, named.Name()+"@"+digest, login), current) {
			return digest
		}
	}
	return ""
}

// manifestsOf returns the digests that an index in a registry lists. Podman fails for most things that are no index.
func (a *api) manifestsOf(ctx context.Context, ref string, login http.Header) []string {
	var index struct{ Manifests []struct{ Digest string } }
	inspect := get("/manifests/%s/json", ref)
	inspect.header = login
	_ = a.call(ctx, inspect, &index)
	var digests []string
	for _, manifest := range index.Manifests {
		digests = append(digests, manifest.Digest)
	}
	return digests
}
