// Package profiles holds what the projects of this repository share.
package profiles

// Service runs a project's test.sh, with the repository's libraries at hand.
Service: {
	workspace: root: ".."
	validate: steps: test: {run: "sh test.sh", sources: ["**", "../libs/**"]}
}
