// A test that restarts a service, and finds its data again.
profiles: e2e: {
	extends: "compose-e2e"
	validate: {
		controls: ["cache"]
		steps: survives: {
			timeout: "2m"
			run: """
				docker compose exec -T cache redis-cli set greeting hello
				docker compose restart cache
				until docker compose exec -T cache redis-cli get greeting | grep hello; do sleep 0.2; done
				"""
		}
	}
}
