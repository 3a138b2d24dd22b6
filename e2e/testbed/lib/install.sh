# Installs what is missing, and nothing when all is there.

readonly debian_packages=(
	docker.io iptables iproute2
	podman runc netavark aardvark-dns catatonit uidmap slirp4netns
	docker-registry apache2-utils busybox mmdebstrap
	curl git make openssh-server procps rsync xfsprogs
	fish groff-base jq nodejs python3 python3-pytest zip zsh
	wine wine64 gcc-mingw-w64-x86-64-win32
)
readonly podman5_packages=(podman=5.8 aardvark-dns)
readonly tool_packages=(docker-compose=5.5.1 actionlint golangci-lint=2.12 just powershell)

install_all() {
	command -v micromamba >/dev/null || die "micromamba is not on PATH; see https://mamba.readthedocs.io"
	install_debian_packages
	install_conda_packages podman5 "${podman5_packages[@]}"
	install_conda_packages tools "${tool_packages[@]}"
	install_docker28
	link_tools
	id "$rootless_user" &>/dev/null || useradd --user-group --home-dir "$live/rootless" --no-create-home "$rootless_user"
	if [[ ! -e $cache/rootfs.tar ]]; then
		say "making the images' root filesystem"
		make_rootfs
	fi
}

install_debian_packages() {
	local package missing=()
	for package in "${debian_packages[@]}"; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	apt-get -qq update
	without_services apt-get -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 \
		install "${missing[@]}" >/dev/null
}

# Debian starts a daemon as soon as it is installed, unless policy-rc.d says no.
without_services() (
	policy=/usr/sbin/policy-rc.d
	if [[ ! -e $policy ]]; then
		trap 'rm "$policy"' EXIT
		printf '#!/bin/sh\nexit 101\n' >"$policy"
		chmod +x "$policy"
	fi
	DEBIAN_FRONTEND=noninteractive "$@"
)

# install_conda_packages FOLDER PACKAGE...
install_conda_packages() {
	local dir=$cache/$1
	shift
	[[ -e $dir/.packages && $(<"$dir/.packages") == "$*" ]] && return
	say "installing $*"
	rm -rf "$dir"
	micromamba create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$@"
	echo "$*" >"$dir/.packages"
}

# Debian sid's packages are unpacked into a folder, with apt's state beside them: the machine's own stay as they are.
install_docker28() (
	install_conda_packages runc runc
	[[ -e $cache/docker28 ]] && return
	say "installing Docker 28"
	rm -rf "$cache/docker28.partial"
	mkdir -p "$cache"/docker28.partial/apt/{lists,archives}/partial
	cd "$cache/docker28.partial/apt"
	echo 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main' >sources.list
	touch status
	apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=/nonexistent
		-o "Dir::State::lists=$PWD/lists" -o "Dir::State::status=$PWD/status" -o "Dir::Cache=$PWD")
	"${apt[@]}" update
	"${apt[@]}" download containerd docker.io
	for package in *.deb; do dpkg --extract "$package" ..; done
	cd ..
	rm -r apt
	mkdir bin
	ln -sr usr/bin/containerd{,-shim-runc-v2} usr/sbin/{dockerd,docker-proxy} bin/
	ln -s "$cache/runc/bin/runc" bin/
	ln -s /usr/bin/catatonit bin/docker-init
	mv "$cache/docker28.partial" "$cache/docker28"
)

# Everything goes on the usual PATH, since cuebox hides other variables from the steps that it runs.
link_tools() {
	local tools=$cache/tools plugins=/usr/local/lib/docker/cli-plugins
	mkdir -p "$plugins"
	ln -sf "$tools"/bin/{actionlint,docker-compose,golangci-lint,just} /usr/local/bin/
	ln -sf "$tools/bin/docker-compose" "$plugins/"
	cat >"$tools/pwsh" <<-END
		#!/bin/sh
		DOTNET_ROOT='$tools/lib/dotnet' exec '$tools/bin/pwsh' "\$@"
	END
	chmod +x "$tools/pwsh"
	ln -sf "$tools/pwsh" /usr/local/bin/
}
