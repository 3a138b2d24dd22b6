package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// compose returns `docker compose` for the project in dir.
func compose(e *engine, dir string) program {
	return command("docker", "compose").in(dir).with("DOCKER_HOST=unix://" + e.Socket)
}

// A composeTest is what a script does between up and down.
type composeTest func(ctx context.Context, project program) error

// composeJob is the script that cuebox replaces, at its fastest: it gives containers no time to stop.
func composeJob(base program, test composeTest) job {
	return func(ctx context.Context) error {
		project := base.and("--project-name", newName())
		err := project.and("up", "--wait").run(ctx)
		if err == nil && test != nil {
			err = test(ctx, project)
		}
		down := project.and("down", "--volumes", "--timeout", "0").run(context.WithoutCancel(ctx))
		if down != nil && strings.Contains(down.Error(), "has active endpoints") {
			// Docker 20.10 can lose track of endpoints when very many go at once. Compose has done its work.
			fmt.Fprintln(os.Stderr, "Compose could not remove its network, which stays until Docker restarts")
			down = nil
		}
		return errors.Join(err, down)
	}
}

// healthyComposeJob is for a stack with health checks. Podman leaves those to
// systemd's timers, so on the testbed Compose would wait for ever, and there is no job.
func healthyComposeJob(e *engine, base program, test composeTest) job {
	if e.Kind == "podman" {
		return nil
	}
	return composeJob(base, test)
}

// fetchFrom waits for a page on a service's published port 80.
func fetchFrom(service, page string) composeTest {
	return func(ctx context.Context, project program) error {
		address, err := project.and("port", service, "80").output(ctx)
		if err != nil {
			return err
		}
		return awaitPage(ctx, address, page)
	}
}
