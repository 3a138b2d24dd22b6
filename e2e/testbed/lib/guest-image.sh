# Builds the guest's disk, and unpacks a qemu that can run it.

readonly guest_packages=(
	systemd-sysv udev dbus dbus-user-session libpam-systemd linux-image-cloud-amd64 tiny-initramfs kmod apparmor
	docker.io docker-cli podman crun netavark aardvark-dns passt uidmap catatonit nftables iptables
	openssh-server curl git procps iproute2 python3-minimal
)

install_guest() {
	((EUID == 0)) || die "run this as root"
	command -v mmdebstrap >/dev/null || die "run 'testbed.sh install' first"
	mkdir -p "$dir"
	[[ -e $dir/qemu ]] || bootstrap qemu --variant=extract --include=qemu-system-x86
	[[ -e $root ]] || bootstrap root --variant=apt --include="${guest_packages[*]}" --dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*'
	[[ -e $dir/disk.img ]] && return
	configure_guest
	mke2fs -q -F -t ext4 -d "$root" "$dir/disk.partial" 8G
	mv "$dir/disk.partial" "$dir/disk.img"
}

# bootstrap FOLDER OPTION...
bootstrap() {
	say "making $dir/$1"
	rm -rf --one-file-system "$dir/$1.partial"
	mmdebstrap --quiet "${@:2}" trixie "$dir/$1.partial" \
		'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main'
	mv "$dir/$1.partial" "$dir/$1"
}

configure_guest() {
	local kernel
	[[ -e $dir/key ]] || ssh-keygen -q -t ed25519 -N '' -f "$dir/key"
	grep -q '^dev:' "$root/etc/passwd" || chroot "$root" useradd --create-home --shell /bin/bash --password '*' --groups docker dev
	install -D -m 644 "$dir/key.pub" "$root/home/dev/.ssh/authorized_keys"
	# Or each login would start the user's systemd anew, which is slow under emulation.
	install -D /dev/null "$root/var/lib/systemd/linger/dev"
	# The package's initramfs suits the machine that built it, and lacks the driver of the guest's disk.
	kernel=$(ls "$root/lib/modules")
	chroot "$root" mktirfs -o "/boot/initrd.img-$kernel" -m no -M no --include-modules=virtio_blk "$kernel"
	echo guest >"$root/etc/hostname"
	echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
	echo 'nameserver 127.0.0.1' >"$root/etc/resolv.conf"
	echo '/dev/vda / ext4 defaults,nobarrier 0 0' >"$root/etc/fstab"
	# pasta needs a default route, and qemu hands none to a guest that may reach nothing.
	printf '%s\n' '[Match]' 'Name=en* eth*' '[Network]' Address=10.0.2.15/24 Gateway=10.0.2.2 IPv6AcceptRA=no \
		>"$root/etc/systemd/network/en.network"
	chroot "$root" systemctl --quiet enable systemd-networkd
	chroot "$root" systemctl --quiet mask systemd-networkd-wait-online.service apt-daily{,-upgrade}.timer podman-auto-update.timer
	# Emulation on a busy machine outlasts the usual time limits.
	mkdir -p "$root/etc/systemd/system.conf.d"
	printf '%s\n' '[Manager]' DefaultTimeoutStartSec=600 DefaultDeviceTimeoutSec=600 >"$root/etc/systemd/system.conf.d/slow.conf"
}
