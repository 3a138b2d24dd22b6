# Two registries on loopback. The open one also stands in for docker.io.

declare -rA registry_addr=([open]=127.0.0.1:15000 [auth]=127.0.0.1:15001)
readonly registry_user=tester registry_password=testbed-password

registry_answers() {
	curl --silent --fail --max-time 20 --output /dev/null --noproxy '*' \
		--user "$registry_user:$registry_password" "http://${registry_addr[$1]}/v2/"
}

start_registries() {
	mkdir "$live/open" "$live/auth"
	htpasswd -Bbn "$registry_user" "$registry_password" >"$live/auth/htpasswd"
	start_registry open
	start_registry auth "auth: {htpasswd: {realm: testbed, path: $live/auth/htpasswd}}"
}

# start_registry NAME [MORE_CONFIGURATION]
start_registry() {
	local dir=$live/$1
	cat >"$dir/config.yml" <<-END
		version: 0.1
		log: {level: warn}
		http: {addr: "${registry_addr[$1]}"}
		storage: {filesystem: {rootdirectory: $dir/storage}, delete: {enabled: true}}
		${2-}
	END
	spawn "$1" docker-registry serve "$dir/config.yml"
	await "$1" registry_answers
}

seed_registries() {
	local name tag
	cli docker login --username "$registry_user" --password-stdin "${registry_addr[auth]}" \
		<<<"$registry_password" &>/dev/null
	for name in "${!registry_addr[@]}"; do push_busybox "${registry_addr[$name]}/busybox:latest"; done
	for tag in "${busybox_tags[@]}"; do push_busybox "${registry_addr[open]}/library/$tag"; done
}

push_busybox() {
	cli docker tag busybox "$1"
	cli docker push "$1" >/dev/null
	cli docker rmi "$1" >/dev/null
}
