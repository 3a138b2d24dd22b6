package plan

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/cuebox/cuebox/spec"
)

func (p *planner) containerName(s *service, replica int) string {
	if s.ContainerName != "" && !p.stack.ephemeral {
		return s.ContainerName
	}
	return fmt.Sprintf("%s-%s-%d", Project, s.Name, replica)
}

// replicaName names the operations of a replica.
func (p *planner) replicaName(s *service, replica int) string {
	if replica == 1 {
		return s.Name
	}
	if name := fmt.Sprintf("%s-%d", s.Name, replica); p.stack.services[name] == nil {
		return name
	}
	return fmt.Sprintf("%s#%d", s.Name, replica)
}

// oneOffName cannot be a service's container's, which has a dash after the project.
func oneOffName(role, name string) string { return Project + "_" + role + "_" + plainName(name) }

func builtTag(name string) string { return "localhost/" + Project + "-" + plainName(name) + ":latest" }

// resourceName returns the engine's name for the network or volume that n provides.
func (p *planner) resourceName(n *node, written string, external bool) string {
	if external {
		p.note(Outside, n.at, "%s is external: it must exist, and is never removed", written)
		n.needs(earlyStep, p.early...) // one of them may create it
		return written
	}
	own := Project + "_" + n.Name
	if written != "" && written != spec.ProjectSymbol+"_"+n.Name {
		p.note(Rewritten, n.at, "%s is named %s", written, own)
	}
	return own
}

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
