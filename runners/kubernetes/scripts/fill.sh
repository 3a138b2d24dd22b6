# Runs in the service's image, and gives each empty volume what the image has at its place.
# Its arguments come in twos: the volume's folder, and that place, or nothing if it is to stay empty.
trap exit TERM
bb=/.cuebox/busybox
fill() {
	# The kubelet may have made the folder, with a mode of its own choice.
	[ -e "$1.known" ] || { $bb mkdir -p "$1" "$1.known" && $bb chmod 755 "$1"; }
	[ -d "$2" ] && [ -z "$($bb ls -A "$1")" ] || return 0
	$bb cp -a "$2/." "$1/" && $bb chown "$($bb stat -L -c %u:%g "$2")" "$1" && $bb chmod "$($bb stat -L -c %a "$2")" "$1"
}
while [ $# -gt 0 ]; do
	# Pods that share the volume take turns.
	until $bb mkdir "$1.lock" 2>/dev/null; do $bb usleep 50000; done
	fill "$1" "$2" >>/.cuebox/filling 2>&1
	$bb rmdir "$1.lock"
	shift 2
done
: >>/.cuebox/filling
$bb mv /.cuebox/filling /.cuebox/filled
while :; do $bb sleep 86400 & wait; done
