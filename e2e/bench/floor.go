package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// maxChanges is how many changing calls at a time serve an engine best.
	maxChanges = 8
	// patience bounds a run of the floor, and a wait for a page.
	patience = 5 * time.Minute
)

// service is a container as the floor sees it.
type service struct {
	name, image string
	command     []string
	env         map[string]string
	mounts      map[string]string // by target
	published   bool              // port 80
	after       []string

	// It is ready when it has started and: probe has passed in it, page has been served, or it has exited with 0.
	probe []string
	page  string
	exits bool
}

// floor is one run of the fewest API calls that bring a stack up and remove it. It
// reads no file, keeps no record, saves no log and does not check that all is gone.
type floor struct {
	*engine
	network string
	changes chan struct{}
	ready   map[string]chan struct{}

	mu      sync.Mutex
	created []string
}

func floorJob(e *engine, services []service) job {
	return func(ctx context.Context) error {
		f := &floor{engine: e, network: newName(), changes: make(chan struct{}, maxChanges), ready: map[string]chan struct{}{}}
		if err := f.change(ctx, "POST /networks/create", e.network(f.network)); err != nil {
			return err
		}
		return errors.Join(f.up(ctx, services), f.down(context.WithoutCancel(ctx)))
	}
}

func (f *floor) up(ctx context.Context, services []service) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, s := range services {
		f.ready[s.name] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range services {
		group.Go(func() error { return f.provide(ctx, s) })
	}
	return group.Wait()
}

func (f *floor) provide(ctx context.Context, s service) error {
	name := f.network + "-" + s.name
	if err := f.change(ctx, "POST /containers/create?name="+name, f.container(f.network, name, s)); err != nil {
		return err
	}
	f.mu.Lock()
	f.created = append(f.created, name)
	f.mu.Unlock()
	for _, other := range s.after {
		select {
		case <-f.ready[other]:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := f.change(ctx, "POST /containers/"+name+"/start", nil); err != nil {
		return err
	}
	if err := f.await(ctx, name, s); err != nil {
		return err
	}
	close(f.ready[s.name])
	return nil
}

func (f *floor) await(ctx context.Context, name string, s service) error {
	for passed := s.probe == nil; !passed; {
		var err error
		if passed, err = f.exec(ctx, name, s.probe); err != nil {
			return err
		}
	}
	switch {
	case s.page != "":
		return f.fetch(ctx, name, s.page)
	case s.exits:
		return f.wait(ctx, name)
	}
	return nil
}

func (f *floor) exec(ctx context.Context, name string, args []string) (passed bool, err error) {
	var exec struct{ ID string }
	if err := f.call(ctx, "POST /containers/"+name+"/exec", object{"Cmd": args, "AttachStdout": true, "AttachStderr": true}, &exec); err != nil {
		return false, err
	}
	if err := f.call(ctx, "POST /exec/"+exec.ID+"/start", object{}, nil); err != nil {
		return false, err
	}
	for {
		var state struct {
			Running  bool
			ExitCode int
		}
		if err := f.call(ctx, "GET /exec/"+exec.ID+"/json", nil, &state); err != nil || !state.Running {
			return state.ExitCode == 0, err
		}
	}
}

func (f *floor) fetch(ctx context.Context, name, page string) error {
	var state struct {
		NetworkSettings struct {
			Ports map[string][]struct{ HostPort string }
		}
	}
	if err := f.call(ctx, "GET /containers/"+name+"/json", nil, &state); err != nil {
		return err
	}
	ports := state.NetworkSettings.Ports["80/tcp"]
	if len(ports) == 0 {
		return fmt.Errorf("%s has no published port", name)
	}
	return awaitPage(ctx, "127.0.0.1:"+ports[0].HostPort, page)
}

func (f *floor) wait(ctx context.Context, name string) error {
	var answer json.RawMessage
	if err := f.call(ctx, "POST /containers/"+name+"/wait?interval=25ms", nil, &answer); err != nil {
		return err
	}
	var exit struct{ StatusCode int }
	// Podman answers with the bare number.
	if json.Unmarshal(answer, &exit.StatusCode) != nil && json.Unmarshal(answer, &exit) != nil || exit.StatusCode != 0 {
		return fmt.Errorf("%s ended with %s", name, answer)
	}
	return nil
}

func (f *floor) down(ctx context.Context) error {
	var removals errgroup.Group
	for _, name := range f.created {
		removals.Go(func() error { return f.change(ctx, "DELETE /containers/"+name+f.removal(), nil) })
	}
	return errors.Join(removals.Wait(), f.change(ctx, "DELETE /networks/"+f.network, nil))
}

// change makes a changing call when its turn comes. One that has begun is never abandoned, as it could leak.
func (f *floor) change(ctx context.Context, request string, body object) error {
	f.changes <- struct{}{}
	defer func() { <-f.changes }()
	if err := ctx.Err(); err != nil {
		return err
	}
	return f.call(context.WithoutCancel(ctx), request, body, nil)
}

// awaitPage asks for a page until it is served.
func awaitPage(ctx context.Context, address, page string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+page, nil)
	if err != nil {
		return err
	}
	request.Close = true
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			if errors.Join(err, response.Body.Close()) == nil && response.StatusCode == http.StatusOK {
				return nil
			}
		}
	}
	return fmt.Errorf("%s was not served: %w", request.URL, ctx.Err())
}
