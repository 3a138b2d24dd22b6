// Coverage that a service writes as it stops.
profiles: e2e: {
	extends: "compose-e2e"
	pass_env: ["GO*"]
	provision: {
		steps: build: run: "CGO_ENABLED=0 GOOS=linux go build -cover -o bin/ ."
		ready: api: http: "http://api:8000/"
	}
	validate: steps: greet: run: "curl -fsS http://$CUEBOX_ADDR_API_8000/ | grep hello"
	teardown: {grace: "10s", artifacts: ["api:/coverage"]}
}
