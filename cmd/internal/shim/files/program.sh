#!/bin/sh
# Written by `cuebox shim`.
command -v cuebox >/dev/null || { echo '@MISSING@' >&2; exit 1; }
exec cuebox legacy @NAME@ "$@"
