// Coverage that a service writes as it stops.
profiles: e2e: {
	extends: "compose-e2e"
	pass_env: ["GO*"]
	provision: {
		steps: build: run: "CGO_ENABLED=0 GOOS=linux go build -cover -o bin/ ."
		ready: web: http: "http://web:8000/"
	}
	validate: steps: greet: run: "curl -fsS http://$CUEBOX_ADDR_WEB_8000/ | grep hello"
	teardown: {grace: "10s", artifacts: ["web:/coverage"]}
}
