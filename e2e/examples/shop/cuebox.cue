// An application behind nginx, with PostgreSQL, Redis and a migration job.
profiles: e2e: {
	extends: "compose-e2e"

	provision: {
		compose: ports: "ephemeral"
		ready: proxy: http: "http://proxy:80/health"
		// Later runs start from the migrated database, until a file in db/ changes.
		// The cache is named too, so that it never outlives the rows that it holds.
		seeded: {services: ["db", "cache"], by: ["migrate"]}
	}
	validate: steps: api: {
		image: "python:3.11-slim"
		run:   #"python -B -m unittest discover --verbose --start-directory tests "$@""#
	}
}
