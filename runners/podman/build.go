package podman

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) BuildImage(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	log = engineapi.OrDiscard(log)
	answer, err := e.startBuild(ctx, e.defaults.Build(b), buildContext, log)
	if err != nil {
		return "", engineapi.During(err, "build", b.Tag)
	}
	defer answer.Close()
	id, err := engineapi.ReadBuild(answer, log)
	return id, engineapi.During(cmp.Or(ctx.Err(), engineapi.BuildFailed(err)), "build", b.Tag)
}

func (e *engine) startBuild(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (_ io.ReadCloser, err error) {
	if len(b.SSH) > 0 {
		return nil, errors.New("ssh cannot be passed through Podman's API: give the key as a build secret, or use Docker")
	}
	if b.ExtraHosts, err = e.resolveHostGateway(ctx, runners.Networking{Mode: b.Network, ExtraHosts: b.ExtraHosts}); err != nil {
		return nil, err
	}
	build := post("/build", "")
	if build.query, err = buildQuery(b); err != nil {
		return nil, err
	}
	if err := e.setCaches(build.query, b, log); err != nil {
		return nil, err
	}
	build.header = http.Header{"Content-Type": {"application/x-tar"}}
	if logins := e.logins.All(ctx); len(logins) > 0 {
		build.header.Set("X-Registry-Config", credentials.Header(logins))
	}
	// The two routes share their code. Only libpod's fetches a remote context,
	// and only the compatible one reads a short name in FROM as Docker Hub's.
	if b.Remote != "" {
		return e.api.open(ctx, build)
	}
	build.stream = buildContext
	if len(b.Secrets) > 0 {
		entries, options, err := packSecrets(b.Secrets)
		if err != nil {
			return nil, err
		}
		build.stream = io.MultiReader(entries, buildContext)
		build.query.Set("secrets", encode(options))
	}
	return e.api.openCompatible(ctx, build)
}

// packSecrets returns tar entries to put before a context, and the options that name them.
// Podman moves those files out of the context before it builds.
func packSecrets(secrets []runners.BuildSecret) (entries *bytes.Buffer, options []string, err error) {
	contents, err := engineapi.ReadSecrets(secrets)
	if err != nil {
		return nil, nil, err
	}
	entries = new(bytes.Buffer)
	archive := tar.NewWriter(entries)
	for id, content := range contents {
		name := "secret-" + rand.Text()
		options = append(options, "id="+id+",src="+name)
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}); err != nil {
			return nil, nil, err
		}
		if _, err := io.WriteString(archive, content); err != nil {
			return nil, nil, err
		}
	}
	return entries, options, archive.Flush()
}

// setCaches names repositories: Podman keeps each layer there under a tag of its own making.
func (e *engine) setCaches(query url.Values, b runners.Build, log io.Writer) error {
	for parameter, entries := range map[string][]string{"cachefrom": b.CacheFrom, "cacheto": b.CacheTo} {
		caches, err := engineapi.ParseCaches(entries)
		if err != nil {
			return err
		}
		var repositories []string
		for _, cache := range caches {
			named, err := reference.ParseNormalizedNamed(cache.Attributes["ref"])
			switch {
			case cache.Type != "registry" || !e.since(4, 4):
				cache.Skip(log, "Podman keeps caches only in a registry, from 4.4 on")
			case err != nil:
				return fmt.Errorf("the cache %q: %w", cache.Attributes["ref"], err)
			default:
				repositories = append(repositories, named.Name())
			}
		}
		if len(repositories) > 0 {
			query.Set(parameter, encode(repositories))
		}
	}
	return nil
}

func buildQuery(b runners.Build) (url.Values, error) {
	tag, err := reference.ParseDockerRef(b.Tag)
	if err != nil {
		return nil, err
	}
	dockerfile := cmp.Or(b.Dockerfile, "Dockerfile")
	if b.Remote != "" && dockerfile != "Dockerfile" {
		return nil, fmt.Errorf("%s cannot be chosen in a remote context on Podman: check the repository out and build from its folder", dockerfile)
	}
	if b.Remote != "" && len(b.Secrets) > 0 {
		return nil, errors.New("a remote context cannot have secrets on Podman: check the repository out and build from its folder")
	}
	const defaultShmSize = 64 << 20
	query := url.Values{
		"t":          {tag.String()},
		"dockerfile": {encode([]string{dockerfile})},
		"nocache":    {strconv.FormatBool(b.NoCache)},
		"pull":       {strconv.FormatBool(b.Pull)},
		"shmsize":    {strconv.FormatInt(cmp.Or(b.ShmSize, defaultShmSize), 10)},
		"layers":     {"true"},
		"rm":         {"true"},
		"forcerm":    {"true"},
		"httpproxy":  {"false"},
		// The OCI format has no place for HEALTHCHECK and SHELL.
		"outputformat": {"application/vnd.docker.distribution.manifest.v2+json"},
	}
	var ulimits []string
	for _, limit := range b.Ulimits {
		ulimits = append(ulimits, fmt.Sprintf("%s=%d:%d", limit.Name, limit.Soft, limit.Hard))
	}
	set := func(wanted bool, name, value string) {
		if wanted {
			query.Set(name, value)
		}
	}
	set(b.Remote != "", "remote", b.Remote)
	set(b.Target != "", "target", b.Target)
	set(b.Platform != "", "platform", b.Platform)
	set(len(b.Args) > 0, "buildargs", encode(b.Args))
	set(len(b.Labels) > 0, "labels", encode(labelPairs(b.Labels)))
	set(len(b.ExtraHosts) > 0, "extrahosts", encode(b.ExtraHosts))
	set(len(ulimits) > 0, "ulimits", encode(ulimits))
	set(b.Network == "none", "networkmode", "1") // Buildah's NetworkDisabled.
	set(b.Network != "" && b.Network != "default", "nsoptions", networkNamespace(b.Network))
	return query, nil
}

// labelPairs are sorted, because Podman would go through a map in any order, and miss its cache.
func labelPairs(labels map[string]string) []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return pairs
}

func networkNamespace(network string) string {
	const user = `{"Name":"user","Host":true}`
	switch network {
	case "host":
		return `[` + user + `,{"Name":"network","Host":true}]`
	case "none":
		network = ""
	}
	return fmt.Sprintf(`[%s,{"Name":"network","Path":%q}]`, user, network)
}
