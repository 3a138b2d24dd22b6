// Node's own test runner against a web server.
profiles: e2e: {
	extends: "compose-e2e"
	provision: ready: web: http: "http://web:80/"
	validate: steps: suite: {
		run: #"node --test --test-reporter=junit "$@" >report.xml"#
		env: BASE_URL: "http://${CUEBOX_ADDR_WEB_80}"
		tests: {files: ["tests/*.test.mjs"], reports: ["report.xml"]}
	}
}
