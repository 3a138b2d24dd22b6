package plan

import "github.com/distribution/reference"

// ImageName returns an image's full name, as in "docker.io/library/redis:7", by which [Plan.Pins] and
// the lock file know it. A name that is not valid is returned as it is.
func ImageName(image string) string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return image // it holds a symbol, or the engine will say what is wrong with it
	}
	return named.String()
}

// Pinned returns an image by its digest if the lock file pins it, and else as it is.
func (p *Plan) Pinned(image string) string { return pin(p.Pins, image) }

func pin(pins map[string]string, image string) string {
	named, err := reference.ParseDockerRef(image)
	if err != nil || pins[named.String()] == "" {
		return image
	}
	return named.Name() + "@" + pins[named.String()]
}
