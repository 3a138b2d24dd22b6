package engineapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

// Defaults are the settings of Docker's client that Compose applies on any engine.
type Defaults struct {
	// Platform is DOCKER_DEFAULT_PLATFORM.
	Platform string
	proxies  map[string]string
}

// ReadDefaults returns the settings for the engine at address. A remote host's settings files are not read.
func ReadDefaults(dialer endpoint.Dialer, address endpoint.Address) Defaults {
	platform := strings.TrimSpace(dialer.Settings().Get("DOCKER_DEFAULT_PLATFORM"))
	d := Defaults{Platform: PlatformName(Platform(platform)), proxies: map[string]string{}}
	if dialer.Host.Info().Remote {
		return d
	}
	var config struct {
		Proxies map[string]struct{ HTTPProxy, HTTPSProxy, FTPProxy, AllProxy, NoProxy string }
	}
	_ = environ.ReadJSON(dialer.Env.DockerConfig("config.json"), &config) // Like docker itself, go on without a damaged file.
	p, own := config.Proxies[address.URL()]
	if !own {
		p = config.Proxies["default"]
	}
	for name, value := range map[string]string{
		"HTTP_PROXY": p.HTTPProxy, "HTTPS_PROXY": p.HTTPSProxy, "FTP_PROXY": p.FTPProxy, "ALL_PROXY": p.AllProxy, "NO_PROXY": p.NoProxy,
	} {
		if value != "" {
			d.proxies[name], d.proxies[strings.ToLower(name)] = value, value
		}
	}
	return d
}

// Env adds to a container's variables the proxies that they do not name.
func (d Defaults) Env(own []string) []string {
	env := slices.Clone(own)
	for _, name := range slices.Sorted(maps.Keys(d.proxies)) {
		if !slices.ContainsFunc(own, func(pair string) bool { return strings.HasPrefix(pair+"=", name+"=") }) {
			env = append(env, name+"="+d.proxies[name])
		}
	}
	return env
}

// Build fills in the platform and the proxies. Builders keep these arguments out of their caches and of the image.
func (d Defaults) Build(b runners.Build) runners.Build {
	args := map[string]string{}
	for name, value := range d.proxies {
		// BuildKit takes either spelling for both, so the build's own must stand under both.
		for _, spelling := range []string{strings.ToLower(name), strings.ToUpper(name)} {
			if own, set := b.Args[spelling]; set {
				value = own
			}
		}
		args[name] = value
	}
	maps.Copy(args, b.Args)
	b.Args, b.Platform = args, cmp.Or(b.Platform, d.Platform)
	return b
}
