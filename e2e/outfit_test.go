package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"gotest.tools/v3/assert"
)

// outfit is what a container got and what came of it, in a form that is the same whoever created it.
type outfit struct {
	Config struct {
		Image, User, WorkingDir, StopSignal, Hostname, Domainname string
		Entrypoint, Cmd, Env                                      []string
		Tty, OpenStdin                                            bool
		ExposedPorts                                              map[string]struct{}
		Labels                                                    map[string]string
		Healthcheck                                               *container.HealthConfig
	}
	HostConfig struct {
		NetworkMode, PidMode, IpcMode, CpusetCpus                           string
		Init, Privileged, ReadonlyRootfs                                    bool
		CapAdd, CapDrop, GroupAdd, ExtraHosts, DNS, DNSSearch, DNSOptions   words
		NanoCPUs, CPUShares, Memory, MemoryReservation, MemorySwap, ShmSize int64
		PidsLimit, OomScoreAdj                                              int64
		Sysctls                                                             map[string]string
		RestartPolicy                                                       container.RestartPolicy
		Ulimits                                                             []container.Ulimit
		Tmpfs                                                               map[string]string
		PortBindings                                                        map[string][]struct{ HostPort string }
	}
	Mounts          []container.MountPoint
	NetworkSettings struct {
		Networks map[string]struct {
			Aliases    words
			IPAMConfig struct{ IPv4Address string }
		}
	}
	Outcome struct {
		Status   string
		ExitCode int
	} `json:"State"`
	RestartCount int
	Output       string
}

// words is a set: sorted, and nil if it is empty.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	var list []string
	err := json.Unmarshal(data, &list)
	*w = slices.Compact(slices.Sorted(slices.Values(list)))
	return err
}

var endlessCommand = regexp.MustCompile(`infinity|^top$|tail -f|while true|sleep \d\d|ping localhost$`)

func (o outfit) command() string {
	return strings.Join(slices.Concat(o.Config.Entrypoint, o.Config.Cmd), " ")
}

func (o outfit) busy() bool {
	// One that is endless only from its second start on has an "else".
	ends := !endlessCommand.MatchString(o.command()) || strings.Contains(o.command(), "else")
	return o.Outcome.Status == "restarting" || o.Outcome.Status == "running" && ends
}

// outfits returns those of a project's containers, by their names with PROJECT in place of the project's.
func (f *fixture) outfits(project string) map[string]outfit {
	var containers []listed
	filter := `{"label":["com.docker.compose.project=` + project + `","com.docker.compose.oneoff=False"]}`
	f.list("/containers/json?all=1&filters="+url.QueryEscape(filter), &containers)
	neutral := []string{project, "PROJECT"}
	for _, c := range containers {
		name := strings.ReplaceAll(c.Names[0][1:], project, "PROJECT")
		neutral = append(neutral, c.ID, name, c.ID[:12], name)
	}
	names := strings.NewReplacer(neutral...)
	outfits := map[string]outfit{}
	for _, c := range containers {
		var o outfit
		assert.NilError(f.t, json.Unmarshal([]byte(names.Replace(f.get("/containers/"+c.ID+"/json"))), &o))
		if o.Outcome.Status == "exited" && !strings.Contains(o.command(), "ping ") {
			o.Output = f.get("/containers/" + c.ID + "/logs?stdout=1")
		}
		o.normalise(f.scratch)
		outfits[names.Replace(c.ID)] = o
	}
	return outfits
}

func (f *fixture) get(path string) string {
	body, err := f.request(f.t.Context(), http.MethodGet, path)
	assert.NilError(f.t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	assert.NilError(f.t, err)
	return string(text)
}

// normalise drops the differences that docs/compose.md lists, and those of mere spelling.
func (o *outfit) normalise(scratch string) {
	slices.Sort(o.Config.Env)
	for label := range o.Config.Labels {
		if strings.HasPrefix(label, "com.docker.compose.") || strings.HasPrefix(label, "cuebox.") {
			delete(o.Config.Labels, label)
		}
	}
	host := &o.HostConfig
	host.RestartPolicy.Name = cmp.Or(host.RestartPolicy.Name, "no")
	slices.SortFunc(host.Ulimits, func(a, b container.Ulimit) int { return cmp.Compare(a.Name, b.Name) })
	for port, bindings := range host.PortBindings {
		for i, binding := range bindings {
			if binding.HostPort == "0" {
				bindings[i].HostPort = ""
			}
		}
		// Where Compose takes all addresses, cuebox takes several of the machine's own.
		host.PortBindings[port] = slices.Compact(bindings)
	}
	o.normaliseMounts(scratch)
	if len(host.PortBindings) == 0 {
		host.PortBindings = nil
	}
}

var anonymous = regexp.MustCompile(`^[0-9a-f]{64}$`)

// normaliseMounts leaves of a bind's source its last element: the rest is the checkout or the workspace.
func (o *outfit) normaliseMounts(scratch string) {
	mounts := []container.MountPoint{}
	for target := range o.HostConfig.Tmpfs {
		mounts = append(mounts, container.MountPoint{Type: mount.TypeTmpfs, Destination: target, RW: true})
	}
	for _, m := range o.Mounts {
		kept := container.MountPoint{Type: m.Type, Name: anonymous.ReplaceAllString(m.Name, "anonymous"), Destination: m.Destination, RW: m.RW}
		if m.Type == mount.TypeBind {
			kept.Source = m.Source
			if strings.HasPrefix(m.Source, scratch) {
				kept.Source = m.Source[strings.LastIndex(m.Source, "/"):]
			}
		}
		mounts = append(mounts, kept)
	}
	slices.SortFunc(mounts, func(a, b container.MountPoint) int { return cmp.Compare(a.Destination, b.Destination) })
	o.Mounts, o.HostConfig.Tmpfs = mounts, nil
}

// spellRangesIn replaces each host port that cuebox has picked from a range with that range, which Compose leaves to the engine.
func (o outfit) spellRangesIn(ours outfit) {
	for port, bindings := range o.HostConfig.PortBindings {
		for _, theirs := range bindings {
			var first, last int
			_, err := fmt.Sscanf(theirs.HostPort, "%d-%d", &first, &last)
			for i, binding := range ours.HostConfig.PortBindings[port] {
				if picked, _ := strconv.Atoi(binding.HostPort); err == nil && first <= picked && picked <= last {
					ours.HostConfig.PortBindings[port][i] = theirs
				}
			}
		}
	}
}
