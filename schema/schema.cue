// The fields of a cuebox spec. Profiles are checked against #Profile after
// `extends` and `--set` are applied, so any field may also be null, which removes it.
package schema

#Spec: {
	// The version of this format.
	version?: 1
	// Values that `--input NAME=VALUE` sets. In CUE files only.
	inputs?: [string]: _
	// The ways to run this repository's checks.
	profiles?: [#Name]: #Profile
}

#Profile: {
	// Another profile or a built-in. Maps merge, lists replace, null removes.
	extends?: #Text
	// The first that is present and can meet the constraints is used.
	runners?: [...#Runner]
	// The machine to run on, as ssh names it, in place of this one.
	host?: #Text
	// Where the wsl2 runner goes.
	wsl2?: #WSL2
	// Where the kubernetes runner goes.
	kubernetes?: #Kubernetes
	// How the sandbox gets its view of the repository.
	workspace: #Workspace
	// Variables for steps, processes and Compose interpolation.
	env?: #Env
	// Names, or patterns with *, of the caller's variables that steps and processes get.
	pass_env?: [...#Variable]
	// Variables whose values are masked in all output.
	secrets?: [#Identifier]: #Secret
	// What is started before the checks run.
	provision: #Provision
	// The checks. They decide the verdict.
	validate: #Validate
	// How the sandbox ends.
	teardown: #Teardown
	// The bounds of a run.
	constraints: #Constraints
	// Where steps go that execution_mode or force_docker moves off the host.
	image?: #Text
	// How watch mode reacts to changes.
	watch: #Watch
}

#WSL2: {
	// The distro, if not the default one.
	distro?: #Text
	// The user's name, if not the distro's default one.
	user?: #Text
}

#Kubernetes: {
	// The kubeconfig's context, if not the current one.
	context?: #Text
	// The namespace, if not the context's.
	namespace?: #Text
	// Where built images are pushed, as in registry.example.com/e2e.
	registry?: #Text
	// A registry that this machine asks in place of Docker Hub.
	mirror?: #Text
	// A BuildKit that builds in place of a local engine, as in tcp://buildkitd:1234.
	builder?: #Text
	// The class of a sandbox's claim, if not the default one.
	storage_class?: #Text
	// The size of that claim, if not 10GiB.
	storage?: #Size
}

#Workspace: {
	// A private copy, a Git worktree, or the checkout itself.
	strategy: *"copy_on_write" | "git_worktree" | "none"
	// A folder above the spec's, such as "../..", that the workspace holds whole.
	root?: #Text
	// Globs of what is left out of the workspace.
	exclude?: [...#Glob]
	// The commit, branch or tag that git_worktree checks out.
	ref?: #Text
	// Folders, such as node_modules, that carry over between runs.
	cache?: [...#Path]
}

#Secret: {
	// The caller's variable that holds the value.
	env?: #Variable
	// The file that holds the value.
	file?: #Text
}

