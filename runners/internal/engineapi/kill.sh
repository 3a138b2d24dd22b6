# Kills the processes whose environment holds $1, process $2, and all in their trees and sessions.
# It needs nothing but the shell itself.
marker=$1
victims=" ${2:-} "

marked() {
	while IFS= read -r line || [ -n "$line" ]; do
		case $line in *"$marker"*) return 0 ;; esac
	done <"/proc/$1/environ"
	return 1
}

related() {
	read -r stat <"/proc/$1/stat" || return 1
	set -- ${stat##*) } # state, parent, group, session
	case $victims in *" $2 "* | *" $4 "*) return 0 ;; esac
	return 1
}

# Each is stopped as it is found, so that none forks or orphans a child while the search goes on.
found=yes
while [ -n "$found" ]; do
	found=
	for dir in /proc/[0-9]*; do
		pid=${dir#/proc/}
		case $victims in *" $pid "*) continue ;; esac
		if related "$pid" || marked "$pid"; then
			kill -STOP "$pid"
			victims="$victims$pid "
			found=yes
		fi
	done
done 2>/dev/null
for pid in $victims; do kill -KILL "$pid"; done 2>/dev/null
exit 0
