#!/usr/bin/env bash
# A real Kubernetes cluster in namespaces of its own. testbed.sh calls it, once its engines and registries run.
#
# The host "cp" (10.231.0.1) holds the control plane and a bridge, on which the nodes n1 and n2 hang.
# Only Unix sockets lead in and out: one to the API server, and one to each of the testbed's registries.
set -euo pipefail
shopt -s inherit_errexit nullglob

self=$(realpath "${BASH_SOURCE[0]}")
readonly self here=${self%/*}
readonly prefix=${CUEBOX_TESTBED_DIR:-/var/lib/cuebox-testbed}
readonly cache=$prefix/cache live=$prefix/live
readonly tools=$cache/kubernetes/bin home=$live/cluster pki=$live/cluster/pki

source "$here/lib/install.sh"
source "$here/lib/engines.sh"
source "$here/lib/registries.sh"
source "$here/lib/images.sh"

readonly cluster=cuebox-k8s nodes=(n1 n2) api_port=15443
readonly cp_ip=10.231.0.1 pod_net=10.232 service_net=10.233.0
readonly controllers=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)
readonly system_path=/usr/sbin:/usr/bin:/sbin:/bin
# This part of the open registry stands in for docker.io.
readonly hub=cluster

say() { echo "testbed: $*" >&2; }
die() { say "$*" && exit 1; }
kubectl() { "$tools/kubectl" --kubeconfig "$home/admin.kubeconfig" --cache-dir "$home/cache" "$@"; }

# await WHAT COMMAND...
await() {
	local deadline=$((SECONDS + 120))
	until "${@:2}" &>/dev/null; do
		((SECONDS < deadline)) || die "gave up waiting for $1; the logs are $home/*/*.log"
		sleep 0.3
	done
}

