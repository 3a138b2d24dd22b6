#!/bin/sh
# isolate.sh USER COMMAND... runs an engine as USER, inside a fresh mount namespace.
#
# Engines keep their locks, DNS records and address leases at fixed paths under /run and /dev/shm.
# With its own copy of both, each believes itself alone on a machine that has just booted, and
# its mounts vanish with its last process.
set -eu
user=$1
shift

mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm

if [ "$user" != root ]; then
	# slirp4netns needs the tun device, with the mode that it has on an ordinary system.
	mknod -m 666 /run/tun c 10 200
	mount --bind /run/tun /dev/net/tun
	XDG_RUNTIME_DIR=/run/user/$(id -u "$user")
	export XDG_RUNTIME_DIR
	install -d -m 700 -o "$user" -g "$user" "$XDG_RUNTIME_DIR"
fi
exec setpriv --reuid "$user" --regid "$user" --init-groups "$@"
