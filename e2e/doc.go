// Package e2e tests cuebox as its users meet it: the real binary, on real engines.
//
// It builds cuebox once, with -race if the tests have it (but not for docker28, podman4 and
// rootless). CUEBOX_TEST_BINARY names a build to use instead. A test fails for any data race, and
// for any process, live record, container, network, volume or image that its sandboxes left.
//
// # Scripts
//
// Each testdata/TOPIC/NAME.txtar is a script for [github.com/rogpeppe/go-internal/testscript], and
// runs as TestScripts/TOPIC/NAME/ENGINE. Comments at its top say what it needs:
//
//	# engines: docker rootless   run once for each, with only that engine answering
//	# tools: git curl            programs that must be installed
//	# enforces: memory=1GiB      constraints that the host must be able to enforce
//
// Besides the engines of [github.com/cuebox/cuebox/e2e/testbed], "all" is every engine but docker28,
// "any" is one of them, and "none", the default, is no engine. Under "kubernetes", commands get
// --runner kubernetes. On rootless, cuebox runs as the engine's owner, who is given the script's
// files; other programs stay root. The conditions are [docker], [podman], [docker28], [podman4],
// [podman5], [rootless] and [root].
//
// The scripts in testdata/remote/far run through a real sshd and through the stand-in for wsl.exe,
// on the engines that their "# ssh:" and "# wsl:" lines name.
//
// A script has these variables:
//
//	$WORK      the repository: the script's files and nothing else
//	$SCRATCH   a folder around it, with $HOME, $TMPDIR and $CUEBOX_STATE_DIR;
//	           call a second state folder $SCRATCH/state2
//	$ENGINE    the engine's name, or none
//	$RUNNER    docker, podman or local
//	$EXAMPLES  e2e/examples
//
// It has these commands besides testscript's own:
//
//	status N PROGRAM...           like exec, and demands that exit status
//	json FILE PATH [REGEXP]       checks that a value exists, and that all of it matches; FILE may be
//	                              stdout, and a PATH is runs.0.steps.name=unit.status or 'runs.#'
//	capture VAR [FILE [REGEXP]]   sets VAR to the trimmed stdout or file, or to a match's last group
//	freeport VAR                  sets VAR to a free port
//	expand FILE...                replaces each @VAR@ in the files
//	copydir FROM TO               copies a folder
//	start NAME PROGRAM...         starts a program in the background
//	await [-count=N] NAME|FILE [REGEXP]
//	                              waits for a file, or for that program's output, which becomes
//	                              stdout and stderr
//	signal NAME INT|TERM|HUP|KILL signals that program
//	finish NAME STATUS            waits for it to end with that status, 128+n after signal n
//	retry PROGRAM...              runs a program until it succeeds
//	unprivileged                  from here on, runs cuebox as a user who is not root, in the group
//	                              of the engine's socket
//	clean                         checks that nothing is left at this moment
//
// # Tests in Go
//
// For terminals, races between commands and loops, use the same fixture from Go:
//
//	onEngines(t, "all", func(t *testing.T, engine testbed.Engine) {
//		f := newFixture(t, engine, "-- compose.yaml --\nservices: {cache: {image: redis:7}}")
//		run := f.start("run", "--", "sh", "-c", "echo testing; sleep 600")
//		run.await(`testing$`)
//		run.signal(os.Interrupt)
//		run.exits(130)
//	})
//
// # Longer runs
//
//	CUEBOX_TEST_POSTGRES_RUNS  how often each engine runs the PostgreSQL readiness test; 2 by default
//	CUEBOX_TEST_CLUSTER_KILLS  how many runs are killed on the cluster
//	CUEBOX_TEST_WHOLE_CORPUS   if set, the tests take every runnable file of the corpus, not a sample
//	CUEBOX_TEST_RERUNS         how many rounds TestWatchStaysFlat makes, in the package engine
//
// "go test ./e2e -run '^$' -bench ChainOverSSH" compares a run over SSH with a local one.
package e2e
