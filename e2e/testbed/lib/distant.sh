#!/bin/sh
# distant.sh FOLDER TOOLS COMMAND... runs an engine as if on another machine, inside fresh namespaces.
# Its root holds the system's programs, TOOLS and its own FOLDER, and no other file of this machine.
set -eu
dir=$1 tools=$2
shift 2

mkdir "$dir/root"
mount -t tmpfs -o mode=755 tmpfs "$dir/root"
cd "$dir/root"
mkdir -p run var proc old ".$dir"
mkdir -m 1777 tmp
ln -s /run var/run
cp -a /etc .
cp -P /bin /sbin /lib /lib64 .
for shared in /usr /sys /dev "$tools"; do
	mkdir -p ".$shared"
	mount --rbind "$shared" ".$shared"
done
mount --bind "$dir" ".$dir"
mount -t tmpfs tmpfs dev/shm
mount -t proc proc proc
pivot_root . old
umount --lazy /old
ip link set lo up
exec catatonit -- "$@"
