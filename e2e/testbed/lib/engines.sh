# Five engines side by side. They share the machine's network, so that tests reach their published
# ports, and each has its own storage, socket, default bridge and subnets.

readonly engines=(docker docker28 podman4 podman5 rootless)
# One more stands for an engine on another machine, and only the tests that ask for it get it.
readonly all_engines=("${engines[@]}" distant)
readonly rootless_user=cuebox-rootless

# An engine's default bridge gets 10.N.0.0/24, and its other networks come from 10.N+1.0.0/16.
declare -rA subnet_octet=([docker]=200 [podman4]=202 [podman5]=204 [rootless]=206 [docker28]=208 [distant]=210)

socket() { echo "$live/$1/api.sock"; }

engine_answers() {
	curl --silent --fail --max-time 20 --output /dev/null --unix-socket "$(socket "$1")" http://localhost/_ping
}

is_docker() { [[ $1 == docker* || $1 == distant ]]; }

# cli ENGINE ARGUMENT... runs the engine's own client.
cli() {
	local name=$1
	shift
	if is_docker "$name"; then
		DOCKER_CONFIG=$live/docker/client timeout 600 /usr/bin/docker --host "unix://$(socket "$name")" "$@"
	else
		timeout 600 /usr/bin/podman --url "unix://$(socket "$name")" "$@"
	fi
}

# on_each_engine FUNCTION ARGUMENT... calls `FUNCTION ENGINE ARGUMENT...` for all engines at once.
on_each_engine() {
	local name pid pids=()
	for name in "${all_engines[@]}"; do
		"$1" "$name" "${@:2}" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid"; done
}

# start_engines NAME...
start_engines() {
	local name
	for name; do
		case $name in
		podman4) start_podman podman4 root /usr ;;
		podman5) start_podman podman5 root "$cache/podman5" ;;
		*) "start_$name" ;;
		esac
	done
	for name; do await "$name" engine_answers; done
}

# One at a time: both Podmans create the same firewall chains with their first container.
warm_engines() {
	local name
	for name; do
		cli "$name" run --rm --publish 127.0.0.1::80 busybox true
		# Rootless Podman 4 drops its network namespace with its last container. If a start has failed meanwhile,
		# aardvark-dns stays behind in the old one and names never resolve again. This container is never the last to go.
		[[ $name != rootless ]] || cli rootless run --detach --name testbed-anchor --network rootless busybox sleep 2147483647 >/dev/null
	done
}

# configure_docker NAME SETTINGS
configure_docker() {
	mkdir "$live/$1"
	cat >"$live/$1/daemon.json" <<-END
		{
		  "hosts": ["unix://$(socket "$1")"],
		  "data-root": "$live/$1/storage",
		  "default-address-pools": [{"base": "10.$((subnet_octet[$1] + 1)).0.0/16", "size": 24}],
		  "registry-mirrors": ["http://${registry_addr[open]}"],
		  $2
		}
	END
}

# spawn_docker NAME [VARIABLE=VALUE]... COMMAND...
# For an image that its mirror lacks Docker turns to Docker Hub. The proxy makes that fail at once.
spawn_docker() { spawn "$1" HTTPS_PROXY="http://${registry_addr[open]}" "${@:2}"; }

start_docker() {
	configure_docker docker "\"bip\": \"10.${subnet_octet[docker]}.0.1/24\""
	spawn_docker docker unshare --mount "$here/lib/isolate.sh" root dockerd --config-file "$live/docker/daemon.json"
}

# Two Dockers would each claim docker0 and wipe the other's firewall chains. So this one has a bridge of its own and
# writes no rules: its proxy serves the published ports, and nothing keeps its networks apart.
start_docker28() {
	configure_docker docker28 '"bridge": "tb-docker28", "iptables": false, "ip6tables": false, "ip-forward": false'
	ip link add tb-docker28 type bridge
	ip address add "10.${subnet_octet[docker28]}.0.1/24" dev tb-docker28
	spawn_docker docker28 PATH="$cache/docker28/bin:$system_path" \
		unshare --mount "$here/lib/isolate.sh" root "$here/lib/docker28.sh" "$live/docker28"
}

start_distant() {
	configure_docker distant "\"bip\": \"10.${subnet_octet[distant]}.0.1/24\""
	cp "$here/lib/docker28.sh" "$live/distant/"
	spawn_docker distant PATH="$cache/docker28/bin:$system_path" unshare --mount --net --pid --fork \
		"$here/lib/distant.sh" "$live/distant" "$cache" "$live/distant/docker28.sh" "$live/distant"
}

start_rootless() {
	# Without this folder rootless Podman 4 mounts over all of /var/lib, and loses its own networks.
	mkdir -p /var/lib/cni
	start_podman rootless "$rootless_user" /usr
}

# start_podman NAME USER INSTALL_PREFIX
start_podman() {
	local name=$1 user=$2 from=$3 dir=$live/$1
	mkdir -p "$dir"/{.config/containers,helpers,networks}
	# With Debian's 1.4 of these two, DNS queries get lost while containers come and go.
	ln -s "$cache"/podman5/{bin/aardvark-dns,lib/podman/netavark} "$dir/helpers/"
	containers_conf "$name" "$from" >"$dir/containers.conf"
	registries_conf >"$dir/.config/containers/registries.conf"
	default_network "$name" >"$dir/networks/$name.json"
	chown -R "$user:" "$dir"
	spawn "$name" HOME="$dir" PATH="$from/bin:$system_path" CONTAINERS_CONF="$dir/containers.conf" NETAVARK_FW=iptables \
		unshare --mount "$here/lib/isolate.sh" "$user" \
		"$from/bin/podman" --root "$dir/storage" --storage-driver overlay \
		system service --time 0 "unix://$(socket "$name")"
}

# crun refuses hybrid cgroups, and Podman's default ulimits exceed the hard limits of most CI machines.
containers_conf() {
	local name=$1 from=$2
	cat <<-END
		[containers]
		default_ulimits = ["nofile=16384:16384", "nproc=8192:8192"]
		log_driver = "k8s-file"
		init_path = "/usr/bin/catatonit"

		[engine]
		runtime = "runc"
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		conmon_path = ["$from/bin/conmon"]
		conmon_env_vars = ["$marker", "NETAVARK_FW=iptables", "PATH=$from/bin:$system_path"]
		helper_binaries_dir = ["$live/$name/helpers", "$from/lib/podman", "$from/libexec/podman", "$from/bin", "/usr/bin"]

		[network]
		network_backend = "netavark"
		network_config_dir = "$live/$name/networks"
		default_network = "$name"
		default_subnet_pools = [{base = "10.$((subnet_octet[$name] + 1)).0.0/16", size = 24}]
	END
}

registries_conf() {
	cat <<-END
		unqualified-search-registries = ["docker.io"]
		registry = [
		  {prefix = "docker.io", location = "${registry_addr[open]}", insecure = true},
		  {location = "${registry_addr[open]}", insecure = true},
		  {location = "${registry_addr[auth]}", insecure = true},
		]
	END
}

# Firewall chains are named after the network, so the default networks cannot all be "podman".
default_network() {
	local name=$1 octet=${subnet_octet[$1]}
	cat <<-END
		{
		  "name": "$name",
		  "id": "$(sha256sum <<<"$name" | cut -d' ' -f1)",
		  "driver": "bridge",
		  "network_interface": "tb-$name",
		  "subnets": [{"subnet": "10.$octet.0.0/24", "gateway": "10.$octet.0.1"}],
		  "ipam_options": {"driver": "host-local"}
		}
	END
}
