# The helper container of a service's pod. It hands BusyBox to the others, which start once it is ready.
# Its arguments come in threes: the mode, owner and path of each tmpfs.
set -e
if grep -q '\.so' /proc/self/maps; then
	echo "the helper image must hold a static BusyBox, as busybox:musl does" >&2
	exit 1
fi
cp /bin/busybox /.cuebox/busybox
# The cluster's search domains would lead a name that the sandbox lacks to a Service of the namespace.
grep '^nameserver' /etc/resolv.conf >/.cuebox/resolv.conf || true
cp /etc/hosts /.cuebox/hosts
echo created 0 0 0 0 0 0 none 0 >/.cuebox/state
chmod 666 /.cuebox/hosts /.cuebox/resolv.conf
while [ $# -gt 0 ]; do
	chmod "$1" "$3"
	chown "$2" "$3"
	shift 3
done
trap ': >/.cuebox/leaving; exit' TERM
: >/.cuebox/ready
while :; do sleep 86400 & wait; done
