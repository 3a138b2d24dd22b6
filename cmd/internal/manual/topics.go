package manual

const introduction = "cuebox reads a repository's spec, provisions a sandbox, runs the checks in it and removes it.\n" +
	"Every command takes `--help`; `--policy FILE`, which holds every sandbox to the constraints in that file;\n" +
	"and `-v` or `--verbose`, which logs every call to a runner."

// topic is a section that belongs to no one command.
type topic struct {
	title, text, heading string
	entries              []Entry
}

func topics() []topic { return []topic{exitStatuses(), environment(), documents()} }

func exitStatuses() topic {
	return topic{"Exit status", "Of several runs the worst counts. `cuebox exec` returns its command's status.", "Status", []Entry{
		{"0", "Passed"},
		{"1", "A validate step failed or timed out, or an apply met a conflict"},
		{"2", "Bad usage, a bad spec, or refused by policy"},
		{"3", "The sandbox could not be provided, broke, or could not be removed"},
		{"128+n", "Ended by signal n. The first signal tears down; a second leaves that to the background"},
	}}
}

func environment() topic {
	return topic{"Environment", "Steps see none of these unless the spec's `pass_env` names them.", "Variable", []Entry{
		{"CUEBOX_POLICY", "Policy files that every sandbox is held to, separated as in `PATH`. They apply beside `--policy` and the one in `~/.config/cuebox`"},
		{"CUEBOX_STATE_DIR", "Where records, workspaces and logs are kept. By default `cuebox` under `XDG_STATE_HOME`, `LOCALAPPDATA` on Windows, or `~/.local/state`"},
		{"CUEBOX_CACHE_DIR", "The default of `--cache-dir`"},
		{"CUEBOX_HELPER_IMAGE", "The BusyBox image in which volumes are copied, and with which files and ports are carried. By default `busybox`, or for volumes one of the sandbox's that has a shell and its tools. In a cluster it must be static, and is by default `busybox:musl`"},
		{"KUBECONFIG", "The kubeconfig files of the `kubernetes` runner. By default `~/.kube/config`, or else the account of the pod that cuebox runs in"},
		{"CUEBOX_CLONE", "With `copy`, saved volumes are copied even where an overlay would work"},
		{"CONTAINER_HOST", "Podman's socket. Without it, Podman's connections and usual sockets are tried"},
		{"DOCKER_HOST", "Docker's socket. Without it, Docker's context and usual sockets are tried"},
		{"CUEBOX_CARRY", "What to carry to the engine, in place of a test: `none`, `files`, `ports` or `all`"},
		{"SANDBOXER_HOST", "The default of `--host`"},
		{"SANDBOXER_SSH_USER", "The user to log in as on that host"},
		{"SANDBOXER_SSH_KEY", "The private key to log in with"},
		{"CUEBOX_SSH_CONFIG", "A file that ssh reads in place of its usual configuration"},
		{"STATE_HUB_URL", "A State Hub to post events to"},
		{"WORKSTREAM_ID", "The workstream of those events. If only this is set, the hub is `http://127.0.0.1:8000`"},
		{"REPO_ROOT", "Where `make e2e`, `validate` and `sandboxer` look for a repository by name. By default the home folder"},
		{"SANDBOXER_COMPOSE_CMD", "The engine of those three: `podman-compose`, `podman compose`, `docker-compose` or `docker compose`"},
		{"GITHUB_ACTIONS", "With `true`, output has log groups and annotations, whose paths are relative to `GITHUB_WORKSPACE`"},
		{"GITHUB_STEP_SUMMARY", "A file that a summary in Markdown is added to"},
		{"NO_COLOR", "Turns colour off"},
		{"TERM", "With `dumb`, lines are only added, as they are when the output is no terminal"},
	}}
}

func documents() topic {
	const text = "With `--json`, standard output holds one document and all else goes to standard error.\n" +
		"Its `format` is 1: fields may be added, and those that are there keep their meaning.\n" +
		"Times are in RFC 3339."
	return topic{"JSON documents", text, "Document", []Entry{
		{"run", "`verdict` and `runs`. A verdict is `passed`, `failed`, `error` or `cancelled`. A spec that is refused gives one run, with the verdict `error`"},
		{"run: runs[]", "`profile`, `dir`, `sandbox_id`, `runner`, `digest`, `verdict`, `started`, `duration_ms`, `steps`, `tests`, `operations`, `failures`, `warnings`, `services`; " +
			"where they apply, `cached`, `partial`, `reused`, `repeats`, `shares` (each with `sandbox_id`, `verdict`, `logs` and `artifacts`), `logs`, `artifacts` and `kept_until`"},
		{"run: steps[]", "`stage`, `name`, `status` (`passed`, `failed`, `skipped` or `cancelled`), `exit_code` (null unless the command ended by itself), `duration_ms`, `attempts`, `reason`, `log`"},
		{"run: tests[]", "`step`, `suite`, `name`, `file`, `status` (`passed`, `failed`, `skipped` or `flaky`), `duration_ms`, `attempts`, `failures`; " +
			"of its last failure, `message`, `detail`, `logs` (each with `title` and `text`) and `attachments`"},
		{"run: operations[]", "The steps, and every pull, build, start and so on: the same, and `id`, `kind`, `started`, `cause`, `after`, `file`, `line`"},
		{"run: failures[]", "`operation`, `message`, `evidence` (each with `title` and `text`), `fix`. The first cause comes first"},
		{"merge", "The document of `run`"},
		{"watch", "The document of `run`, on one line, after each round"},
		{"plan", "The plan, with its `digest` and `operations`. With `--all`, `--shard` or several profiles or folders: `plans`, and `matrix.include` with the `dir` and `profile` of each"},
		{"show, extend", "`sandbox_id`, `state`, `profile`, `dir`, `runner`, `host`, `project`, `kept`, `created_at`, `updated_at`, `ready_at`, `expires_at`, `workspace`, `addresses`, `logs`, `journal`, `patch`; in `show`, `services`"},
		{"ls", "`sandboxes`, each as in `show`"},
		{"gc", "`dry_run`, the sandboxes that were `expired` and `orphaned`, the ids whose `logs` went, `cache_bytes` and the number of `images`"},
		{"diff, apply", "`changes`, one for each file"},
		{"snapshot", "`snapshot_id`, `sandbox_id`, `profile`, `dir`, `created_at`, `volumes`, `bytes`"},
		{"snapshots", "`snapshots`, each as in `snapshot`"},
		{"doctor", "`runners` and `state`, each with `name`, `works`, `detail` and `fix`"},
	}}
}
