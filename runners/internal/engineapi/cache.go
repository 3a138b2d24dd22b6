package engineapi

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"
)

// Cache is an entry of a build's cache_from or cache_to.
type Cache struct {
	Type       string
	Attributes map[string]string
}

// ParseCaches reads entries such as "type=local,src=dir". A name alone is one in a registry.
func ParseCaches(entries []string) ([]Cache, error) {
	var caches []Cache
	for _, entry := range entries {
		if entry == "" { // It is what an unset variable leaves.
			continue
		}
		if !strings.Contains(entry, "=") {
			entry = "type=registry,ref=" + entry
		}
		fields, _ := csv.NewReader(strings.NewReader(entry)).Read() // What cannot be read has no type.
		cache := Cache{Attributes: map[string]string{}}
		for _, field := range fields {
			name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
			cache.Attributes[strings.ToLower(name)] = value
		}
		if cache.Type = cache.Attributes["type"]; cache.Type == "" {
			return nil, fmt.Errorf("the cache %q has no type: write an image's name, or type=TYPE,KEY=VALUE", entry)
		}
		delete(cache.Attributes, "type")
		caches = append(caches, cache)
	}
	return caches, nil
}

// Skip says in a build's log why the cache is not used.
func (c Cache) Skip(log io.Writer, why string) {
	fmt.Fprintf(log, "WARNING: the cache of type %q is not used: %s\n", c.Type, why)
}

// RegistryCaches returns the names of the caches that are in a registry, for a builder that knows no others.
func RegistryCaches(caches []Cache, log io.Writer) []string {
	var names []string
	for _, cache := range caches {
		if cache.Type == "registry" {
			names = append(names, cache.Attributes["ref"])
		} else {
			cache.Skip(log, "it needs BuildKit")
		}
	}
	return names
}
