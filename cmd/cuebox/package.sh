#!/usr/bin/env bash
# Packs one build of cuebox: an archive and, for Linux, a Debian package. It needs GNU tar, zip and dpkg-deb.
# NATIVE is a cuebox that runs here; it prints the completions and the man page.
set -euo pipefail
(($# == 5)) || { echo "usage: $0 VERSION OS/ARCH PROGRAM NATIVE FOLDER" >&2; exit 2; }
version=$1 os=${2%/*} arch=${2#*/} program=$3 native=$4
umask 022
mkdir -p "$5"
out=$(cd "$5" && pwd)
repository=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TZ=UTC SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(date +%s)}
name=cuebox_${version}_${os}_${arch}
tree=$work/$name

gather() {
	local suffix=
	[[ $os != windows ]] || suffix=.exe
	mkdir -p "$tree/completions"
	install -m 755 "$program" "$tree/cuebox$suffix"
	install -m 644 "$repository/LICENSE" "$tree"
	install -m 644 -Dt "$tree/docs" "$repository"/docs/*.*
	"$native" man >"$tree/cuebox.1"
	"$native" completion bash >"$tree/completions/cuebox.bash"
	"$native" completion zsh >"$tree/completions/_cuebox"
	"$native" completion fish >"$tree/completions/cuebox.fish"
	"$native" completion powershell >"$tree/completions/cuebox.ps1"
	find "$tree" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
}

archive() {
	if [[ $os == windows ]]; then
		(cd "$work" && find "$name" | sort | zip -qX -@ "$out/$name.zip")
	else
		tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -c "$name" | gzip -n >"$out/$name.tar.gz"
	fi
}

debian() {
	local root=$work/deb
	local share=$root/usr/share
	install -D -m 755 "$tree/cuebox" "$root/usr/bin/cuebox"
	install -D -m 644 "$tree/completions/cuebox.bash" "$share/bash-completion/completions/cuebox"
	install -D -m 644 "$tree/completions/_cuebox" "$share/zsh/vendor-completions/_cuebox"
	install -D -m 644 "$tree/completions/cuebox.fish" "$share/fish/vendor_completions.d/cuebox.fish"
	install -D -m 644 "$tree/LICENSE" "$share/doc/cuebox/copyright"
	install -m 644 "$tree"/docs/* "$share/doc/cuebox"
	mkdir -p "$share/man/man1" "$root/DEBIAN"
	gzip -9n <"$tree/cuebox.1" >"$share/man/man1/cuebox.1.gz"
	cat >"$root/DEBIAN/control" <<-END
		Package: cuebox
		Version: $version
		Architecture: $arch
		Maintainer: The cuebox maintainers
		Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
		Suggests: podman | docker.io, git, make, openssh-client
		Section: devel
		Priority: optional
		Description: run a repository's end-to-end checks in a disposable sandbox
		 cuebox provisions a Compose stack or host processes on Podman, Docker or the
		 plain host, runs the tests against them, and removes everything afterwards.
	END
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/cuebox_${version}_$arch.deb" >/dev/null
}

gather
archive
[[ $os != linux ]] || debian
