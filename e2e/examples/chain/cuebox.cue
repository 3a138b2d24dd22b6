// Three web servers, each waiting for the one before it to be healthy, and one request.
// Almost all of its time is the tool's own, which makes it the stack to measure with.
profiles: e2e: {
	extends: "compose-e2e"
	provision: compose: ports: "ephemeral"
	validate: steps: request: run: "curl -fsS http://$CUEBOX_ADDR_THIRD_80/ | grep -x third"
}
