package engineapi

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/cuebox/cuebox/runners"
)

// Describe turns what an engine tells of an image into the neutral form.
func Describe(id string, digests []string, platform ocispec.Platform, config dockerspec.DockerOCIImageConfig) runners.Image {
	image := runners.Image{
		ID:          imageID(id),
		Platform:    PlatformName(platform),
		Labels:      config.Labels,
		Dir:         config.WorkingDir,
		Volumes:     slices.Sorted(maps.Keys(config.Volumes)),
		HasTriggers: len(config.OnBuild) > 0,
	}
	for _, digest := range digests {
		image.Digests = append(image.Digests, familiar(digest))
	}
	for _, port := range slices.Sorted(maps.Keys(config.ExposedPorts)) {
		if !strings.Contains(port, "/") {
			port += "/tcp"
		}
		image.Exposed = append(image.Exposed, port)
	}
	if check := config.Healthcheck; check != nil && len(check.Test) > 0 {
		image.Health = &runners.Health{
			Test:          check.Test,
			Interval:      check.Interval,
			Timeout:       check.Timeout,
			StartPeriod:   check.StartPeriod,
			StartInterval: check.StartInterval,
			Retries:       check.Retries,
		}
	}
	return image
}

// IsImageID reports whether text is a whole id without its algorithm.
func IsImageID(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

// imageID spells an id as Docker does.
func imageID(id string) string { return "sha256:" + strings.TrimPrefix(id, "sha256:") }

// familiar spells a reference as Docker does, without docker.io and library.
func familiar(ref string) string {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return ref
	}
	return reference.FamiliarString(named)
}

// PerTag lists an image once for each of its tags.
func PerTag(image runners.Resource, tags []string) []runners.Resource {
	var listed []runners.Resource
	image.Kind, image.ID = runners.KindImage, imageID(image.ID)
	for _, tag := range tags {
		if !strings.Contains(tag, "<none>") {
			image.Name = familiar(tag)
			listed = append(listed, image)
		}
	}
	return listed
}

// PlatformName writes os/architecture[/variant].
func PlatformName(p ocispec.Platform) string { return path.Join(p.OS, p.Architecture, p.Variant) }

// Platform reads os[/architecture[/variant]].
func Platform(text string) ocispec.Platform {
	system, rest, _ := strings.Cut(strings.ToLower(text), "/")
	architecture, variant, _ := strings.Cut(rest, "/")
	switch architecture {
	case "x86_64", "x86-64":
		architecture = "amd64"
	case "aarch64":
		architecture = "arm64"
	}
	return ocispec.Platform{OS: system, Architecture: architecture, Variant: variant}
}
