package engineapi

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/runners"
)

// Pull follows the pull that start begins, and tries twice more after a fault that tends to pass.
// It returns the digest that the name led to, if the engine tells.
func Pull(ctx context.Context, report func(runners.Progress), start func() (io.ReadCloser, error)) (digest string, err error) {
	once := func() (string, error) {
		answer, err := start()
		if err != nil {
			return "", err
		}
		defer answer.Close()
		return readPull(answer, report)
	}
	digest, err = once()
	for _, delay := range []time.Duration{500 * time.Millisecond, 3 * time.Second} {
		if !passes(err) {
			break
		}
		if report != nil {
			report(runners.Progress{Status: Fail(nil, "Retrying after: %v", err).Error()})
		}
		if Pause(ctx, delay) {
			digest, err = once()
		}
	}
	return digest, err
}

func passes(err error) bool {
	return !rateLimited(err) && Says(err,
		"connection reset", "unexpected eof", `": eof`, "i/o timeout", "handshake timeout", "timeout exceeded", "stream error",
		"temporary failure in name resolution", "500 internal server error", "502 bad gateway", "503 service unavailable", "504 gateway")
}

func rateLimited(err error) bool { return Says(err, "toomanyrequests", "too many requests") }

func lacksPlatform(err error) bool {
	return Says(err, "no matching manifest", "no match for platform", "does not provide the specified platform",
		"no image found in manifest list", "no image found in image index")
}

// adviseOnRegistry adds the fix to a rate limit or a missing platform. Neither is [runners.ErrNotFound], whatever the engine says.
func adviseOnRegistry(err error) error {
	switch {
	case rateLimited(err):
		return Fail(nil, "%v (the registry limits pulls: log in with `docker login` or `podman login`, use a mirror, or wait)", err)
	case lacksPlatform(err):
		return Fail(nil, "%v (the image is not made for this platform: name one that it has, as in `platform: linux/amd64`)", err)
	}
	return err
}

// BuildFailed words a failed build. One that the registry, the network or the engine has let down is a [*runners.UnavailableError] too.
func BuildFailed(err error) error {
	// These quote a command or a line of the Dockerfile, which may hold any words.
	if Says(err, "did not complete successfully", "executor failed running", "returned a non-zero code", `step "run `, "parse error") {
		return err
	}
	advised := adviseOnRegistry(err)
	if passes(err) || rateLimited(err) ||
		Says(err, "connection refused", "no route to host", "network is unreachable", "no such host", "server misbehaving", "code = unavailable", "reading from server") {
		return Fail(&runners.UnavailableError{Reason: advised.Error()}, "%v", advised)
	}
	return advised
}

// PullFailed words a failed pull. loginProblem is what went wrong in looking for a login, if anything did.
func PullFailed(err error, ref string, loginProblem error) error {
	refused := Says(err, "unauthorized", "denied", "authentication required", "no basic auth", "invalid username")
	switch {
	case rateLimited(err) || lacksPlatform(err):
		err = adviseOnRegistry(err)
	case refused && loginProblem != nil:
		err = Fail(err, "%v (no login could be read: %v)", err, loginProblem)
	case refused:
		err = Fail(err, "%v (if the image is private, log in with `docker login` or `podman login`)", err)
	default:
		err = Mark(err, runners.ErrNotFound, "manifest unknown", "name unknown")
	}
	return During(err, "pull", ref)
}

// Pulled remembers which digest each pulled name led to. An engine lists it among
// others of the same image: those of older indexes, and of the platform's own manifest.
type Pulled struct{ digests sync.Map }

// Note records the outcome of a pull. An empty digest is unknown.
func (p *Pulled) Note(ref, digest string) { p.digests.Store(fullName(ref), digest) }

// First returns an image's digests, each as name@digest, beginning with the one that ref led to.
func (p *Pulled) First(ref string, known []string) []string {
	var first, rest []string
	pulled, _ := p.digests.Load(fullName(ref))
	for _, entry := range known {
		if _, digest, _ := strings.Cut(entry, "@"); digest == pulled {
			first = append(first, entry)
		} else {
			rest = append(rest, entry)
		}
	}
	return slices.Concat(first, rest)
}

func fullName(ref string) string {
	if named, err := reference.ParseDockerRef(ref); err == nil {
		return named.String()
	}
	return ref
}
