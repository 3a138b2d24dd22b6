// A web service as a host process. It needs Go and nothing else.
profiles: e2e: {
	extends: "process-e2e"
	pass_env: ["GO*"]

	provision: {
		steps: build: run: ["go", "build", "-o", "bin/", "."]
		processes: web: run: ["bin/hello"]
		ready: web: http: "http://web/health"
	}
	validate: steps: test: run: ["go", "test", "-count=1", "."]
}
