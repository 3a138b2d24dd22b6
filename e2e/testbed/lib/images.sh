# Stand-ins for public images, made from Debian's packages so that no test needs the internet.

# The alpine tags are those that Compose's own fixtures name.
readonly busybox_tags=(busybox:latest alpine:{latest,3.12,3.13.12,3.14,3.15,3.18,3.19,3.20})

# Each is built from the stage of images/Dockerfile that bears its name.
readonly stand_ins=(debian:bookworm-slim nginx:1.27 postgres:16 python:3.11-slim redis:7)

readonly rootfs_packages=postgresql,redis-server,nginx-light,curl,python3

# One root filesystem for all stand-ins: each engine then unpacks a single large layer.
make_rootfs() {
	mmdebstrap --quiet --variant=essential --include="$rootfs_packages" \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--dpkgopt='path-exclude=/usr/share/i18n/locales/*' \
		--dpkgopt='path-exclude=/usr/lib/*/libLLVM*' \
		--dpkgopt='path-exclude=/usr/lib/*/libz3*' \
		--dpkgopt='path-exclude=/usr/lib/postgresql/*/lib/llvmjit*' \
		--dpkgopt='path-exclude=/usr/lib/postgresql/*/lib/bitcode/*' \
		--essential-hook='mkdir -p "$1/etc/postgresql-common/createcluster.d"' \
		--essential-hook='echo create_main_cluster = false >"$1/etc/postgresql-common/createcluster.d/none.conf"' \
		--format=tar bookworm "$cache/rootfs.partial" http://deb.debian.org/debian
	mv "$cache/rootfs.partial" "$cache/rootfs.tar"
}

make_busybox_root() {
	local root=$1 file applet
	mkdir -p "$root"/{bin,etc,home,root,usr/bin,var/www}
	mkdir -m 1777 "$root/tmp"
	install /bin/busybox "$root/bin/"
	for file in $(ldd /bin/busybox | grep -o '/[^ ]*'); do install -D "$file" "$root$file"; done
	for applet in $(/bin/busybox --list); do
		[[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
	done
	ln -s /bin/busybox "$root/usr/bin/env"
	printf '%s\n' root:x:0:0:root:/root:/bin/sh nobody:x:65534:65534:nobody:/home:/bin/false >"$root/etc/passwd"
	printf '%s\n' root:x:0: nobody:x:65534: >"$root/etc/group"
}

make_busybox() {
	local tag
	make_busybox_root "$live/busybox"
	tar -C "$live/busybox" -c . | cli docker import --change 'CMD ["sh"]' \
		--change "ENV PATH=/usr/local/sbin:/usr/local/bin:$system_path" - busybox >/dev/null
	for tag in "${busybox_tags[@]}"; do cli docker tag busybox "$tag"; done
	cli docker save --output "$live/busybox.tar" "${busybox_tags[@]}"
}

load_stand_ins() {
	local archive
	archive=$cache/stand-ins-$(cat "$here"/images/* "$here/lib/images.sh" | sha256sum | cut -c-16).tar
	[[ -e $archive ]] || build_stand_ins "$archive"
	on_each_engine load_once "$archive" "${stand_ins[@]}"
}

# load_once ENGINE ARCHIVE TAG...
load_once() {
	local loaded=$live/$1/loaded-${2##*/}
	[[ -e $loaded ]] && return
	load_archive "$@"
	touch "$loaded"
}

build_stand_ins() {
	local tag
	say "building ${stand_ins[*]}"
	cli docker import "$cache/rootfs.tar" testbed-rootfs >/dev/null
	for tag in "${stand_ins[@]}"; do
		DOCKER_BUILDKIT=1 cli docker build --quiet --target "${tag%:*}" --tag "$tag" "$here/images" >/dev/null
	done
	cli docker rmi testbed-rootfs >/dev/null
	rm -f "$cache"/stand-ins-*.tar
	cli docker save --output "$1" "${stand_ins[@]}"
}

# load_archive ENGINE ARCHIVE TAG...
load_archive() {
	local name=$1 tag
	cli "$name" load --quiet --input "$2" >/dev/null
	is_docker "$name" && return
	# Podman may file the archive's short names under localhost/.
	for tag in "${@:3}"; do
		cli "$name" image exists "localhost/$tag" || continue
		cli "$name" tag "localhost/$tag" "docker.io/library/$tag"
		cli "$name" untag "localhost/$tag" "localhost/$tag"
	done
}
