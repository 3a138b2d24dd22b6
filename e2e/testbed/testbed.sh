#!/usr/bin/env bash
# Real container engines, registries and tools for the tests, on a throwaway Debian 12 machine.
set -euo pipefail
shopt -s inherit_errexit nullglob

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
readonly here
readonly prefix=${CUEBOX_TESTBED_DIR:-/var/lib/cuebox-testbed}
readonly cache=$prefix/cache # what install made; it outlives down
readonly live=$prefix/live   # sockets, logs and storage; up starts it afresh

source "$here/lib/install.sh"
source "$here/lib/daemon.sh"
source "$here/lib/network.sh"
source "$here/lib/engines.sh"
source "$here/lib/registries.sh"
source "$here/lib/images.sh"

usage() {
	cat >&2 <<-END
		usage: testbed.sh COMMAND

		  install   install the engines and tools, and make the images' root filesystem
		  up        start the engines, registries and cluster that are missing
		  status    succeed if all of them answer
		  env       print the variables that tests read: eval "\$(testbed.sh env)"
		  down      stop them and remove all that they stored
	END
	exit 2
}

say() { echo "testbed: $*" >&2; }

die() {
	say "$@"
	exit 1
}

cluster() { "$here/cluster.sh" "$@"; }

# Two commands that change the testbed take turns.
take_lock() {
	((EUID == 0)) || die "run this as root"
	mkdir -p "$cache"
	exec 9>"$prefix/lock"
	flock --timeout 1200 9 || die "another testbed.sh still holds $prefix/lock"
}

# Prints the engines that were never started.
missing_engines() {
	local name
	for name in "${all_engines[@]}"; do [[ -e $live/$name ]] || echo "$name"; done
}

# Succeeds if all that was started still answers.
intact() {
	local name
	[[ -e $live/started ]] || return 1
	for name in "${all_engines[@]}"; do [[ ! -e $live/$name ]] || engine_answers "$name" || return 1; done
	for name in "${!registry_addr[@]}"; do registry_answers "$name" || return 1; done
}

status() { intact && [[ -z $(missing_engines) ]] && cluster status; }

up() {
	local missing
	[[ -e $cache/rootfs.tar && -e $cache/docker28 ]] || die "run 'testbed.sh install' first"
	if ! intact; then
		down
		mkdir "$live"
		save_network
		start_registries
	fi
	mapfile -t missing < <(missing_engines)
	start_engines "${missing[@]}"
	if [[ ! -e $live/started ]]; then
		make_busybox
		seed_registries
	fi
	on_each_engine load_once "$live/busybox.tar" "${busybox_tags[@]}"
	warm_engines "${missing[@]}"
	touch "$live/started"
	load_stand_ins
	cluster up
	say "up: ${all_engines[*]}, and the cluster"
}

# Asks nothing of the engines, so that it works however they ended.
down() {
	cluster down
	kill_daemons
	restore_network
	rm -rf --one-file-system "$live"
}

print_env() {
	local name
	printf 'export CUEBOX_TEST_ENGINES=%s\n' "$(IFS=, && echo "${engines[*]}")"
	for name in "${all_engines[@]}"; do
		printf 'export CUEBOX_TEST_%s_SOCKET=%q\n' "${name^^}" "$(socket "$name")"
	done
	printf 'export %s=%q\n' \
		CUEBOX_TEST_ROOTLESS_OWNER "$(id -u "$rootless_user"):$(id -g "$rootless_user")" \
		CUEBOX_TEST_REGISTRY "${registry_addr[open]}" \
		CUEBOX_TEST_AUTH_REGISTRY "${registry_addr[auth]}" \
		CUEBOX_TEST_AUTH_REGISTRY_LOGIN "$registry_user:$registry_password"
	cluster env
}

(($# == 1)) || usage
case $1 in
install) take_lock; install_all; cluster install ;;
up) take_lock; up ;;
down) take_lock; down ;;
status) status ;;
env) print_env ;;
*) usage ;;
esac
