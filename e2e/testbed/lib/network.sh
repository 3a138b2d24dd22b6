# Bridges and firewall rules outlive the engines that made them, so down puts back what up found.

bridges() { ip -brief link show type bridge | cut -d' ' -f1; }

boot_id() { cat /proc/sys/kernel/random/boot_id; }

save_network() {
	local saved=$live/network table
	mkdir "$saved"
	bridges >"$saved/bridges"
	for table in filter nat; do
		iptables-save -t "$table" >>"$saved/iptables"
		ip6tables-save -t "$table" >>"$saved/ip6tables"
	done
	boot_id >"$saved/boot"
	# Where Docker has to turn forwarding on itself, it also drops what the others forward.
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

restore_network() {
	local saved=$live/network bridge
	[[ -e $saved/boot && $(<"$saved/boot") == "$(boot_id)" ]] || return 0
	for bridge in $(bridges); do
		grep -qxF "$bridge" "$saved/bridges" || ip link delete "$bridge"
	done
	iptables-restore <"$saved/iptables"
	ip6tables-restore <"$saved/ip6tables"
}
