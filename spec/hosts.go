package spec

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// maxHosts bounds constraints.allowed_hosts.
const maxHosts = 1000

// settleHosts checks allowed_hosts, and writes each entry in one way.
func (c *Constraints) settleHosts(written *tree.Node, field string) (problems Problems) {
	if c.AllowedHosts == nil {
		return nil
	}
	whole := Problem{Pos: c.Written["allowed_hosts"], Field: field + ".allowed_hosts"}
	if len(c.AllowedHosts) > maxHosts {
		whole.Message, whole.Fix = fmt.Sprintf("%d entries are more than the limit of %d", len(c.AllowedHosts), maxHosts), "join some as *.NAME"
		return Problems{whole}
	}
	if c.Network != "services" {
		whole.Message, whole.Fix = `a list of hosts applies only under network: "services"`, "add that beside it, or remove the list"
		problems = append(problems, whole)
	}
	c.AllowedHosts = []string{}
	for _, entry := range written.Get("allowed_hosts").Strings() {
		pattern, why, fix := parseHost(entry.Text)
		if why != "" {
			problems = append(problems, Problem{Pos: entry.Pos, Field: whole.Field, Message: fmt.Sprintf("%.300q %s", entry.Text, why), Fix: fix})
		}
		c.AllowedHosts = append(c.AllowedHosts, pattern)
	}
	slices.Sort(c.AllowedHosts)
	c.AllowedHosts = slices.Compact(c.AllowedHosts)
	return problems
}

// parseHost returns a pattern in lower case and without a trailing dot, or else what is wrong with it.
func parseHost(text string) (pattern, why, fix string) {
	const forms = "write NAME, NAME:PORT or *.NAME, as in example.com:443"
	if address, err := url.Parse(text); err == nil && address.Host != "" {
		return "", "is a URL", fmt.Sprintf("write only its host: %q", address.Host)
	}
	name, port, hasPort := strings.Cut(strings.ToLower(text), ":")
	name = strings.TrimSuffix(name, ".")
	base := strings.TrimPrefix(name, "*.")
	labels := strings.Split(base, ".")
	last := labels[len(labels)-1]
	number, badPort := strconv.ParseUint(port, 10, 16)
	_, notAddress := netip.ParseAddr(text)
	switch {
	case notAddress == nil || strings.HasPrefix(text, "[") || last != "" && strings.Trim(last, "0123456789/") == "":
		return "", "is an address, and only names can be allowed", "give it a name, in /etc/hosts if need be, and list that"
	case name == "*":
		return "", "would allow every host", `list the names, which --audit-hosts finds, or write network: "open" in place of the list`
	case strings.Contains(text, "/"):
		return "", "has a path, and only whole hosts can be allowed", forms
	case strings.Contains(base, "*"):
		return "", "has a star that is not its whole first label", "write *.NAME, which matches every name below NAME"
	case name == "localhost":
		return "", "is the sandbox's own", "give this machine another name in /etc/hosts, and list that"
	case strings.ContainsFunc(text, func(r rune) bool { return r > 127 }):
		return "", "is not in ASCII", "write the name as DNS has it, with xn--"
	case slices.ContainsFunc(labels, isBadLabel) || len(name) > 253:
		return "", "is not a host name", forms
	case !hasPort:
		return name, "", ""
	case badPort != nil || number == 0:
		return "", "has a bad port", fmt.Sprintf("write one from 1 to 65535, or %q for all of them", name)
	}
	return fmt.Sprint(name, ":", number), "", ""
}

func isBadLabel(label string) bool {
	return label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
}
