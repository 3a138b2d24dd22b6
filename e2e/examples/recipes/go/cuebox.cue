// Go tests against a service, with results by test.
profiles: e2e: {
	extends: "compose-e2e"
	pass_env: ["GO*"]
	provision: ready: web: http: "http://web:80/go.mod"
	validate: steps: suite: {
		run: #"go test -count=1 -json "$@" >report.json"#
		tests: {files: ["e2e/*/"], reports: ["report.json"]}
	}
}
