// Package buildkit builds images with the BuildKit inside Docker, or with one that runs by itself.
package buildkit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/exporter/containerimage/exptypes"
	"github.com/moby/buildkit/util/progress/progressui"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

// Builder is the BuildKit inside Docker.
type Builder struct {
	Dial   func(ctx context.Context, _ string) (net.Conn, error)
	Env    environ.Env
	Logins credentials.Store
	// Containerd is set if images are in containerd's store.
	Containerd bool
}

// Build is [runners.Images.BuildImage].
func (k Builder) Build(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	builder, err := client.New(ctx, "", client.WithContextDialer(k.Dial))
	if err != nil {
		return "", err
	}
	defer builder.Close()
	if b.ExtraHosts, err = withBuildersGateway(ctx, builder, b.ExtraHosts); err != nil {
		return "", err
	}
	options, err := k.solveOptions(b, log)
	if err != nil {
		return "", err
	}
	return solve(ctx, builder, options, b, buildContext, log)
}

// Standalone is a BuildKit that runs by itself, at an address such as tcp://buildkitd:1234.
type Standalone struct {
	Address string
	Environ []string
	// Images maps names in a Dockerfile to those that a registry has them under.
	Images map[string]string
}

// Push builds an image, pushes it under its tag, and returns its digest. The arguments are those of [runners.Images.BuildImage].
func (k Standalone) Push(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	builder, err := client.New(ctx, k.Address)
	if err == nil {
		defer builder.Close()
		_, err = builder.ListWorkers(ctx)
	}
	if err != nil {
		return "", &runners.UnavailableError{Reason: fmt.Sprintf("the BuildKit at %s does not answer: %v", k.Address, err)}
	}
	options, err := Builder{Env: k.Environ, Logins: credentials.ForDocker(k.Environ), Containerd: true}.solveOptions(b, log)
	if err != nil {
		return "", err
	}
	options.Exports = []client.ExportEntry{{Type: client.ExporterImage, Attrs: map[string]string{"name": b.Tag, "push": "true"}}}
	for name, ref := range k.Images {
		options.FrontendAttrs["context:"+strings.TrimSuffix(name, ":latest")] = "docker-image://" + ref
	}
	return solve(ctx, builder, options, b, buildContext, log)
}

func solve(ctx context.Context, builder *client.Client, options client.SolveOpt, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	if buildContext != nil {
		files, err := spoolContext(buildContext)
		if err != nil {
			return "", err
		}
		defer files.close()
		options.LocalMounts = files.mounts(b)
		options.FrontendAttrs["filename"] = path.Base(dockerfileOf(b))
	}
	display, err := progressui.NewDisplay(log, progressui.PlainMode)
	if err != nil {
		return "", err
	}
	progress, shown := make(chan *client.SolveStatus), make(chan struct{})
	go func() {
		defer close(shown)
		// Solve blocks unless its progress is read to the end, and only a context that ends makes this fail.
		warnings, _ := display.UpdateFrom(context.WithoutCancel(ctx), progress)
		for _, warning := range warnings {
			fmt.Fprintf(log, "WARNING: %s\n", warning.Short)
		}
	}()
	result, err := builder.Solve(ctx, nil, options, progress)
	<-shown
	if err != nil {
		return "", engineapi.Fail(nil, "%s", strings.TrimPrefix(err.Error(), "failed to solve: "))
	}
	id := result.ExporterResponse[exptypes.ExporterImageDigestKey]
	if id == "" {
		return "", errors.New("the build ended without an image")
	}
	return id, nil
}

func (k Builder) solveOptions(b runners.Build, log io.Writer) (client.SolveOpt, error) {
	options := client.SolveOpt{
		Frontend:      "dockerfile.v0",
		FrontendAttrs: frontendAttributes(b),
		Exports:       []client.ExportEntry{{Type: "moby", Attrs: map[string]string{"name": b.Tag}}},
		// Under a key that it knows, BuildKit takes a file of the same size and time to be unchanged.
		SharedKey: rand.Text(),
	}
	switch b.Network {
	case "", "default", "none":
	case "host":
		options.AllowedEntitlements = []string{"network.host"}
	default:
		return options, fmt.Errorf("BuildKit cannot join the network %q: use default, host or none", b.Network)
	}
	var fromErr, toErr, sessionErr error
	options.CacheImports, fromErr = k.cacheImports(b.CacheFrom, log)
	options.CacheExports, toErr = k.cacheExports(b.CacheTo, log)
	options.Session, sessionErr = k.session(b)
	return options, errors.Join(fromErr, toErr, sessionErr)
}

func dockerfileOf(b runners.Build) string { return path.Clean(cmp.Or(b.Dockerfile, "Dockerfile")) }

func frontendAttributes(b runners.Build) map[string]string {
	var hosts, limits []string
	for _, entry := range b.ExtraHosts {
		hosts = append(hosts, strings.Replace(entry, ":", "=", 1))
	}
	for _, limit := range b.Ulimits {
		limits = append(limits, fmt.Sprintf("%s=%d:%d", limit.Name, limit.Soft, limit.Hard))
	}
	// By default the containerd store asks the registry first, and would pass over a base that was built here.
	attributes := map[string]string{"image-resolve-mode": "local", "filename": dockerfileOf(b)}
	set := func(wanted bool, name, value string) {
		if wanted {
			attributes[name] = value
		}
	}
	set(b.Pull, "image-resolve-mode", "pull")
	set(b.Remote != "", "context", b.Remote)
	set(b.Target != "", "target", b.Target)
	set(b.Platform != "", "platform", b.Platform)
	set(b.NoCache, "no-cache", "")
	set(b.Network == "host" || b.Network == "none", "force-network-mode", b.Network)
	set(b.ShmSize > 0, "shm-size", strconv.FormatInt(b.ShmSize, 10))
	set(len(hosts) > 0, "add-hosts", strings.Join(hosts, ","))
	set(len(limits) > 0, "ulimit", strings.Join(limits, ","))
	for name, value := range b.Args {
		attributes["build-arg:"+name] = value
	}
	for name, value := range b.Labels {
		attributes["label:"+name] = value
	}
	return attributes
}

// withBuildersGateway gives host-gateway its address, which BuildKit leaves to its clients.
func withBuildersGateway(ctx context.Context, builder *client.Client, hosts []string) ([]string, error) {
	if !slices.ContainsFunc(hosts, engineapi.IsHostGateway) {
		return hosts, nil
	}
	workers, err := builder.ListWorkers(ctx)
	if err != nil {
		return nil, err
	}
	for _, worker := range workers {
		if address := worker.Labels["org.mobyproject.buildkit.worker.moby.host-gateway-ip"]; address != "" {
			return engineapi.WithHostGateway(hosts, address), nil
		}
	}
	return nil, errors.New("this Docker has no host-gateway for builds: upgrade it, or write the address into extra_hosts")
}
