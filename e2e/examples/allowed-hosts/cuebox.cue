// Commands that are not trusted: they see none of your files outside the workspace, and reach
// one outside host and no other. To find the names that yours need:
//
//	cuebox run --audit-hosts
profiles: e2e: {
	env: SITE: "https://example.com/"
	constraints: {network: "services", allowed_hosts: ["example.com"], allowed_read_paths: []}
	validate: steps: {
		listed: run: #"curl -fsSI "$SITE""#
		other: run:  "! curl -fsSI https://example.org/"
	}
}
