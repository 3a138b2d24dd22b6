package posix

import (
	"slices"
	"strings"
)

// batchSize is how many paths go on one command line. At 4 kB each they still fit.
const batchSize = 200

// Quote returns words as a shell must be given them, separated by spaces.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// relative quotes slash-separated names so that none can be taken for an option.
func relative(names []string) string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = "./" + name
	}
	return Quote(paths...)
}

// forEach returns the lines that run command on all names, with suffix after each batch of them.
func forEach(command string, names []string, suffix string) string {
	var script strings.Builder
	for batch := range slices.Chunk(names, batchSize) {
		script.WriteString(command + " " + relative(batch) + " " + suffix + "\n")
	}
	return script.String()
}
