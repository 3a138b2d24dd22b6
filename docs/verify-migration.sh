#!/bin/sh
# Verifies that `make e2e`, validate and sandboxer are served by cuebox, and that a repository passes through them.
# Run it beside the operations repository's Makefile: sh verify-migration.sh REPO
set -u
repo=${1:?usage: $0 REPO}
log=$(mktemp)
id=
trap 'rm -f "$log"; [ -z "$id" ] || cuebox down "$id"' EXIT
trap 'exit 1' HUP INT TERM

check() {
	what=$1
	shift
	if "$@" >"$log" 2>&1; then
		echo "ok      $what"
	else
		echo "FAILED  $what"
		cat "$log"
		exit 1
	fi
}

is_shim() { path=$(command -v "$1") && echo "$1 is $path" && grep -q 'cuebox legacy' "$path"; }
make_calls_cuebox() { make -n e2e "REPO=$repo" | grep 'cuebox legacy make'; }
field() { sed -n "s/^  \"$1\": \"\(.*\)\",\$/\1/p"; }
create() { id=$(sandboxer create --input "repo=$repo" | field sandbox_id) && [ -n "$id" ]; }
leaves() { state=$(sandboxer "$2" "$id" | field state) && echo "it is $state" && [ "$state" = "$1" ]; }

check "cuebox is installed" cuebox version
check "validate is cuebox's" is_shim validate
check "sandboxer is cuebox's" is_shim sandboxer
check "make e2e is cuebox's" make_calls_cuebox
check "make e2e passes" make e2e "REPO=$repo" KEEP=0
check "sandboxer creates a sandbox" create
check "the sandbox is ready" leaves ready get
check "sandboxer destroys it" leaves destroyed destroy
id=
echo "The switch is complete."
