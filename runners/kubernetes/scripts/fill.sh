# Runs in the service's image, and gives each empty volume what the image has at its place.
# Its arguments come in twos: the volume's folder, and that place, or nothing if it is to stay empty.
bb=/.cuebox/busybox
# lock makes pods that share a volume take turns. It fails if the claim takes no folder, as when it is full.
lock() {
	until complaint=$($bb mkdir "$1" 2>&1); do
		case $complaint in *"File exists") $bb usleep 50000 ;; *) echo "$complaint" && return 1 ;; esac
	done
	locked=$1
}
unlock() { [ -z "$locked" ] || $bb rmdir "$locked"; locked=; }
trap 'unlock; exit' TERM
fill() {
	# The kubelet may have made the folder, with a mode of its own choice, and in it the folders of other pods' subpaths.
	[ -e "$1.known" ] || { $bb mkdir -p "$1" "$1.known" && $bb chmod 755 "$1"; }
	if [ -e "$1.known/filled" ]; then content=$($bb ls -A "$1"); else content=$($bb find "$1" ! -type d 2>/dev/null | $bb head -n 1); fi
	[ -d "$2" ] && [ -z "$content" ] || return 0
	[ -z "$($bb ls -A "$2")" ] || $bb mkdir -p "$1.known/filled"
	$bb cp -a "$2/." "$1/" && $bb chown "$($bb stat -L -c %u:%g "$2")" "$1" && $bb chmod "$($bb stat -L -c %a "$2")" "$1"
}
while [ $# -gt 0 ]; do
	{ lock "$1.lock" && fill "$1" "$2"; } >>/.cuebox/filling 2>&1
	unlock
	shift 2
done
: >>/.cuebox/filling
$bb mv /.cuebox/filling /.cuebox/filled
while :; do $bb sleep 86400 & wait; done
