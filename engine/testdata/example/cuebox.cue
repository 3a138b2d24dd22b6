profiles: e2e: validate: steps: version: run: ["go", "env", "GOOS"]
