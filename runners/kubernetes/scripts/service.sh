# What cuebox does in a service's container, as shell functions. The image need have no programs: all are BusyBox's.
#
# /.cuebox/service.sh is this file, followed by the service's own settings:
#   user, own_uid, signal, policy, max_restarts, input   values
#   environment    its variables, quoted
#   limit          a function that sets its ulimits
#   service MODE   a function that calls launch with its command
bb=/.cuebox/busybox
me=/.cuebox/service.sh

# The state is one line: the phase (created, running, restarting or exited), the number of the run, when that began,
# the restarts so far, the last exit status, whether that was for lack of memory, the monitor's pid, the service's,
# and how many processes had been killed for lack of memory before the run.
load() { read -r phase run began restarts code oom monitor pid kills </.cuebox/state; }
store() { echo "$phase $run $began $restarts $code $oom $monitor $pid $kills" >/.cuebox/state.$$ && $bb mv /.cuebox/state.$$ /.cuebox/state; }

oom_kills() {
	for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
		[ -r $file ] || continue
		while read -r name count; do [ "$name" != oom_kill ] || { echo "$count" && return; }; done <$file
	done
	echo 0
}

# signal_all SIGNAL spares cuebox's own processes, and fails if there are no others.
signal_all() {
	found=
	for dir in /proc/[0-9]*; do
		[ "$dir/exe" -ef $bb ] || ! read -r line <"$dir/stat" || case ${line##*) } in
		Z*) ;;
		*) kill -"$1" "${dir#/proc/}" && found=yes ;;
		esac
	done 2>/dev/null
	[ -n "$found" ]
}

kill_all() { while signal_all KILL; do $bb usleep 2000; done; }

# end_run ends what the service has left, as the end of a container would, and marks the end of its output.
end_run() {
	kill_all
	printf '\036cuebox-end %s\n' "$run" >/proc/1/fd/1
	printf '\036cuebox-end %s\n' "$run" >/proc/1/fd/2
}

# state prints the state. If the monitor was killed, so is the service.
state() {
	load
	if [ "$phase" = running ] || [ "$phase" = restarting ]; then
		[ "/proc/$monitor/exe" -ef $bb ] || {
			load
			[ "$phase" = exited ] || { phase=exited code=137 && end_run && store; }
		}
	fi
	echo "$phase $run $began $restarts $code $oom"
}

# notify writes a line to descriptor 3 once the present run has ended. Only the monitor holds the FIFO open.
notify() {
	load
	(
		exec 4<>"/.cuebox/run.$run" 5<"/.cuebox/run.$run" 4>&-
		read -r _ <&5
		echo >&3
	) </dev/null >/dev/null 2>&1 &
}

# check FILE starts that script in the background, unless it has. Once the script has ended, which
# descriptor 3 tells, it prints the exit status and the end of the output.
check() {
	if [ -s "$1.exit" ]; then
		$bb cat "$1.exit" && $bb tail -c 16384 "$1.out"
	elif [ ! -e "$1.out" ]; then
		(umask 77 && : >"$1.out") || return
		(
			# The outer shell stays, so that the check can be found by its file's name and killed.
			$bb setsid $bb sh -c '$0 sh "$1"; exit' $bb "$1" >>"$1.out" 2>&1 3>&-
			echo $? >"$1.exit"
			echo >&3
		) </dev/null >/dev/null 2>&1 &
	fi
}

# start TOKEN returns once the service runs. It fails with 127 if there is no such program.
start() {
	load
	[ "$phase" = created ] || [ "$phase" = exited ] && [ ! -e "/.cuebox/start.$1" ] || return 0
	(service check) || return
	: >"/.cuebox/start.$1"
	$bb rm -f /.cuebox/stopped
	# The second setsid forks. With & the service would inherit that it ignores SIGINT and SIGQUIT.
	: "$($bb setsid $bb setsid $bb sh -c ". $me; monitor" </dev/null 2>/dev/null 3>&-)"
}

# monitor runs the service until nothing restarts it. Whoever started it reads its output until the first run has begun.
monitor() {
	load
	restarts=0 monitor=$$ pause=1
	while :; do
		phase=running run=$((run + 1)) began=${EPOCHREALTIME:-$($bb date +%s)} oom=0 pid=none kills=$(oom_kills)
		$bb mkfifo "/.cuebox/run.$run"
		exec 9<>"/.cuebox/run.$run"
		store
		exec >/dev/null
		$bb setsid $bb sh -c ". $me; begin" 9>&-
		status=$?
		load
		phase=exited code=$status oom=0
		[ "$code" = 0 ] || [ "$(oom_kills)" = "$kills" ] || oom=1
		end_run
		may_restart && phase=restarting
		store
		exec 9>&-
		[ $phase = restarting ] || return
		# As on Docker, the pause doubles until a run lasts ten seconds.
		[ $(($($bb date +%s) - ${began%.*})) -lt 10 ] || pause=1
		for _ in $($bb seq $pause); do [ -e /.cuebox/stopped ] || $bb usleep 100000; done
		if [ -e /.cuebox/stopped ]; then
			phase=exited
			store
			return
		fi
		restarts=$((restarts + 1)) pause=$((pause < 300 ? pause * 2 : 600))
	done
}