cmd_install() {
	install_conda_packages kubernetes kubernetes-{server,node,client}=1.34.3 etcd cni-plugins socat
	[[ -e $cache/busybox-static ]] && return
	mkdir -p "$cache/busybox-static.partial"
	(cd "$cache/busybox-static.partial" && apt-get -qq -o APT::Sandbox::User=root download busybox-static && dpkg --extract ./*.deb .)
	mv "$cache/busybox-static.partial" "$cache/busybox-static"
}

cmd_status() { [[ -e $home/started ]] && kubectl --request-timeout 20s get --raw /readyz &>/dev/null; }

cmd_up() {
	cmd_status && return
	[[ -e $cache/busybox-static ]] || die "run 'testbed.sh install' first"
	local node registry pushing
	cmd_down
	mkdir -p "$home"/{pki,tmp,cp}
	chmod 700 "$home"
	push_images &
	pushing=$!
	make_pki
	make_network
	start_host cp
	relay "TCP-LISTEN:$api_port,bind=127.0.0.1,reuseaddr,fork,nodelay,backlog=512" "UNIX-CONNECT:$home/cp/api.sock"
	for registry in "${!registry_addr[@]}"; do
		relay "UNIX-LISTEN:$home/cp/$registry.sock,fork,backlog=128" "TCP:${registry_addr[$registry]},nodelay"
	done
	await "the API server" kubectl get --raw /readyz
	for node in "${nodes[@]}"; do
		configure_node "$node"
		start_host "$node"
	done
	kubectl apply -f - >/dev/null <<-END
		apiVersion: storage.k8s.io/v1
		kind: StorageClass
		metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
		provisioner: kubernetes.io/host-path
	END
	cmd_namespace e2e
	await "the nodes" kubectl wait --for=condition=Ready --timeout=10s "${nodes[@]/#/node/}"
	wait "$pushing"
	touch "$home/started"
}

# cmd_namespace NAME makes a namespace in which the user "tester" has the manual's Role, and nothing else.
cmd_namespace() {
	kubectl create namespace "$1"
	kubectl label namespace "$1" pod-security.kubernetes.io/enforce=baseline
	sed -n '/^apiVersion: rbac/,/^```/{/^```/!p}' "$here/../../docs/kubernetes.md" | kubectl --namespace "$1" apply -f -
	kubectl --namespace "$1" create rolebinding cuebox --role cuebox --user tester
	await "the default service account" kubectl --namespace "$1" get serviceaccount default
} >/dev/null

# The static BusyBox stands in for busybox:musl, and keeps each pod's namespaces open too.
push_images() {
	local root=$home/static applet image mirror=${registry_addr[open]}/$hub/library
	mkdir -p "$root"/{bin,etc}
	mkdir -m 1777 "$root/tmp"
	install "$cache/busybox-static/bin/busybox" "$root/bin/"
	for applet in $("$root/bin/busybox" --list); do [[ $applet == busybox ]] || ln "$root/bin/busybox" "$root/bin/$applet"; done
	tar -C "$root" -c . | cli docker import --change 'ENV PATH=/bin' - "$mirror/busybox:musl"
	tar -C "$root" -c . | cli docker import --change 'ENTRYPOINT ["/bin/sh", "-c", "trap exit INT TERM; while :; do sleep 86400 & wait; done"]' - "$mirror/pause:local"
	for image in "${busybox_tags[@]}" "${stand_ins[@]}"; do cli docker tag "$image" "$mirror/$image"; done
	for image in busybox:musl pause:local "${busybox_tags[@]}" "${stand_ins[@]}"; do
		cli docker push "$mirror/$image"
		cli docker rmi "$mirror/$image"
	done
} >/dev/null

make_pki() (
	cd "$pki"
	local node key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
	openssl req -x509 "${key[@]}" -subj /CN="$cluster" -keyout ca.key -out ca.crt 2>/dev/null
	openssl ecparam -name prime256v1 -genkey -noout -out sa.key
	# identity FILE SUBJECT [OPENSSL_OPTION]...
	identity() {
		openssl req -x509 "${key[@]}" -CA ca.crt -CAkey ca.key -subj "$2" -keyout "$1.key" -out "$1.crt" \
			-addext basicConstraints=CA:FALSE "${@:3}" 2>/dev/null
		kubeconfig "$1" "$cp_ip:6443" >"$1.conf"
	}
	identity apiserver /CN=apiserver -addext \
		"subjectAltName=IP:127.0.0.1,IP:$cp_ip,IP:$service_net.1,DNS:kubernetes.default.svc,DNS:kubernetes.default"
	identity admin /O=system:masters/CN=admin
	identity controller-manager /CN=system:kube-controller-manager
	identity scheduler /CN=system:kube-scheduler
	identity tester /CN=tester
	for node in "${nodes[@]}"; do identity "$node" "/O=system:nodes/CN=system:node:$node"; done
	kubeconfig admin "127.0.0.1:$api_port" >"$home/admin.kubeconfig"
	kubeconfig tester "127.0.0.1:$api_port" >"$home/tester.kubeconfig"
)

kubeconfig() {
	cat <<-END
		apiVersion: v1
		kind: Config
		current-context: $cluster
		contexts:
		- name: $cluster
		  context:
		    cluster: $cluster
		    user: $1
		    namespace: e2e
		    extensions: [{name: cuebox, extension: {registry: "${registry_addr[open]}/built", mirror: "${registry_addr[open]}/$hub"}}]
		clusters: [{name: $cluster, cluster: {server: "https://$2", certificate-authority-data: $(base64 -w0 ca.crt)}}]
		users: [{name: $1, user: {client-certificate-data: $(base64 -w0 "$1.crt"), client-key-data: $(base64 -w0 "$1.key")}}]
	END
}

node_ip() { echo "${cp_ip%.*}.$((10 + ${1#n}))"; }
pod_cidr() { echo "$pod_net.${1#n}.0/24"; }

make_network() {
	local cp=$cluster-cp node peer
	ip netns add "$cp"
	ip -n "$cp" link set lo up
	ip -n "$cp" link add br0 up type bridge
	ip -n "$cp" address add "$cp_ip/24" dev br0
	for node in "${nodes[@]}"; do
		ip netns add "$cluster-$node"
		ip -n "$cp" link add "$node" up master br0 type veth peer name eth0 netns "$cluster-$node"
		ip -n "$cp" route add "$(pod_cidr "$node")" via "$(node_ip "$node")"
		ip -n "$cluster-$node" -batch - <<-END
			link set lo up
			link set eth0 up
			address add $(node_ip "$node")/24 dev eth0
		END
		for peer in "${nodes[@]}"; do
			[[ $peer == "$node" ]] || ip -n "$cluster-$node" route add "$(pod_cidr "$peer")" via "$(node_ip "$peer")"
		done
	done
}

# join_cgroup CHILD moves the calling subshell into the cluster's subtree, where `down` finds it.
join_cgroup() {
	local controller top group
	for controller in "${controllers[@]}"; do
		top=/sys/fs/cgroup/$controller/$cluster
		for group in "$top" "$top/$1"; do
			mkdir -p "$group"
			[[ $controller == cpuset ]] || continue
			cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
			cat "$group/../cpuset.mems" >"$group/cpuset.mems"
		done
		[[ $controller != memory ]] || echo 6G >"$top/memory.limit_in_bytes"
		# By default the whole cluster would weigh as much as one busy process.
		[[ $controller != cpu ]] || echo 8192 >"$top/cpu.shares"
		echo "$BASHPID" >"$top/$1/cgroup.procs"
	done
}

start_host() (
	join_cgroup "$1"
	setsid --fork env -i PATH="$system_path" CUEBOX_TESTBED_DIR="$prefix" \
		ip netns exec "$cluster-$1" unshare --mount --uts --ipc --cgroup --pid --fork --mount-proc \
		bash "$self" _host "$1" </dev/null &>"$home/$1/host.log" 9>&-
)

relay() (
	join_cgroup relay
	setsid --fork "$tools/socat" "$@" </dev/null &>>"$home/cp/relay.log" 9>&-
)

configure_node() {
	local dir=$home/$1 address
	mkdir -p "$dir/cni" "$dir/certs.d/docker.io"
	printf 'server = "%s"\noverride_path = true\n[host."%s"]\noverride_path = true\n' \
		"http://$cp_ip:${registry_addr[open]#*:}/v2/$hub"{,} >"$dir/certs.d/docker.io/hosts.toml"
	for address in "${registry_addr[@]}"; do
		mkdir "$dir/certs.d/$address"
		printf 'server = "%s"\n[host."%s"]\n' "http://$cp_ip:${address#*:}"{,} >"$dir/certs.d/$address/hosts.toml"
	done
	cat >"$dir/containerd.toml" <<-END
		version = 2
		root = "/var/lib/containerd"
		state = "/run/containerd"
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		grpc.address = "$dir/containerd.sock"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "docker.io/library/pause:local"
		restrict_oom_score_adj = true # without CAP_SYS_RESOURCE no score can be lowered
		cni.bin_dir = "$cache/kubernetes/lib/cni"
		cni.conf_dir = "$dir/cni"
		registry.config_path = "$dir/certs.d"
	END
	cat >"$dir/cni/10-pods.conflist" <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
		   "ipam": {"type": "host-local", "ranges": [[{"subnet": "$(pod_cidr "$1")"}]]}}]}
	END
	cat >"$dir/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix://$dir/containerd.sock
		authentication: {x509: {clientCAFile: $pki/ca.crt}}
		clusterDNS: [127.0.0.1] # nothing answers there: a sandbox needs no name server
		clusterDomain: cluster.local
		resolvConf: ""
		cgroupDriver: cgroupfs
		failCgroupV1: false
		failSwapOn: false
		protectKernelDefaults: true # fail, rather than write a sysctl
		oomScoreAdj: 0
		evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
		imageGCHighThresholdPercent: 100
		volumePluginDir: /var/lib/kubelet/volume-plugins
	END
}

# cmd__host is process 1 of a host, inside its namespaces.
cmd__host() {
	[[ $$ == 1 ]] || die "only up may call _host"
	host=$1
	hostname "$host"
	mount -t tmpfs -o mode=755 tmpfs /run
	mkdir -p "$home/$host"/{lib,log}
	mount --bind "$home/$host/log" /var/log
	mount --bind "$home/tmp" /tmp # common to all hosts: volumes are made in /tmp/hostpath_pv
	# The testbed's folder may lie in /var/lib, which each host has for itself.
	mkdir -p "$home/$host/lib/${prefix#/var/lib/}"
	mount --bind "$prefix" "$home/$host/lib/${prefix#/var/lib/}"
	mount --rbind "$home/$host/lib" /var/lib
	cover /etc/resolv.conf "nameserver 127.0.0.1"
	cd "$home/$host"
	PATH=$PATH:$tools
	if [[ $host == cp ]]; then run_cp; else run_node; fi
	wait
}

# cover PATH CONTENT hides PATH, for this host alone, behind a plain file.
cover() {
	echo "$2" >"/run/cover${1//\//-}"
	mount --bind "/run/cover${1//\//-}" "$1"
}

daemon() { "$@" &>>"$1.log" & }

run_cp() {
	local registry
	daemon socat UNIX-LISTEN:api.sock,fork,backlog=512 TCP:127.0.0.1:6443,nodelay
	for registry in "${!registry_addr[@]}"; do
		daemon socat "TCP-LISTEN:${registry_addr[$registry]#*:},fork,nodelay,backlog=128" "UNIX-CONNECT:$registry.sock"
	done
	daemon etcd --data-dir /run/etcd --logger zap --log-level warn \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$cp_ip" \
		--service-cluster-ip-range "$service_net.0/24" --allow-privileged \
		--authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --client-ca-file "$pki/ca.crt" \
		--tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
		--kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key" \
		--kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
		--service-account-key-file "$pki/sa.key" --service-account-signing-key-file "$pki/sa.key"
	await "the API server" command kubectl --kubeconfig "$pki/admin.conf" --cache-dir /run/cache get --raw /readyz
	daemon kube-controller-manager --kubeconfig "$pki/controller-manager.conf" --leader-elect=false --secure-port 0 \
		--use-service-account-credentials --service-account-private-key-file "$pki/sa.key" \
		--root-ca-file "$pki/ca.crt" --enable-hostpath-provisioner --flex-volume-plugin-dir /var/lib/volume-plugins
	daemon kube-scheduler --kubeconfig "$pki/scheduler.conf" --leader-elect=false --secure-port 0
}

run_node() {
	local controller setting
	# In the cgroup namespace, each of these shows the node's own group as its root.
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	for controller in "${controllers[@]}"; do
		mkdir "/sys/fs/cgroup/$controller"
		mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
	done
	# The machine-wide settings that the kubelet insists on.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		cover "/proc/sys/${setting%=*}" "${setting#*=}"
	done
	mount --make-rshared /
	sysctl -q net.ipv4.ip_forward=1 # of this network namespace alone

	daemon containerd --config containerd.toml
	await containerd ctr --address containerd.sock version
	daemon kubelet --config kubelet.yaml --kubeconfig "$pki/$host.conf" --node-ip "$(node_ip "$host")"
}

cluster_pids() {
	find "/sys/fs/cgroup/pids/$cluster" -name cgroup.procs -exec cat {} + 2>/dev/null || true
}

all_ended() {
	local pids
	mapfile -t pids < <(cluster_pids)
	((${#pids[@]})) || return 0
	kill -KILL "${pids[@]}"
	return 1
}

remove_cgroups() {
	local controller
	for controller in "${controllers[@]}"; do
		[[ ! -d /sys/fs/cgroup/$controller/$cluster ]] ||
			find "/sys/fs/cgroup/$controller/$cluster" -depth -type d -delete || return
	done
}

cmd_down() {
	local netns
	await "the processes to end" all_ended
	await "the cgroups to empty" remove_cgroups
	for netns in /run/netns/"$cluster"-{cp,n[0-9]}; do
		[[ ! -e $netns ]] || ip netns delete "${netns##*/}"
	done
	rm -rf --one-file-system "$home"
}

cmd_env() {
	printf 'export %s=%q\n' CUEBOX_TEST_KUBECONFIG "$home/tester.kubeconfig" CUEBOX_TEST_CLUSTER "$self"
}

# The tests look at the cluster, and disturb it, as its administrator.
cmd_kubectl() { kubectl "$@"; }

# A pod that is deleted at once runs on for a moment, and its node then has work to do.
cmd_settle() { await "the nodes to be empty" no_pods; }
no_pods() { [[ -z $(find "$home"/n?/lib/kubelet/pods -mindepth 1 -maxdepth 1) ]]; }

case ${1:-} in
install | up | status | down | env | namespace | settle | kubectl | _host) "cmd_$1" "${@:2}" ;;
*) die "usage: $0 install | up | status | down | env | namespace NAME | settle | kubectl ARGUMENT..." ;;
esac