#Provision: {
	// The Compose stack.
	compose?: #Compose
	// Long-running processes on the host.
	processes?: [#Name]: #Process
	// When a service or process counts as ready.
	ready?: [#Text]: #Probe
	// Commands that prepare the sandbox.
	steps?: [#Name]: #Step
	// Run steps as their needs allow, not in written order.
	parallel?: bool
	// Save the data that provisioning leaves, and start later sandboxes from it.
	seeded?: #Seeded
}

#Seeded: {
	// The services whose volumes are saved together.
	services!: [...#Name]
	// The jobs and provision steps whose work those hold. They do not run if saved data is found.
	by?: [...#Name]
	// Globs of the files that they depend on, in place of all that they could read.
	sources?: [...#Glob]
}

#Compose: {
	// Compose files, merged in order. By default they are looked for in e2e/, then in the root.
	files?: [...#Text]
	// Compose profiles to enable.
	profiles?: [...#Text]
	// Files of variables for interpolation, in place of .env.
	env_files?: [...#Text]
	// Services in Compose's own syntax, merged over the files.
	services?: [#Name]: {...}
	// Start only these services and what they depend on.
	up?: [...#Name]
	// Keep the declared host ports and container names, or let the engine pick ports.
	ports: *"declared" | "ephemeral"
}

#Process: {
	// A script, or a program and its arguments.
	run!: #Run
	// The shell that runs a script.
	shell: #Shell
	// A fixed value for $PORT, in place of a free port.
	port?: int & >=1 & <=65535
	// Provision steps, services and processes to wait for.
	needs?: [...#Name]
	// Variables for this process alone.
	env?: #Env
	// The working folder, within the workspace.
	dir?: #Path
	// Globs of the files whose changes restart this process in watch mode.
	sources?: [...#Glob]
}

#Probe: {
	// A URL that must answer with success, such as http://web:80/health.
	http?: #Text
	// An address that must accept a connection, such as db:5432.
	tcp?: #Text
	// A command that must exit with 0.
	run?: #Run
	// The shell that runs a script.
	shell: #Shell
	// The service in which run runs, if not the one that is probed.
	service?: #Name
	// A regular expression that a line of output must match.
	log?: #Text
	// Marks a job: it is ready when it has exited with 0.
	exit?: 0
	// How long to wait.
	timeout?: #Limit
}

#Validate: {
	// Commands that must all pass.
	steps?: [#Name]: #Step
	// Run steps as their needs allow, not in written order.
	parallel?: bool
	// Services that the tests may stop, kill, pause and start.
	controls?: [...#Name]
}

#Step: {
	// A script, or a program and its arguments.
	run?: #Run
	// The shell that runs a script.
	shell: #Shell
	// Run in this service's container.
	service?: #Name
	// Run in a one-off container of the service, by default with its own command.
	fresh?: bool
	// Hand run to the fresh container's entrypoint, as `docker compose run` does, in place of replacing it.
	entrypoint?: bool
	// Run in a container of this image, with the workspace at /workspace.
	image?: #Text
	// Steps, services and processes to wait for.
	needs?: [...#Name]
	// Variables for this step alone.
	env?: #Env
	// The working folder.
	dir?: #Text
	// How long the step may take.
	timeout?: #Limit
	// How often to try again after a failure.
	retries?: int & >=0 & <=100
	// Start each attempt from the seeded data. For validate steps.
	reset?: bool
	// Globs of the files whose changes rerun this step in watch mode.
	sources?: [...#Glob]
	// Where a validate step's tests are.
	tests?: #Tests
}

#Tests: {
	// Globs of the JUnit XML or `go test -json` files that it writes, where it runs.
	reports?: [...#Text]
	// Globs of its test files or folders. It gets those that it is to run as its arguments.
	files?: [...#Glob]
}

#Teardown: {
	// Commands that run before the sandbox is removed, after a failure too.
	steps?: [#Name]: #Step
	// Run steps as their needs allow, not in written order.
	parallel?: bool
	// When the sandbox is removed.
	cleanup: *"always" | "on_success" | "never"
	// Globs of files to save: in the workspace, or as SERVICE:/PATH in a service.
	artifacts?: [...#Artifact]
	// How long services and processes get to stop before they are killed.
	grace: *"0s" | #Duration
}

#Constraints: {
	// How long a run may take.
	timeout: *"30m" | #Limit
	// How long a kept sandbox lives.
	ttl: *"4h" | #Limit
	// How long a kept sandbox may live, however often it is extended.
	max_ttl: *"24h" | #Limit
	// How many processors each container, and each process tree on the host, may keep busy.
	cpus?: number & >=0.01 & <=4096
	// How much memory each may use.
	memory?: #Size
	// How many processes and threads each may have.
	pids?: int & >=1 & <=4194304
	// How much a step may print before it is stopped.
	max_output?: #Size
	// How large a file that is written may grow.
	max_file_size?: #Size
	// Only the workspace, a private /tmp and allowed_write_paths can be written.
	read_only_root?: bool
	// What can be reached: anything, the sandbox's own services and processes, or nothing.
	network?: "open" | "services" | "none"
	// Under network "services", the outside names that can be reached too: NAME, NAME:PORT or *.NAME.
	allowed_hosts?: [...#Text]
	// What may be read beside the workspace and the system's folders.
	allowed_read_paths?: [...#Text]
	// What may be written beside the workspace.
	allowed_write_paths?: [...#Text]
	// The only programs that a command may name.
	command_allowlist?: [...#Text]
	// Programs that no command may name.
	command_denylist?: [...#Text]
	// Leave host steps on the host, or move them into the profile's image or else into WSL2.
	execution_mode?: "local_only" | "prefer_docker"
	// Move host steps into the profile's image, and refuse to run if there is no engine.
	force_docker?: bool
}

// An operator's ceiling, which no spec can widen.
#Policy: {
	// The version of this format.
	version?: 1
	// What every profile is held to.
	constraints?: #Constraints
	// Names, or patterns with *, of the only variables of the caller's that a profile may read.
	pass_env?: [...#Variable]
	// Where secrets may come from.
	secrets?: #SecretSources
}

#SecretSources: {
	// Names, or patterns with *, of the caller's variables.
	env?: [...#Variable]
	// Files and folders outside the repository.
	files?: [...#Text]
}

#Watch: {
	// Globs of the files to watch, in place of the whole repository.
	paths?: [...#Glob]
	// Globs of files whose changes do not count.
	ignore?: [...#Glob]
	// Services that go back to their seeded data, or are provisioned anew, before each rerun.
	reset?: [...#Name]
	// Services that reload their mounted files themselves.
	live?: [...#Name]
}

// A program that embeds cuebox may add its own.
#Runner: "podman" | "docker" | "wsl2" | "local" | "kubernetes"
#Shell:  *"sh" | "bash" | "powershell"
#Run:    #Text | [...#Scalar]
#Env: [#Variable]: #Scalar

// A number or a boolean stands for its written form.
#Scalar: string | number | bool

#Text:       =~"\\S"                            @want("a string that is not empty")
#Name:       =~"^[A-Za-z0-9_][A-Za-z0-9_.-]*$" @want("a name of letters, digits, '_', '-' and '.'")
#Identifier: =~"^[A-Za-z_][A-Za-z0-9_]*$"      @want("a name of letters, digits and '_'")
#Variable:   =~"^[^=\\s]+$"                     @want("a variable's name, without '=' or spaces")

// cuebox checks more of these than a pattern can say.
#Path:     =~"\\S"                               @format(path) @want("a path")
#Glob:     =~"\\S"                               @format(glob) @want("a glob")
#Artifact: =~"\\S"                               @format(artifact) @want("a glob")
#Duration: =~"^([0-9]+(\\.[0-9]+)?(ms|[smhd]))+$" @format(duration) @want("a duration")
#Limit:    =~"^([0-9]+(\\.[0-9]+)?(ms|[smhd]))+$" @format(limit) @want("a duration")
#Size:     =~"^[0-9]+(\\.[0-9]+)? ?([KMGTkmgt]i?[Bb]?|[Bb])$" @format(size) @want("a size")