may_restart() {
	[ ! -e /.cuebox/stopped ] && case $policy in
	always | unless-stopped) ;;
	on-failure) [ "$code" != 0 ] && { [ "$max_restarts" = 0 ] || [ "$restarts" -lt "$max_restarts" ]; } ;;
	*) false ;;
	esac
}

# begin becomes the service.
begin() {
	load
	pid=$$
	store
	exec >/proc/1/fd/1 2>/proc/1/fd/2
	[ -z "$input" ] || exec </proc/1/fd/0
	[ ! -e /.cuebox/stopped ] || exit 137
	service run
}

# stop SIGNAL keeps the service from restarting too.
stop() {
	: >/.cuebox/stopped
	load
	[ "$phase" != running ] || kill -"$1" "$pid" 2>/dev/null
	[ "$1" != KILL ] || kill_all
	return 0
}

# launch USER NAME=VALUE... COMMAND... becomes a command with the service's environment and those variables, and no others.
launch() {
	who=${1%%:*} group= uid= home=/
	case $1 in *:*) group=${1#*:} ;; esac
	shift
	if [ -r /etc/passwd ]; then
		while IFS=: read -r name _ id _ _ folder _; do
			[ "$name" != "${who:-$own_uid}" ] && [ "$id" != "${who:-$own_uid}" ] || { uid=$id home=$folder && break; }
		done </etc/passwd
	fi
	eval "set -- $environment \"\$@\""
	set -- env -i "HOME=$home" "HOSTNAME=$HOSTNAME" "$@"
	if [ "${uid:-${who:-$own_uid}}$group" != "$own_uid" ]; then
		case ${uid:-$who} in *[!0-9]*) echo "unable to find user $who: no matching entries in passwd file" >&2 && exit 126 ;; esac
		[ -n "$uid" ] || group=${group:-0}
		# Or it could not open /dev/stdout.
		$bb chmod 666 /proc/self/fd/7 /proc/self/fd/8 7>&1 8>&2 2>/dev/null
		set -- start-stop-daemon -S -p /.cuebox/none -c "${who:-$own_uid}${group:+:$group}" -x $bb -- "$@"
	fi
	limit && exec $bb "$@"
}

# enter is a script that becomes its arguments or, if $0 is "check", sees whether it could.
# It searches PATH itself, since some builds of BusyBox would prefer their own programs.
# cuebox_own and cuebox_added hold, quoted, the variables that a shell would not pass on.
enter='
find_program() {
	case $1 in */*) cuebox_file=$1 && [ -e "$1" ] && return || return ;; esac
	cuebox_rest=$PATH:
	while [ -n "$cuebox_rest" ]; do
		cuebox_file=${cuebox_rest%%:*}/$1 cuebox_rest=${cuebox_rest#*:}
		[ ! -f "$cuebox_file" ] || [ ! -x "$cuebox_file" ] || return 0
	done
	return 1
}
find_program "$1" || { echo "exec: \"$1\": executable file not found in \$PATH" >&2; exit 127; }
[ -f "$cuebox_file" ] && [ -x "$cuebox_file" ] || { echo "exec: \"$1\": permission denied" >&2; exit 126; }
[ "$0" != check ] || exit 0
cuebox_name=$1
shift
unset SHLVL PWD
if [ -n "$cuebox_own$cuebox_added" ]; then
	eval "set -- $cuebox_own $cuebox_added \"\$cuebox_file\" \"\$@\""
	unset cuebox_own cuebox_added
	exec /.cuebox/busybox env -- "$@"
fi
exec -a "$cuebox_name" "$cuebox_file" "$@"'

# set_hosts TEXT overwrites the file in place, so that no lookup finds it empty.
set_hosts() { printf "%-$(($($bb stat -c %s /.cuebox/hosts) - 1))s\n" "$1" 1<>/.cuebox/hosts; }

# sockets prints those that listen. For a table of TCP the kernel walks all of the node's sockets, while a count is free.
sockets() {
	tables=/proc/net/unix
	for family in "" 6; do
		while read -r kind _ count _; do
			[ "$kind" != "TCP$family:" ] || [ "$count" = 0 ] || tables="$tables /proc/net/tcp$family"
		done <"/proc/net/sockstat$family"
	done 2>/dev/null
	$bb grep -h -e ' 0A ' -e ' 00010000 ' $tables
}
