package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// cluster is the testbed's Kubernetes.
type cluster struct {
	kubeconfig, host string
	http             *http.Client
}

func openCluster() (cluster, error) {
	kubeconfig := os.Getenv("CUEBOX_TEST_KUBECONFIG")
	if kubeconfig == "" {
		return cluster{}, errors.New("CUEBOX_TEST_KUBECONFIG is not set")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return cluster{}, err
	}
	client, err := rest.HTTPClientFor(config)
	return cluster{kubeconfig, config.Host, client}, err
}

func measureKubernetes(ctx context.Context, l *lab, s *section) error {
	c, err := openCluster()
	if err != nil {
		return err
	}
	_, many := independentServices(manyServices)
	manyDir, manyErr := l.project("compose.yaml", many)
	apart, apartErr := l.project("compose.yaml", servers(10, false))
	chained, chainedErr := l.project("compose.yaml", servers(10, true))
	if err := errors.Join(manyErr, apartErr, chainedErr); err != nil {
		return err
	}
	var peak atomic.Int64
	run := func(args ...string) job {
		return func(ctx context.Context) error {
			_, state, err := l.cuebox("run", "--runner", "kubernetes").and(args...).with("KUBECONFIG=" + c.kubeconfig).finish(ctx)
			if err == nil {
				peak.Store(max(peak.Load(), peakMemory(state)))
			}
			return err
		}
	}
	chain := l.example("chain")
	chainPods, chainErr := c.podsOf(ctx, l, chain)
	manyPods, manyErr := c.podsOf(ctx, l, manyDir)
	if err := errors.Join(chainErr, manyErr); err != nil {
		return err
	}
	s.columns("", "Plain pods", "Floor", "cuebox")
	if err := errors.Join(c.count(ctx, l, s, "The chain", chain), c.count(ctx, l, s, "30 services", manyDir, "--", "true")); err != nil {
		return err
	}
	for _, each := range []struct {
		name                 string
		plain, floor, cuebox job
		limit                float64
	}{
		{"The chain", c.floor(plainPods(3)), c.floor(chainPods), run(chain), 1.5},
		{"30 services", c.floor(plainPods(manyServices)), c.floor(manyPods), run(manyDir, "--", "true"), 1.3},
		{"Eight chains at once", eightAtOnce(c.floor(plainPods(3))), eightAtOnce(c.floor(chainPods)), eightAtOnce(run(chain)), 1.3},
	} {
		took, err := race(ctx, s.rounds, settled(each.plain), settled(each.floor), settled(each.cuebox))
		if err != nil {
			return err
		}
		s.times(each.name, took...)
		s.atMost(each.name+": time against the floor", ratio(took[2], took[1]), each.limit, "×")
	}
	took, err := race(ctx, s.rounds, settled(run(apart, "--", "true")), settled(run(chained, "--", "true")))
	if err != nil {
		return err
	}
	s.times("Ten independent services", 0, 0, took[0])
	s.times("A chain of ten", 0, 0, took[1])
	s.atMost("A chain of ten against ten independent services", ratio(took[1], took[0]), 1.5, "×")
	s.atMost("Peak memory of a run", float64(peak.Load())/1e6, 150, "MB")
	return nil
}

// servers returns a Compose file of web servers with health checks.
func servers(count int, chained bool) string {
	var file strings.Builder
	file.WriteString("services:\n")
	for i := range count {
		fmt.Fprintf(&file, "  s%d:\n    image: busybox\n    command: httpd -f -p 80 -h /etc\n    expose: ['80']\n", i)
		file.WriteString("    healthcheck: {test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1/passwd'], interval: 1s}\n")
		if chained && i > 0 {
			fmt.Fprintf(&file, "    depends_on: {s%d: {condition: service_healthy}}\n", i-1)
		}
	}
	return file.String()
}

// settled lets the nodes finish removing the last contender's pods before the clock starts.
func settled(j job) contender {
	return func(ctx context.Context) (time.Duration, error) {
		if err := command(os.Getenv("CUEBOX_TEST_CLUSTER"), "settle").run(ctx); err != nil {
			return 0, err
		}
		return timed(j)(ctx)
	}
}

func (c cluster) call(ctx context.Context, method, query, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.host+"/api/v1/namespaces/e2e/pods"+query, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		said, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s pods: %s", method, said)
	}
	return response.Body, nil
}

