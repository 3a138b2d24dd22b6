package schema

// The profiles that every spec can extend. A name may also be spelt with "profile." before it.
builtins: {
	// A Compose stack. Unless files are named, they are looked for in e2e/, then in the root.
	"compose-e2e": provision: compose: {}

	// Processes and steps on the host, with no containers.
	"process-e2e": provision: compose: null

	// Commands that are not trusted: no network, little to use, and nothing to write but the workspace.
	"locked-shell": constraints: {network: "none", cpus: 1, memory: "512MiB", pids: 256, read_only_root: true}
}
