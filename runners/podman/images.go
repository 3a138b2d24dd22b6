package podman

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/api/types/registry"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

type imageData struct {
	ID          string
	Digest      string
	RepoDigests []string
	ocispec.Platform
	Config      dockerspec.DockerOCIImageConfig
	Healthcheck *dockerspec.HealthcheckConfig
	History     []ocispec.History
	// ref is the name that Podman found it by.
	ref string
}

// findImage reads a short name as Docker Hub's, or else as that of an image built with `podman build -t`.
func (e *engine) findImage(ctx context.Context, ref string) (imageData, error) {
	names, err := localNames(ref)
	for _, name := range names {
		image := imageData{ref: name}
		// Podman 4 crashes on this call if any image is being removed just then.
		crashed := func(err error) bool { return engineapi.Says(err, "nil pointer") }
		err = engineapi.Retry(ctx, crashed, func() error { return e.api.call(ctx, get("/images/%s/json", name), &image) })
		if !errors.Is(err, runners.ErrNotFound) {
			return image, err
		}
		err = engineapi.Fail(err, "no such image: %s", ref)
	}
	return imageData{}, err
}

func localNames(ref string) ([]string, error) {
	if id := strings.TrimPrefix(ref, "sha256:"); engineapi.IsImageID(id) {
		return []string{id}, nil
	}
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return nil, err
	}
	if reference.Domain(named) != "docker.io" || strings.HasPrefix(ref, "docker.io/") {
		return []string{named.String()}, nil
	}
	return []string{named.String(), "localhost/" + reference.FamiliarString(named)}, nil
}

func (e *engine) InspectImage(ctx context.Context, ref string) (runners.Image, error) {
	image, err := e.findImage(ctx, ref)
	if err != nil {
		return runners.Image{}, engineapi.During(err, "inspect image", ref)
	}
	image.Config.Healthcheck = cmp.Or(image.Healthcheck, image.Config.Healthcheck)
	described := engineapi.Describe(image.ID, e.pulled.First(ref, image.RepoDigests), image.Platform, image.Config)
	// Podman tells of triggers only in the history, where those that have already fired stay too.
	described.HasTriggers = slices.ContainsFunc(image.History, func(h ocispec.History) bool { return strings.Contains(h.CreatedBy, "ONBUILD ") })
	return described, nil
}

func (e *engine) PullImage(ctx context.Context, ref, platform string, progress func(runners.Progress)) error {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return engineapi.During(err, "pull", ref)
	}
	wanted := engineapi.Platform(cmp.Or(platform, e.defaults.Platform))
	pull := post("/images/pull", "").with(url.Values{
		"reference": {named.String()},
		"OS":        {wanted.OS},
		"Arch":      {wanted.Architecture},
		"Variant":   {wanted.Variant},
		// Byte counts, from the releases that know the option.
		"compatMode": {"true"},
	})
	// Keyed by registry, so that the login is not offered to its mirrors. With none, the service tries its own.
	login, loginProblem := e.logins.Lookup(ctx, named.Name())
	if login.ServerAddress != "" {
		pull.header = http.Header{"X-Registry-Config": {credentials.Header(map[string]registry.AuthConfig{login.ServerAddress: login})}}
	}
	_, err = engineapi.Pull(ctx, progress, func() (io.ReadCloser, error) { return e.api.open(ctx, pull) })
	if err == nil {
		e.pulled.Note(ref, e.indexDigest(ctx, named, pull.header))
	}
	return engineapi.PullFailed(cmp.Or(ctx.Err(), err), ref, loginProblem)
}

// removeImage only takes the tag off an image that a container still uses.
func (e *engine) removeImage(ctx context.Context, tag string) error {
	named, err := reference.ParseDockerRef(tag)
	if err != nil {
		return err
	}
	var report struct{ Errors []string }
	query := url.Values{"images": {named.String()}, "noprune": {"true"}, "ignore": {"true"}}
	if err := e.api.call(ctx, remove("/images/remove", "").with(query), &report); err != nil || len(report.Errors) == 0 {
		return err
	}
	tagged, ok := named.(reference.Tagged)
	if !ok {
		return errors.New(report.Errors[0])
	}
	return e.api.call(ctx, post("/images/%s/untag", named.String()).with(url.Values{"repo": {named.Name()}, "tag": {tagged.Tag()}}), nil)
}

func (e *engine) TagImage(ctx context.Context, ref, tag string) error {
	image, err := e.findImage(ctx, ref)
	if err != nil {
		return engineapi.During(err, "tag", ref)
	}
	named, err := reference.ParseDockerRef(tag)
	if tagged, ok := named.(reference.Tagged); ok {
		err = e.api.call(ctx, post("/images/%s/tag", image.ID).with(url.Values{"repo": {named.Name()}, "tag": {tagged.Tag()}}), nil)
	} else if err == nil {
		err = engineapi.Fail(nil, "%s is not a tag", tag)
	}
	return engineapi.During(err, "tag", ref)
}

// SaveImage writes Docker's format, which both engines load.
func (e *engine) SaveImage(ctx context.Context, ref string, archive io.Writer) error {
	saved, err := e.api.open(ctx, get("/images/%s/get", ref).with(url.Values{"format": {"docker-archive"}}))
	if err == nil {
		defer saved.Close()
		err = engineapi.CopyArchive(archive, saved)
	}
	return engineapi.During(err, "save", ref)
}

func (e *engine) LoadImage(ctx context.Context, archive io.Reader) error {
	return engineapi.During(e.api.call(ctx, request{method: http.MethodPost, path: "/images/load", stream: archive}, nil), "load", "an image")
}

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
