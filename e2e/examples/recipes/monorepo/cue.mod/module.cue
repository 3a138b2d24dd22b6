module: "example.com/repo"
language: version: "v0.17.0"
