// A suite that reaches one outside host, and no other. To find the names that yours needs:
//
//	cuebox run --audit-hosts
profiles: e2e: {
	env: SITE: "https://example.com/"
	constraints: {network: "services", allowed_hosts: ["example.com"]}
	validate: steps: {
		listed: run: #"curl -fsSI "$SITE""#
		other: run:  "! curl -fsSI https://example.org/"
	}
}
