package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
)

// image is one as its registry describes it.
type image struct {
	runners.Image
	// ref names it by its digest, so that the nodes run the very image that was read.
	ref    string
	config dockerspec.DockerOCIImageConfig
	// layers reads them from the registry.
	layers func() ([]v1.Layer, error)
	// architecture is empty if the image is for several, and any will do.
	architecture string
	// login is nil unless registry has asked for it.
	login    *authn.AuthConfig
	registry string
}

// registries reads and writes images where the nodes get them.
type registries struct {
	mirror string
	logins credentials.Store
}

func hasStatus(err error, codes ...int) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && slices.Contains(codes, answer.StatusCode)
}

func (r registries) login(ctx context.Context, repository name.Repository) authn.AuthConfig {
	found, _ := r.logins.Lookup(ctx, repository.Name()) // without one, the registry says what is wrong
	return authn.AuthConfig{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken}
}

func (r registries) options(ctx context.Context, repository name.Repository) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuth(authenticator(r.login(ctx, repository)))}
}

func authenticator(login authn.AuthConfig) authn.Authenticator {
	if login == (authn.AuthConfig{}) {
		return authn.Anonymous
	}
	return authn.FromConfig(login)
}

// read tries without a login first, so that none goes into the cluster needlessly.
func (r registries) read(ctx context.Context, written, platform string) (image, error) {
	ref, err := name.ParseReference(written)
	if err != nil {
		return image{}, &runners.Failure{Message: fmt.Sprintf("%q is not the name of an image", written), Err: runners.ErrNotFound}
	}
	asked, mirrored := ref, r.mirror != "" && ref.Context().RegistryStr() == name.DefaultRegistry
	if mirrored {
		if asked, err = name.ParseReference(r.mirror + "/" + ref.Name()[len(name.DefaultRegistry)+1:]); err != nil {
			return image{}, fmt.Errorf("kubernetes.mirror: %w", err)
		}
	}
	var login authn.AuthConfig
	described, err := remote.Get(asked, remote.WithContext(ctx))
	if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests) {
		if login = r.login(ctx, asked.Context()); login != (authn.AuthConfig{}) {
			described, err = remote.Get(asked, remote.WithContext(ctx), remote.WithAuth(authenticator(login)))
		}
	}
	var found image
	if err == nil {
		found, err = describe(described, platform)
	}
	switch {
	case ctx.Err() != nil:
		return image{}, context.Cause(ctx)
	case hasStatus(err, http.StatusNotFound) || errors.Is(err, runners.ErrNotFound):
		return image{}, &runners.Failure{Message: "the registry has no image " + written, Said: err.Error(), Fix: "Check its name and tag.", Err: runners.ErrNotFound}
	case hasStatus(err, http.StatusUnauthorized, http.StatusForbidden):
		return image{}, &runners.Failure{Message: "the registry refuses the image " + written, Said: err.Error(), Fix: "Check its name, or log in with `docker login " + asked.Context().RegistryStr() + "`."}
	case err != nil:
		return image{}, clusterError("This machine must reach the registry too. For Docker Hub, kubernetes.mirror names another.", "cannot read the image %s: %v", written, err)
	}
	repository := ref.Context().Name()
	if ref.Context().RegistryStr() == name.DefaultRegistry {
		repository = "docker.io/" + ref.Context().RepositoryStr()
	}
	found.ref = repository + "@" + described.Digest.String()
	found.Digests = []string{found.ref}
	if login != (authn.AuthConfig{}) && !mirrored {
		found.login, found.registry = &login, ref.Context().RegistryStr()
	}
	return found, nil
}

func describe(described *remote.Descriptor, platform string) (image, error) {
	chosen, several, err := choosePlatform(described, platform)
	if err != nil {
		return image{}, err
	}
	raw, err := chosen.RawConfigFile()
	if err != nil {
		return image{}, err
	}
	var file dockerspec.DockerOCIImage
	id, idErr := chosen.ConfigName()
	if err := errors.Join(idErr, json.Unmarshal(raw, &file)); err != nil {
		return image{}, err
	}
	if !suits(v1.Platform{OS: file.OS, Architecture: file.Architecture}, platform) {
		return image{}, fmt.Errorf("it is for %s/%s, and %s is asked for: %w", file.OS, file.Architecture, platform, runners.ErrNotFound)
	}
	config := file.Config
	found := image{config: config, layers: chosen.Layers, architecture: file.Architecture, Image: runners.Image{
		ID: id.String(), Platform: path.Join(file.OS, file.Architecture, file.Variant), Labels: config.Labels, Dir: config.WorkingDir,
		Exposed: slices.Sorted(maps.Keys(config.ExposedPorts)), Volumes: slices.Sorted(maps.Keys(config.Volumes)), HasTriggers: len(config.OnBuild) > 0,
	}}
	if several {
		found.architecture = ""
	}
	if h := config.Healthcheck; h != nil {
		found.Health = &runners.Health{Test: h.Test, Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, StartInterval: h.StartInterval, Retries: h.Retries}
	}
	return found, nil
}

// suits goes by the system and the architecture alone, as the labels of nodes do.
func suits(have v1.Platform, platform string) bool {
	wanted, err := v1.ParsePlatform(platform)
	return err == nil && have.OS == "linux" && (wanted.OS == "" || wanted.OS == have.OS) && (wanted.Architecture == "" || wanted.Architecture == have.Architecture)
}

// choosePlatform reads the image for amd64 if several suit, since only the scheduler knows the node.
func choosePlatform(described *remote.Descriptor, platform string) (_ v1.Image, several bool, err error) {
	if !described.MediaType.IsIndex() {
		chosen, err := described.Image()
		return chosen, false, err
	}
	index, err := described.ImageIndex()
	if err != nil {
		return nil, false, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, false, err
	}
	fitting := slices.DeleteFunc(slices.Clone(manifest.Manifests), func(d v1.Descriptor) bool { return d.Platform == nil || !suits(*d.Platform, platform) })
	if len(fitting) == 0 {
		return nil, false, fmt.Errorf("there is none for %s: %w", path.Join("linux", path.Base("/"+platform)), runners.ErrNotFound)
	}
	first := fitting[max(0, slices.IndexFunc(fitting, func(d v1.Descriptor) bool { return d.Platform.Architecture == "amd64" }))]
	chosen, err := index.Image(first.Digest)
	return chosen, slices.ContainsFunc(fitting, func(d v1.Descriptor) bool { return d.Platform.Architecture != first.Platform.Architecture }), err
}
