package plan

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// oneOffName cannot be a service's container's, which has a dash after the project.
func oneOffName(role, name string) string { return Project + "_" + role + "_" + plainName(name) }

func builtTag(name string) string { return "localhost/" + Project + "-" + plainName(name) + ":latest" }

var (
	plainPattern = regexp.MustCompile(`^[a-z0-9]+(([._]|-+)[a-z0-9]+)*$`)
	oddPattern   = regexp.MustCompile(`[^a-z0-9]+`)
)

// plainName makes a name fit for an image or a container, and keeps different names apart.
func plainName(name string) string {
	if plainPattern.MatchString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.TrimLeft(oddPattern.ReplaceAllString(fmt.Sprintf("%s-%x", strings.ToLower(name), sum[:3]), "-"), "-")
}
