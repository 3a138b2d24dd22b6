# Starts Podman's service in folder $1 on socket $2, to exit after $3 idle seconds, and returns once it listens.
set -e
(umask 077 && mkdir -p "$1" "${2%/*}")
[ -O "${2%/*}" ] && [ ! -L "${2%/*}" ] || { echo "${2%/*} belongs to someone else" >&2; exit 1; }
cd "$1"
rm -f "$2"
# The service must outlive this script, so it sheds each sign by which the host knows a descendant.
read -r marked
unset CUEBOX_PROCESS
ulimit -S -m "$(ulimit -H -m)"
setsid podman system service --time "$3" "unix://$2" </dev/null >service.log 2>&1 &
until [ -S "$2" ]; do
	kill -0 $! 2>/dev/null || { tail -n 3 service.log >&2; exit 1; }
	sleep 0.01 2>/dev/null || sleep 1
done
