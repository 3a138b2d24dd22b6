// Two suites that both call localhost:8080, at the same time, each against its own stack:
//
//	cuebox run --all
profiles: english: {
	extends: "compose-e2e"
	env: GREETING: "hello"
	constraints: network: "services"
	provision: ready: web: http: "http://web:80/"
	validate: steps: suite: run: #"test "$(curl -fsS http://localhost:8080/)" = "$GREETING""#
}

profiles: french: {
	extends: "english"
	env: GREETING: "bonjour"
}
