package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// shopOverride tells Compose what cuebox.cue tells cuebox. Only Compose reads it.
const shopOverride = `services:
  app: {image: %s}
  proxy: {ports: !override ["127.0.0.1::80"]}
  tests:
    profiles: [tests]
    image: python:3.11-slim
    command: python -B -m unittest discover --start-directory /tests
    environment: {CUEBOX_ADDR_PROXY_80: "proxy:80"}
    volumes: ["./tests:/tests:ro"]
`

// shopServices is e2e/examples/shop, for a floor that knows what no tool can: to ask
// PostgreSQL over TCP, past its temporary server, and to mount the app and build nothing.
func shopServices(dir string) []service {
	mount := func(source, target string) map[string]string {
		return map[string]string{target: filepath.Join(dir, source)}
	}
	client := map[string]string{"PGHOST": "db", "PGUSER": "shop", "PGPASSWORD": "example", "PGDATABASE": "shop"}
	app := maps.Clone(client)
	app["REDIS_HOST"] = "cache"
	return []service{{
		name: "db", image: testbed.Postgres, mounts: mount("db/init.sql", "/docker-entrypoint-initdb.d/init.sql"),
		env:   map[string]string{"POSTGRES_USER": "shop", "POSTGRES_PASSWORD": "example", "POSTGRES_HOST_AUTH_METHOD": "password"},
		probe: []string{"pg_isready", "-U", "shop", "-h", "127.0.0.1"},
	}, {
		name: "cache", image: testbed.Redis, probe: []string{"redis-cli", "ping"},
	}, {
		name: "migrate", image: testbed.Postgres, after: []string{"db"}, env: client, mounts: mount("db/migrate.sql", "/migrate.sql"),
		command: []string{"psql", "--set", "ON_ERROR_STOP=1", "--file", "/migrate.sql"}, exits: true,
	}, {
		name: "app", image: testbed.Python, after: []string{"cache", "migrate"}, env: app, mounts: mount("app", "/app"),
		command: []string{"python", "-u", "/app/shop.py"},
	}, {
		name: "proxy", image: testbed.Nginx, after: []string{"app"}, mounts: mount("nginx.conf", "/etc/nginx/conf.d/default.conf"),
		published: true, page: "/health",
	}, {
		name: "tests", image: testbed.Python, after: []string{"proxy"}, mounts: mount("tests", "/tests"),
		env:     map[string]string{"CUEBOX_ADDR_PROXY_80": "proxy:80"},
		command: []string{"python", "-B", "-m", "unittest", "discover", "--start-directory", "/tests"}, exits: true,
	}}
}

func measureShop(ctx context.Context, l *lab, s *section) error {
	for _, e := range l.engines {
		mark := newName()
		err := l.raceShop(ctx, s, e, mark)
		if err := errors.Join(err, removeImages(context.WithoutCancel(ctx), e, mark)); err != nil {
			return err
		}
	}
	return nil
}

// raceShop builds the app's image first, as on any run but the first. All that it builds has the label mark.
func (l *lab) raceShop(ctx context.Context, s *section, e *engine, mark string) error {
	dir, err := l.project("bench.yaml", fmt.Sprintf(shopOverride, mark))
	if err != nil {
		return err
	}
	if err := errors.Join(os.CopyFS(dir, os.DirFS(l.example("shop"))), appendTo(filepath.Join(dir, "app", "Dockerfile"), "LABEL "+mark+"=1\n")); err != nil {
		return err
	}
	files := []string{"--file", "compose.yaml", "--file", "bench.yaml"}
	shop := field{
		compose: healthyComposeJob(e, compose(e, dir).and(files...), testShop),
		floor:   floorJob(e, shopServices(dir)),
		cuebox:  l.cueboxOn(e, "run", dir).and("--set", "provision.seeded=null").run, // the others migrate each time too
	}
	if err := shop.cuebox(ctx); err != nil {
		return err
	}
	if shop.compose != nil {
		if err := command("docker", "build", "--force-rm", "--tag", mark, "app").in(dir).with(e.Env()...).with("DOCKER_BUILDKIT=0").run(ctx); err != nil {
			return err
		}
	}
	_, err = shop.race(ctx, s, e.title)
	return err
}

func testShop(ctx context.Context, project program) error {
	if err := fetchFrom("proxy", "/health")(ctx, project); err != nil {
		return err
	}
	return project.and("run", "--rm", "tests").run(ctx)
}

func appendTo(file, text string) error {
	old, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(old, text...), 0o644)
}

func removeImages(ctx context.Context, e *engine, label string) error {
	var images []struct{ ID string }
	err := e.call(ctx, "GET /images/json?filters="+url.QueryEscape(fmt.Sprintf(`{"label":[%q]}`, label)), nil, &images)
	for _, image := range images {
		err = errors.Join(err, e.call(ctx, "DELETE /images/"+image.ID+"?force=true", nil, nil))
	}
	return err
}
