// A matrix is a comprehension: here, one profile for each eviction policy and way of persisting.
for policy in ["noeviction", "allkeys-lru"] for persistence, appendonly in {memory: "no", disk: "yes"} {
	profiles: "\(policy)-\(persistence)": {
		extends: "compose-e2e"
		env: {POLICY: policy, APPENDONLY: appendonly}
		provision: {
			compose: ports: "ephemeral" // so that the runs go side by side
			ready: cache: run: ["redis-cli", "ping"]
		}
		validate: steps: {
			settings: {service: "cache", run: "test $(redis-cli config get maxmemory-policy | tail -n 1) = \(policy)"}
			counter: {service: "cache", run: "test $(redis-cli incr visits) = 1"}
		}
	}
}
