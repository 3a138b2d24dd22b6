#!/usr/bin/env bash
# A Debian 13 guest under qemu, with what the testbed's machine lacks: systemd, cgroup v2 and AppArmor.
# It has Docker and rootless Podman, reaches nothing, and forgets all that it wrote when it stops.
set -euo pipefail
shopt -s inherit_errexit nullglob

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
readonly here
readonly prefix=${CUEBOX_TESTBED_DIR:-/var/lib/cuebox-testbed}
readonly dir=$prefix/cache/guest
readonly root=$dir/root port=${CUEBOX_GUEST_PORT:-15022}

source "$here/lib/guest-image.sh"

usage() {
	cat >&2 <<-END
		usage: guest.sh COMMAND

		  install          build the guest's image
		  test             boot it, run the smoke set, and stop it
		  up, down         boot it; stop it
		  ssh COMMAND...   run a command in it as the user dev
	END
	exit 2
}

say() { echo "guest: $*" >&2; }

die() {
	say "$@"
	exit 1
}

guest_ssh() { ssh -F "$dir/ssh_config" guest "$@"; }

running() { [[ -s $dir/pid ]] && grep -qsF "$dir/disk.img" "/proc/$(<"$dir/pid")/cmdline"; }

up() {
	local qemu=$dir/qemu/usr libraries=$dir/qemu/usr/lib/x86_64-linux-gnu deadline=$((SECONDS + 900))
	[[ -e $dir/disk.img ]] || die "run 'guest.sh install' first"
	! running || die "it is up already"
	rm -f "$dir"/{console,known_hosts}
	printf '%s\n' 'HostName 127.0.0.1' "Port $port" 'User dev' "IdentityFile $dir/key" "UserKnownHostsFile $dir/known_hosts" \
		'StrictHostKeyChecking accept-new' 'BatchMode yes' 'ConnectTimeout 60' 'LogLevel error' >"$dir/ssh_config"
	# This qemu needs the libraries of its own release. Emulation works where KVM is absent or nested.
	TMPDIR=$dir QEMU_MODULE_DIR=$libraries/qemu setsid "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" \
		"$qemu/bin/qemu-system-x86_64" -L "$qemu/share/qemu" -L "$qemu/share/seabios" \
		-accel "${CUEBOX_GUEST_ACCEL:-tcg}" -cpu Nehalem -smp 2 -m 3G -nodefaults -display none -no-reboot -serial "file:$dir/console" \
		-kernel "$root/vmlinuz" -initrd "$root/initrd.img" -append 'root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off' \
		-drive "file=$dir/disk.img,format=raw,if=virtio,snapshot=on" -device virtio-rng-pci \
		-netdev "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22" -device virtio-net-pci,netdev=net,romfile= \
		</dev/null &>"$dir/log" &
	echo $! >"$dir/pid"
	disown
	until sleep 1 && grep -qs 'guest login:' "$dir/console" && guest_ssh true; do
		((SECONDS < deadline)) && running || die "it did not boot; see $dir/log and $dir/console"
	done
	say "up"
}

down() {
	running || return 0
	kill -KILL "$(<"$dir/pid")"
	for _ in {1..150}; do running && sleep 0.2 || return 0; done
	die "qemu will not end"
}

# scripts ENGINE NAME... runs end-to-end scripts in a login, and allows no skip.
scripts() {
	local names=("${@:2}")
	say "on $1: ${names[*]}"
	guest_ssh "cd e2e && CUEBOX_TEST_STRICT=1 CUEBOX_TEST_ENGINES=$1 CUEBOX_TEST_BINARY=\$HOME/cuebox" \
		'CUEBOX_TEST_DOCKER_SOCKET=/run/docker.sock CUEBOX_TEST_ROOTLESS_SOCKET=$XDG_RUNTIME_DIR/podman/podman.sock' \
		'CUEBOX_TEST_ROOTLESS_OWNER=$(id -u):$(id -g)' \
		"../e2e.test -test.v -test.parallel 1 -test.timeout 30m -test.run '$(IFS='|' && echo "${names[*]/#/TestScripts/}")'" \
		>"$work/output" || { cat "$work/output" && return 1; }
	grep '^ \{8\}--- ' "$work/output"
	(($(grep -c '^ \{8\}--- PASS' "$work/output") == ${#names[@]})) || ! say "not all of these scripts exist"
}

smoke_test() {
	local images=$prefix/live/busybox.tar failed=()
	[[ -e $images ]] || die "run 'testbed.sh up' first: it makes the images"
	! running || die "it is up already"
	install_guest
	work=$(mktemp -d)
	trap 'rm -rf "$work"; down' EXIT
	cd "$here/../.."
	go build -ldflags=-w -o "$work/cuebox" ./cmd/cuebox
	go test -c -ldflags=-w -o "$work/e2e.test" ./e2e
	up
	tar -c e2e/{examples,testdata} -C "$work" cuebox e2e.test | guest_ssh tar -x
	guest_ssh 'docker load --quiet' <"$images" >/dev/null
	guest_ssh 'podman load --quiet && podman tag busybox docker.io/library/busybox' <"$images" >/dev/null

	say "through --host, on a Podman whose service cuebox starts"
	printf '#!/bin/sh\nexec %q -F %q "$@"\n' "$(command -v ssh)" "$dir/ssh_config" >"$work/ssh"
	chmod +x "$work/ssh"
	PATH=$work:$PATH CUEBOX_STATE_DIR=$work/state "$work/cuebox" run --host guest --runner podman e2e/examples/chain || failed+=(--host)

	scripts docker constraints/host_limits examples/chain/any {'compose/build$',constraints/private_localhost,verdict/{interrupt,oom}}/'^docker$' ||
		failed+=(docker)
	guest_ssh systemctl --user --quiet enable --now podman.socket
	scripts rootless examples/chain/any {cleanup/files,constraints/private_localhost,verdict/interrupt}/rootless || failed+=(rootless)
	((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
	say "passed in $SECONDS s"
}

case ${1-} in
install) install_guest ;;
test) smoke_test ;;
up | down) "$1" ;;
ssh) guest_ssh "${@:2}" ;;
*) usage ;;
esac
