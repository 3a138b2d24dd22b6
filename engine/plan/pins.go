package plan

import "github.com/distribution/reference"

// ImageName returns the full name that the lock file knows an image by.
func ImageName(image string) string { return fullImageName(image) }

// Pinned returns an image by its digest if the lock file pins it, and else as it is.
func (p *Plan) Pinned(image string) string {
	named, err := reference.ParseDockerRef(image)
	if err != nil || p.Pins[named.String()] == "" {
		return image
	}
	return named.Name() + "@" + p.Pins[named.String()]
}
