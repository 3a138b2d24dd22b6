# Process 1 of a service's container. It collects orphans, and keeps the container's files through stops and restarts.
# It never redirects its own streams, which the service opens by way of /proc/1.
# A signal comes from the kubelet if the helper got one too. Any other is meant for the service.
pass() {
	for _ in 1 2 3 4 5; do
		[ ! -e /.cuebox/leaving ] || exit 143
		/.cuebox/busybox usleep 100000
	done
	read -r _ _ _ _ _ _ _ pid _ </.cuebox/state && (kill -"$1" "$pid" 2>/dev/null)
}
for signal in HUP INT QUIT TERM USR1 USR2 WINCH; do trap "pass $signal" "$signal"; done
while :; do
	/.cuebox/busybox sleep 86400 &
	until wait; do :; done
done
