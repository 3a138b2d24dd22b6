package runners

// Image is an image that an engine has.
type Image struct {
	// ID is spelt sha256:… on every engine.
	ID string
	// Digests holds the registry digests that the image is known by, as name@sha256:….
	// After a pull, the first is the one that the name led to: that of the index, if there is one.
	Digests []string
	// Platform is os/architecture[/variant].
	Platform string
	// OtherPlatforms holds those for which the engine has the image too, as Docker's containerd store may.
	OtherPlatforms []string
	// Health is the image's own HEALTHCHECK, if any.
	Health *Health
	// Exposed holds the ports of EXPOSE, as in "5432/tcp".
	Exposed []string
	Labels  map[string]string
	// Dir is its WORKDIR, if it has one.
	Dir string
	// Volumes holds the paths of VOLUME, sorted.
	Volumes []string
	// HasTriggers is set if it has ONBUILD instructions, or may have.
	HasTriggers bool
}

// Progress tells how far a pull has come. Done and Total are bytes, and Total is zero while it is unknown.
type Progress struct {
	Status      string
	Done, Total int64
}

// Build describes how to build an image from a context. Fields mean what they mean on Docker.
type Build struct {
	// Tag is the name that the image gets.
	Tag string `json:"tag"`
	// Remote is a Git or tarball URL that the engine fetches as the context.
	Remote string `json:"remote,omitempty"`
	// Dockerfile is a slash-separated path inside the context.
	Dockerfile string `json:"dockerfile"`
	// Hidden names the files of the context that its .dockerignore excludes, and that are there for the builder alone.
	Hidden     []string          `json:"hidden,omitempty"`
	Target     string            `json:"target,omitempty"`
	Platform   string            `json:"platform,omitempty"`
	Args       map[string]string `json:"args,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	CacheFrom  []string          `json:"cache_from,omitempty"`
	ExtraHosts []string          `json:"extra_hosts,omitempty"`
	Network    string            `json:"network,omitempty"`
	ShmSize    int64             `json:"shm_size,omitempty"`
	Ulimits    []Ulimit          `json:"ulimits,omitempty"`
	Secrets    []BuildSecret     `json:"secrets,omitempty"`
	NoCache    bool              `json:"no_cache,omitempty"`
	Pull       bool              `json:"pull,omitempty"`
	// CacheTo is written like CacheFrom: a name in a registry, or "type=TYPE,KEY=VALUE".
	// The src and dest of type=local are folders on the caller's machine.
	CacheTo []string   `json:"cache_to,omitempty"`
	SSH     []BuildSSH `json:"ssh,omitempty"`
	// CacheDir, if set, is a folder on the caller's machine in which a [Sandbox] keeps the whole image, for other machines.
	CacheDir string `json:"-"`
}

// BuildSSH is what `RUN --mount=type=ssh` gets. Podman's API has no way to pass it.
type BuildSSH struct {
	// ID is "default" unless the mount names another.
	ID string `json:"id"`
	// Path is a key file or an agent's socket on the caller's machine; empty for the caller's own agent.
	Path string `json:"path,omitempty"`
}

// BuildSecret is what `RUN --mount=type=secret` gets. No layer holds it.
type BuildSecret struct {
	ID string `json:"id"`
	// File is a path on the caller's machine. Without one, Value is the secret.
	File  string `json:"file,omitempty"`
	Value string `json:"value,omitempty"`
}