func (c cluster) do(ctx context.Context, method, query, body string) error {
	answer, err := c.call(ctx, method, query, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	_, err = io.Copy(io.Discard, answer)
	return err
}

// podsOf returns the specs of the pods that cuebox makes for a project, without the nodes that they got.
func (c cluster) podsOf(ctx context.Context, l *lab, dir string) (specs []string, err error) {
	kubeconfig := "KUBECONFIG=" + c.kubeconfig
	id, err := l.cuebox("up", "--runner", "kubernetes", dir).with(kubeconfig).output(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.cuebox("down", id).with(kubeconfig).run(context.WithoutCancel(ctx))) }()
	answer, err := c.call(ctx, http.MethodGet, "?labelSelector=cuebox.sandbox%3D"+id, "")
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	var list struct {
		Items []struct{ Spec json.RawMessage }
	}
	err = json.NewDecoder(answer).Decode(&list)
	for _, pod := range list.Items {
		specs = append(specs, regexp.MustCompile(`"nodeName":"\w+",`).ReplaceAllString(string(pod.Spec), ""))
	}
	return specs, err
}

// plainPods returns specs with one container, and nothing of cuebox's.
func plainPods(count int) []string {
	return slices.Repeat([]string{`{"restartPolicy": "Never", "automountServiceAccountToken": false,
		"containers": [{"name": "service", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sleep", "3600"]}]}`}, count)
}

// floor creates pods at once, awaits them, and deletes them.
func (c cluster) floor(specs []string) job {
	const pod = `{"metadata": {"name": "%s-%d", "labels": {"bench": "%[1]s"}}, "spec": %[3]s}`
	return func(ctx context.Context) (err error) {
		name := newName()
		selector := "?labelSelector=bench%3D" + name
		defer func() {
			err = errors.Join(err, c.do(context.WithoutCancel(ctx), http.MethodDelete, selector, `{"gracePeriodSeconds": 0}`))
		}()
		var creating errgroup.Group
		for i, spec := range specs {
			creating.Go(func() error { return c.do(ctx, http.MethodPost, "", fmt.Sprintf(pod, name, i, spec)) })
		}
		if err := creating.Wait(); err != nil {
			return err
		}
		for running := map[string]bool{}; err == nil && len(running) < len(specs); {
			err = c.watch(ctx, selector, running, len(specs))
		}
		return err
	}
}

// watch notes the pods that run, until count do or the server ends the watch, as it does for a client that lags.
func (c cluster) watch(ctx context.Context, selector string, running map[string]bool, count int) error {
	body, err := c.call(ctx, http.MethodGet, selector+"&watch=true", "")
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); len(running) < count; {
		var event struct {
			Object struct {
				Metadata struct{ Name string }
				Status   struct{ Phase string }
			}
		}
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case event.Object.Status.Phase == "Failed":
			return fmt.Errorf("the pod %s has failed", event.Object.Metadata.Name)
		case event.Object.Status.Phase == "Running":
			running[event.Object.Metadata.Name] = true
		}
	}
	return nil
}

// count adds the requests of one run, and the bytes that cross a relay to the API server.
func (c cluster) count(ctx context.Context, l *lab, s *section, name string, args ...string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	server := strings.TrimPrefix(c.host, "https://")
	var crossed byteCounter
	go crossed.relay(ctx, listener, server)
	config, err := os.ReadFile(c.kubeconfig)
	if err != nil {
		return err
	}
	relayed := l.newPath()
	if err := os.WriteFile(relayed, bytes.Replace(config, []byte(server), []byte(listener.Addr().String()), 1), 0o600); err != nil {
		return err
	}
	var trace strings.Builder
	run := l.cuebox("run", "-v", "--runner", "kubernetes").and(args...).with("KUBECONFIG=" + relayed).prepare(ctx)
	run.Stderr = &trace
	if err := run.Run(); err != nil {
		return err
	}
	s.row(name+": requests and bytes", "", "", fmt.Sprintf("%d, of which %d are commands; %d kB",
		strings.Count(trace.String(), "msg=kubernetes"), strings.Count(trace.String(), "method=EXEC"), crossed.Load()/1000))
	return nil
}

type byteCounter struct{ atomic.Int64 }

func (b *byteCounter) Write(p []byte) (int, error) {
	b.Add(int64(len(p)))
	return len(p), nil
}

func (b *byteCounter) relay(ctx context.Context, listener net.Listener, server string) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(io.MultiWriter(to, b), from)
		to.Close()
	}
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := new(net.Dialer).DialContext(ctx, "tcp", server)
		if err != nil {
			near.Close()
			continue
		}
		go pass(near, far)
		go pass(far, near)
	}
}
