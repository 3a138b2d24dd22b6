package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// This file looks for what sandboxes leave behind. It asks the engine and the
// kernel itself, so that it shares no mistake with the code under test.

// leftover is something that should be gone.
type leftover struct {
	what   string
	remove func()
}

// inspectRemains fails the test for each data race and leftover, and removes the latter.
func (f *fixture) inspectRemains() {
	// A keeper may still be at work.
	for deadline := time.Now().Add(patience / 3); len(f.processes()) > 0 && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	for _, left := range f.leftovers() {
		f.t.Errorf("left behind: %s", left.what)
		left.remove()
	}
	f.removeSavedVolumes()
	for _, report := range glob(f.path("race.*")) {
		f.t.Errorf("data race:\n%s", f.read(report))
	}
}

// assertClean fails the test unless everything is gone at this very moment.
func (f *fixture) assertClean() {
	f.t.Helper()
	for _, left := range f.leftovers() {
		f.t.Errorf("still there: %s", left.what)
	}
}

func (f *fixture) leftovers() []leftover {
	var found []leftover
	for _, pid := range f.processes() {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		found = append(found, leftover{fmt.Sprintf("process %d %q", pid, command), func() { kill(pid) }})
	}
	for _, record := range glob(f.path("state*", "live", "*")) {
		found = append(found, leftover{"the live record " + record, func() {}})
	}
	ids := f.sandboxes()
	if f.engine == noEngine || len(ids) == 0 {
		return found
	}
	if f.engine.Name == "kubernetes" {
		found = append(found, f.inCluster(ids)...)
	}
	return append(found, f.resources(ids)...)
}

// sandboxes returns the ids in every state folder whose name begins with "state".
func (f *fixture) sandboxes() []string {
	ids := glob(f.path("state*", "sandboxes", "*"))
	for i, path := range ids {
		ids[i] = filepath.Base(path)
	}
	return ids
}

// processes returns those that descend from the fixture's commands: their environment names its folder.
func (f *fixture) processes() []int {
	var pids []int
	for _, path := range glob("/proc/[0-9]*/environ") {
		if environ, _ := os.ReadFile(path); bytes.Contains(environ, []byte(f.scratch+"/")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func kill(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_ = process.Kill()
	}
}

func glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern)
	return paths
}

// listed is a container, network, volume or image in a listing of the Docker API, which Podman speaks too.
type listed struct {
	ID, Name        string
	Names, RepoTags []string
	Labels          map[string]string
}

func (f *fixture) resources(ids []string) []leftover {
	var (
		containers, networks, images []listed
		volumes                      struct{ Volumes []listed }
		found                        []leftover
	)
	f.list("/containers/json?all=1", &containers)
	f.list("/networks", &networks)
	f.list("/volumes", &volumes)
	f.list("/images/json", &images)
	ours := func(names ...string) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(strings.Join(names, " "), "cuebox-"+id) })
	}
	note := func(path string) {
		found = append(found, leftover{path, func() { _ = f.call(http.MethodDelete, path+"?force=1&v=1", nil) }})
	}
	for _, c := range containers {
		if ours("cuebox-"+c.Labels["cuebox.sandbox"], c.Labels["com.docker.compose.project"]) || ours(c.Names...) {
			note("/containers" + c.Names[0])
		}
	}
	for _, n := range networks {
		if ours("cuebox-"+n.Labels["cuebox.sandbox"], n.Name) {
			note("/networks/" + n.Name)
		}
	}
	for _, v := range volumes.Volumes {
		sealed := slices.ContainsFunc(volumes.Volumes, func(other listed) bool { return other.Name == v.Name+"-whole" })
		if ours("cuebox-"+v.Labels["cuebox.sandbox"], v.Name) || f.volumes.saw(v.Name) || ours("cuebox-"+v.Labels["cuebox.saved-by"]) && !sealed {
			note("/volumes/" + v.Name)
		}
	}
	for _, image := range images {
		for _, tag := range image.RepoTags {
			if ours(tag) {
				note("/images/" + tag)
			}
		}
	}
	return found
}

// removeSavedVolumes removes the data of seeds and snapshots, which is meant to outlast a sandbox but not a test.
func (f *fixture) removeSavedVolumes() {
	ids := f.sandboxes()
	if f.engine == noEngine || len(ids) == 0 || len(glob(f.path("state*", "seeds"))) == 0 && len(glob(f.path("state*", "snapshots"))) == 0 {
		return
	}
	var volumes struct{ Volumes []listed }
	f.list("/volumes", &volumes)
	for _, v := range volumes.Volumes {
		if slices.Contains(ids, v.Labels["cuebox.saved-by"]) {
			_, _ = f.call(http.MethodDelete, "/volumes/"+v.Name+"-whole", nil), f.call(http.MethodDelete, "/volumes/"+v.Name, nil)
		}
	}
}

// list asks again after an error, since Podman's listings fail when something is removed meanwhile.
func (f *fixture) list(path string, into any) {
	if err := retry(func() error { return f.call(http.MethodGet, path, into) }); err != nil {
		f.t.Errorf("look for leftovers: %v", err)
	}
}

func (f *fixture) call(method, path string, into any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	body, err := f.request(ctx, method, path)
	if err != nil {
		return err
	}
	defer body.Close()
	if into == nil {
		return nil
	}
	return json.NewDecoder(body).Decode(into)
}

func (f *fixture) request(ctx context.Context, method, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, nil)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", f.engine.Socket)
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		response.Body.Close()
		return nil, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return response.Body, nil
}

// volumeWatch remembers anonymous volumes, which nothing ties to a sandbox once
// their container is gone. It misses one whose container lives only for an instant.
type volumeWatch struct{ names sync.Map }

func (w *volumeWatch) saw(name string) bool {
	_, ok := w.names.Load(name)
	return ok
}

func (f *fixture) watchVolumes() *volumeWatch {
	watch := &volumeWatch{}
	var watching sync.WaitGroup
	f.t.Cleanup(watching.Wait)
	watching.Go(func() {
		events, err := f.request(f.t.Context(), http.MethodGet, "/events?filters="+url.QueryEscape(`{"type":["container"],"event":["create"]}`))
		if err != nil {
			return
		}
		defer events.Close()
		for decoder := json.NewDecoder(events); ; {
			var event struct {
				Actor struct {
					ID         string
					Attributes map[string]string
				}
			}
			if decoder.Decode(&event) != nil {
				return
			}
			if slices.Contains(f.sandboxes(), event.Actor.Attributes["cuebox.sandbox"]) {
				f.noteVolumes(event.Actor.ID, watch)
			}
		}
	})
	return watch
}

func (f *fixture) noteVolumes(container string, watch *volumeWatch) {
	var details struct{ Mounts []struct{ Name string } }
	_ = f.call(http.MethodGet, "/containers/"+container+"/json", &details)
	for _, mount := range details.Mounts {
		if len(mount.Name) == 64 {
			watch.names.Store(mount.Name, true)
		}
	}
}
