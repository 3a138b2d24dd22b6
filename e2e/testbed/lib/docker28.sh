#!/bin/sh
# docker28.sh FOLDER runs Docker 28 and its containerd, which keep everything in FOLDER.
set -eu
dir=$1

mount --make-rshared /
cat >"$dir/containerd.toml" <<-END
	version = 3
	root = "$dir/containerd"
	disabled_plugins = [
	  "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime",
	  "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri",
	]
END
containerd --config "$dir/containerd.toml" &
timeout 60 sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done'
exec dockerd --config-file "$dir/daemon.json" --containerd /run/containerd/containerd.sock --feature containerd-snapshotter=true
