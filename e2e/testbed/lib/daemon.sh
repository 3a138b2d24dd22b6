# Starting, awaiting and killing the testbed's long-running processes.

# Every daemon carries this in its environment, and hands it on to what it leaves behind.
# Unlike a pid file, it cannot come to mean someone else's process.
readonly marker=CUEBOX_TESTBED_OWNER=$prefix
readonly system_path=/usr/sbin:/usr/bin:/sbin:/bin

# spawn NAME [VARIABLE=VALUE]... COMMAND... starts a daemon that logs to $live/NAME/log.
spawn() {
	local dir=$live/$1
	shift
	setsid --fork env --ignore-environment --chdir="$dir" "$marker" PATH="$system_path" "$@" \
		</dev/null >"$dir/log" 2>&1 9>&-
}

# await NAME CHECK waits until `CHECK NAME` succeeds.
await() {
	local deadline=$((SECONDS + 90))
	until "$2" "$1"; do
		if ((SECONDS > deadline)); then
			tail -n 20 "$live/$1/log" >&2
			die "$1 did not start; its log is $live/$1/log"
		fi
		sleep 0.2
	done
}

# Prints the marked processes and their descendants, which include the containers.
daemon_pids() {
	local marked
	marked=$(grep -lszxF "$marker" /proc/[0-9]*/environ | cut -d/ -f3) || true
	ps -e -o pid=,ppid=,stat= | awk -v marked="$marked" '
		BEGIN { split(marked, pids); for (i in pids) ours[pids[i]] }
		$3 !~ /^Z/ { parent[$1] = $2 }
		END {
			for (pid in parent)
				for (p = pid; p in parent; p = parent[p])
					if (p in ours) { print pid; break }
		}'
}

kill_daemons() {
	local pids deadline=$((SECONDS + 30))
	while mapfile -t pids < <(daemon_pids) && ((${#pids[@]})); do
		((SECONDS <= deadline)) || die "these processes will not end: ${pids[*]}"
		kill -KILL "${pids[@]}" 2>/dev/null || true
		sleep 0.2
	done
}
