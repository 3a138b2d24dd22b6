// Package testbed hands tests the real engines, registries and tools that testbed.sh starts.
//
//	testbed.Each(t, func(t *testing.T, engine testbed.Engine) {
//		cmd := exec.Command(testbed.Tool(t, engine.Kind), "run", "--rm", testbed.Busybox, "true")
//		cmd.Env = append(os.Environ(), engine.Env()...)
//		assert.NilError(t, cmd.Run())
//	})
//
// # Rules for a test
//
//   - Skip through [Missing], never t.Skip, so that strict mode sees it.
//   - Tests that run at the same time share the engines. Use names of your own, remove what you
//     made, and never prune.
//   - Both rootful Podmans call a new bridge podman1, podman2 and so on, and name firewall chains
//     after the network. Give a network a name that is unique across engines, and an interface name
//     too if it may be created beside another.
//   - To crash an engine or fill its address pool, start your own with [StartPrivateDocker].
//   - The rootless engine can mount only what its user can reach, which t.TempDir is not.
//   - Each engine has its own mount namespace. It sees neither the machine's /run and /dev/shm, nor a
//     filesystem that was mounted after it started.
//
// # Engines
//
//	docker    10.200.0.0/15  Docker 20.10 from Debian
//	podman4   10.202.0.0/15  Podman 4.3 from Debian
//	podman5   10.204.0.0/15  Podman 5.8 from conda-forge
//	rootless  10.206.0.0/15  Podman 4.3 as cuebox-rootless; on cgroup v1 it ignores memory and pid limits
//	docker28  10.208.0.0/15  Docker 28 from Debian sid, with the containerd store; it writes no
//	                         firewall rules, so its networks are not kept apart
//	distant   its own        Docker 28 that sees neither our files nor our loopback; see [Distant]
//
// All three Podmans use conda-forge's netavark and aardvark-dns. With Debian's 1.4, DNS queries get
// lost while containers come and go on the same network, which makes any stack fail now and then.
//
// cluster.sh adds Kubernetes 1.34 with two nodes, in namespaces of its own. It needs cgroup v1.
//
// Two registries listen on loopback: an open one, and one that demands a login. Both start with
// busybox:latest. The open one also answers for docker.io, where it has the busybox and alpine tags.
//
// Also installed are Docker Compose, Node, pytest, PowerShell, Wine with MinGW, sshd, xfsprogs,
// actionlint, golangci-lint and just.
//
// # Images
//
// Every engine holds stand-ins that are made from Debian's packages. They keep the public image's
// entry point, ports, volumes and paths, and differ in this:
//
//	busybox, alpine       all tags are Debian's busybox; there is no apk, and wget -T crashes
//	postgres:16           it is PostgreSQL 15, without JIT
//	redis:7               it is Redis 7.0
//	nginx:1.27            it is nginx 1.22, without templates or /docker-entrypoint.d
//	python:3.11-slim      there is no pip
//	debian:bookworm-slim  it has curl and no apt
//
// # Variables
//
// The package reads only the environment, most of which "testbed.sh env" prints. A test that asks
// for something absent is skipped with the reason.
//
//	CUEBOX_TEST_STRICT               with 1, such a test fails instead
//	CUEBOX_TEST_ENGINES              the engines to test, separated by commas
//	CUEBOX_TEST_<ENGINE>_SOCKET      an engine's socket; your own engine will do, if it has the images
//	CUEBOX_TEST_ROOTLESS_OWNER       UID:GID of the rootless engine
//	CUEBOX_TEST_REGISTRY             host:port of the open registry
//	CUEBOX_TEST_AUTH_REGISTRY        host:port of the other
//	CUEBOX_TEST_AUTH_REGISTRY_LOGIN  its user:password
//	CUEBOX_TEST_KUBECONFIG           a user who has only the Role of docs/kubernetes.md
//	CUEBOX_TEST_CLUSTER              "$CUEBOX_TEST_CLUSTER kubectl" is the cluster's administrator
//	CUEBOX_TEST_CORPUS               a folder of third-party Compose files, which this repository
//	                                 does not hold; .ci/run looks in ../shared/compose-corpus
//	CUEBOX_TEST_JUNIT_CORPUS         the same for JUnit files, in ../shared/junit-corpus
package testbed
