package buildkit

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/buildkit/client"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (k Builder) cacheImports(entries []string, log io.Writer) ([]client.CacheOptionsEntry, error) {
	caches, err := k.usableCaches(entries, []string{"registry", "local"}, log)
	// A folder has no cache before the first export, and BuildKit's client would say so on stderr.
	return slices.DeleteFunc(caches, func(cache client.CacheOptionsEntry) bool {
		_, err := os.Stat(filepath.Join(cache.Attrs["src"], "index.json"))
		return cache.Type == "local" && err != nil
	}), err
}

// cacheExports lets a build pass whose cache cannot be written, unless the entry says otherwise: not all who run tests may push.
func (k Builder) cacheExports(entries []string, log io.Writer) ([]client.CacheOptionsEntry, error) {
	caches, err := k.usableCaches(entries, []string{"inline"}, log)
	for _, cache := range caches {
		cache.Attrs["ignore-error"] = cmp.Or(cache.Attrs["ignore-error"], "true")
	}
	return caches, err
}

// usableCaches leaves out what cannot work here, as the Compose specification asks: no build fails for a cache's type.
// classic holds the types that work without the containerd store.
func (k Builder) usableCaches(entries, classic []string, log io.Writer) ([]client.CacheOptionsEntry, error) {
	caches, err := engineapi.ParseCaches(entries)
	var usable []client.CacheOptionsEntry
	for _, cache := range caches {
		switch {
		case !slices.Contains([]string{"registry", "local", "inline", "gha"}, cache.Type):
			cache.Skip(log, "Docker has no such type")
		case !k.Containerd && !slices.Contains(classic, cache.Type):
			cache.Skip(log, "it needs Docker's containerd image store")
		case cache.Type == "gha" && !k.addGitHubAccess(cache.Attributes):
			cache.Skip(log, "ACTIONS_RUNTIME_TOKEN, or the address of GitHub's cache, is not set")
		default:
			usable = append(usable, client.CacheOptionsEntry{Type: cache.Type, Attrs: cache.Attributes})
		}
	}
	return usable, err
}

// addGitHubAccess fills in what a job's environment tells of its cache, and reports whether that is enough.
func (k Builder) addGitHubAccess(attributes map[string]string) bool {
	if v2, _ := strconv.ParseBool(k.Env.Get("ACTIONS_CACHE_SERVICE_V2")); v2 {
		attributes["url_v2"] = cmp.Or(attributes["url_v2"], k.Env.Get("ACTIONS_RESULTS_URL"))
	}
	attributes["url"] = cmp.Or(attributes["url"], k.Env.Get("ACTIONS_CACHE_URL"), attributes["url_v2"])
	attributes["token"] = cmp.Or(attributes["token"], k.Env.Get("ACTIONS_RUNTIME_TOKEN"))
	return attributes["url"] != "" && attributes["token"] != ""
}
